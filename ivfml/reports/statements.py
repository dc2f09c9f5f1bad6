"""What was done to make one version, in sentences that follow from its own report and model.

The dossier, its TRIPOD+AI table, the model card and the manuscript all say it with these.
"""

from dataclasses import dataclass

from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.families.family import Family
from ivfml.families.journey import JOURNEY
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.stages import STAGES
from ivfml.models.model import Model
from ivfml.promotion.verdict import Verdict
from ivfml.public import count
from ivfml.reports.page import day, listed, period
from ivfml.reports.verdict import EVERY_MODELS_LIMITS
from ivfml.training.report import CandidateScore, PublicReport

NOT_A_DEVICE = "It is decision support, not a certified medical device."
_AS_KNOWN = (
    "In validation, each cycle had only the level that was known on its date. Any months in which the level had "
    "jumped, and was not yet known to have, were left out and are counted in the flow of rows."
)


@dataclass(frozen=True)
class Statements:
    report: PublicReport
    model: Model

    @property
    def source(self) -> str:
        whose = f"One clinic's routine records, as of {day(self.report.as_of)}"
        if self.report.updates:
            return f"{whose}. The counts and periods are those of version {self.report.updates}, which was validated."
        return f"{whose}."

    @property
    def outcome(self) -> str:
        months = self._family and self._family.maturity_months
        return f"An outcome is counted once {months} months have passed." if months else ""

    @property
    def output(self) -> str:
        outcome = self.model.outcome
        counted = f"the mean number of {outcome.count.label}, an 80% range, and " if outcome.count else ""
        return f"The model gives {counted}the chance of {listed([event.label for event in outcome.events])}."

    @property
    def predictors(self) -> str:
        read = [each.column.label for each in self.model.inputs if each.column.name in self.reads]
        return f"It reads these inputs: {'; '.join(read)}." if read else ""

    @property
    def partition(self) -> str:
        report = self.report
        training = f"{count(report.flow.training)} cycles of {period(report.training_period)}"
        elsewhere = f"the patients of {report.judgement.other_clinics} other clinics, each left out of the fit in turn"
        if report.evidence is None:
            return f"The clinic had too few mature cycles to keep any back. The model was judged on {elsewhere}."
        apart = (
            "No patient is in both."
            if report.has_patient_ids
            else "The export has no patient ids, so a patient may be in both."
        )
        told = (
            f"The model was trained on {training}, and validated on {count(report.flow.validation)} later ones, of "
            f"{period(report.validation_period)}. {apart}"
        )
        if report.judgement.other_clinics:
            told += (
                f" They were too few to settle it, so the verdict rests on {elsewhere}, and on cross-validation here."
            )
        return told

    @property
    def sample_size(self) -> str:
        if (needed := self.report.development_rows_needed) is None:
            return "No sample size was worked out for this version."
        standing = "meets" if self.report.flow.training >= needed else "falls short of"
        told = (
            f"For a logistic regression of {self.model.outcome.events[0].label} with one coefficient for each of these "
            f"inputs, Riley's criteria ask for {needed:,} rows. The clinic's own training set {standing} that."
        )
        if self.is_journey:
            told += " It is only a guide for the journey, whose stages have priors and learn from other rows too."
        return told

    @property
    def missing(self) -> str:
        if self.is_journey:
            blank = "was replaced by its regression on her other inputs, and its remaining variance was allowed for"
        elif self.model.blanks:
            blank = "had its own term or a typical value in the fit, and a prediction averages over what it might be"
        else:
            blank = "had its own term where blanks were common, and otherwise took a typical value"
        return f"A row without its outcome was left out. A blank in an optional input {blank}."

    @property
    def method(self) -> str:
        if not isinstance(self.model.predictor, JourneyAnswer):
            return f"The method is \N{LEFT DOUBLE QUOTATION MARK}{self.chosen.label}\N{RIGHT DOUBLE QUOTATION MARK}."
        stages = [STAGES[name].label.lower() for name in self.model.predictor.journey.stages]
        used = f"{'these stages' if stages[1:] else 'one stage'}: {'; '.join(stages)}"
        return (
            "The method is the journey, which has a regression for each stage of treatment, fitted as the mode of its "
            f"likelihood and a normal prior. This answer uses {used}."
        )

    @property
    def selection(self) -> str:
        report = self.report
        if selected := report.selected:
            return (
                f"Only this method was fitted. It was chosen in the selection of version {selected.version}, on the "
                f"export of {day(selected.as_of)}, whose dossier compares the methods."
            )
        competing = [each for each in report.candidates if each.cross_validated_log_loss is not None]
        if len(competing) < 2:
            return "No other method competed."
        grouped = ", grouped by patient" * report.has_patient_ids
        told = (
            f"In all, {len(competing)} methods competed by log loss, in {self.model.options.folds}-fold "
            f"cross-validation on the training rows{grouped}."
        )
        journey = next((each for each in competing if each.name == JOURNEY), None)
        apart = "The validation rows played no part in the choice."
        if journey is None:
            return f"{told} The lowest was chosen. {apart}"
        if journey.chosen:
            return f"{told} The journey is kept unless a rival is shown to be better by enough to matter, and none was."
        if journey.judgement and journey.judgement.verdict is not Verdict.FAIL:
            return f"{told} This one was shown to be better than the journey by enough to matter. {apart}"
        return (
            f"{told} This one had the lowest among the journey's rivals, and the journey did not pass the gate. A "
            "rival then gets a second try on the same validation rows, so these may have played a part in the choice."
        )

    @property
    def other_clinics(self) -> str:
        """A clinic's users read its dossier, so the others are not named."""
        if lenders := len(self.report.borrowed_from):
            return f"Training could borrow rows from {lenders} other clinic{'s' * (lenders > 1)}."
        if others := self.report.taught_by:
            whose = f"{others} other clinic{'s' * (others > 1)}"
            return f"It learnt from the summaries of {whose}, and saw none of their rows."
        return "No other clinic's results went into this model."

    @property
    def control(self) -> str:
        kind = f" ({self._family.control.label.lower()})" if self._family else ""
        return f"The model was compared with a simple control{kind} on the same cycles."

    @property
    def imbalance(self) -> str:
        built_in = self._family and self.model.candidate in (each.name for each in self._family.candidates)
        own = "" if built_in else " Any weights that the method itself uses are among its own settings."
        return f"ivfml neither resampled nor weighted the outcomes.{own}"

    @property
    def updating(self) -> str:
        """How the fit in this version differs from the one that was validated."""
        model, told = self.model, []
        if self.report.updates:
            told.append(
                f"This is the model of version {self.report.updates} brought up to date, with no new validation."
            )
        if self.report.evidence is None:
            told.append("It was judged at other clinics, and is fitted to whatever cycles this one has had.")
        elif self.report.refit and not self.report.updates:
            # A later version carries this note too, but it need not hold for that version's fit.
            told.append(self.report.refit)
        elif model.recent_until:
            told.append(f"It was fitted again to the clinic's cycles up to {day(model.recent_until)}.")
        elif model.validated:
            told.append("After it passed, it was fitted again with the validation period included.")
        if self.follows_level:
            levels = "Each stage is set to its" if self.is_journey else "Its chances are moved to the clinic's"
            told.append(f"{levels} current level, from outcomes up to {day(model.learnt_until)}.")
        if not told:
            return "None: this version is the very fit that was validated."
        if self.report.evidence and model.validated:
            told.append("The validation figures are those of the fit to the training period alone.")
        if self.report.evidence and self.follows_level:
            told.append(_AS_KNOWN)
        return " ".join(told)

    @property
    def limits(self) -> list[str]:
        return [*self.report.limits, *EVERY_MODELS_LIMITS, NOT_A_DEVICE]

    @property
    def chosen(self) -> CandidateScore:
        return next(each for each in self.report.candidates if each.chosen)

    @property
    def is_journey(self) -> bool:
        return isinstance(self.model.predictor, JourneyAnswer)

    @property
    def follows_level(self) -> bool:
        return bool(self.model.level or (self.is_journey and self.model.predictor.outcomes_until))

    @property
    def _family(self) -> Family | None:
        try:
            return catalogue.family(self.report.family)
        except PluginError:
            return None

    @property
    def reads(self) -> frozenset[str]:
        try:
            return self.model.reads
        except PluginError:
            return frozenset()
