"""A cohort divided into an earlier period to learn from and later, unseen patients to validate on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from ivfml.arrays import Mask
from ivfml.errors import IvfmlError
from ivfml.families.cohort import IMMATURE, LOST, Cohort
from ivfml.families.family import DATE, PATIENT, Training
from ivfml.models.options import Options
from ivfml.public import LEAST_SHOWN, count, too_few
from ivfml.training.report import Period
from ivfml.validation.splits import training_end

LEAST_TRAINING_ROWS = 50
LEAST_EVENTS = 5
LEAST_VALIDATION_ROWS = 20


class TooFewRowsError(IvfmlError):
    """There is too little mature data to fit a model or to validate one."""


@dataclass(frozen=True)
class Split:
    training: Training
    validation: pd.DataFrame
    everything: Training
    """Both periods, for a model that has passed."""
    until: pd.Timestamp
    """The last date that training may see."""
    last: pd.Timestamp
    """The last mature date."""
    left_out: Mapping[str, int]

    def periods(self) -> tuple[Period, Period]:
        """Those of training and of validation: whole years, where the source gives only the year."""
        dates = self.training.rows[DATE]
        if self.validation.empty:
            today = self.last.date()
            began = self.training.export.cycles["cycle_date"].min().replace(day=1) if len(dates) else self.last
            return Period(first=began.date(), last=today), Period(first=today, last=today)
        first, until, last = dates.min().replace(day=1), self.until, self.last
        if ((dates.dt.month == 7) & (dates.dt.day == 1)).all():
            first, until, last = first.replace(month=1), until.replace(month=12, day=31), last.replace(month=12, day=31)
        following = until + pd.Timedelta(days=1)
        return Period(first=first.date(), last=until.date()), Period(first=following.date(), last=last.date())


def split_cohort(cohort: Cohort, options: Options, seed: int) -> Split:
    rows, window = cohort.rows, options.validation
    first_seen = rows.groupby(PATIENT)[DATE].transform("min")
    until = training_end(rows[DATE], first_seen, months=window.months, rows=window.rows)
    if until is None:
        raise TooFewRowsError(f"{_counted(cohort)}, and validation needs rows from a later date than training.")

    later, unseen = rows[DATE] > until, first_seen > until
    old = rows[DATE] <= until - pd.DateOffset(months=window.training_months)
    cycles, last = cohort.export.cycles, rows[DATE].max()
    usual, late = cohort.export.representative(cycles["cycle_date"]), cycles["cycle_date"] > last
    cycles = cycles[usual & ~late]
    everything = replace(cohort.training(options, seed), rows=rows[~old], export=replace(cohort.export, cycles=cycles))
    seen_cycles = cycles[(cycles["cycle_date"] <= until) & ~cycles[PATIENT].isin(rows[PATIENT][unseen])]
    training = replace(everything, rows=rows[~later & ~old], export=replace(cohort.export, cycles=seen_cycles))

    if not enough_to_fit(cohort.family.outcome.events[0].happened(training.levels)):
        raise TooFewRowsError(
            f"{_counted(cohort)}. Up to half are kept for validation, and training needs {LEAST_TRAINING_ROWS} others, "
            f"at least {LEAST_EVENTS} with the outcome and as many without."
        )
    if unseen.sum() < LEAST_VALIDATION_ROWS:
        raise TooFewRowsError(
            f"{_counted(cohort)}. Validation needs {LEAST_VALIDATION_ROWS} later ones, of patients new to the model."
        )
    left_out = {
        "Before the training period": int(old.sum()),
        "In the validation period, but training saw the patient": int((later & ~unseen).sum()),
    }
    return Split(
        training, rows[unseen], replace(everything, is_refit=True), until, last, {**cohort.left_out, **left_out}
    )


def enough_to_fit(happened: Mask) -> bool:
    return len(happened) >= LEAST_TRAINING_ROWS and min(int(happened.sum()), int((~happened).sum())) >= LEAST_EVENTS


def out_of_scope(cohort: Cohort) -> str:
    """The commonest reason, if too few cycles are in scope to train on and more were left out for it. Else empty."""
    reasons = {reason: rows for reason, rows in cohort.left_out.items() if reason not in (IMMATURE, LOST)}
    reason, in_scope = max(reasons, key=reasons.__getitem__, default=""), len(cohort.in_scope)
    if in_scope >= LEAST_TRAINING_ROWS or reasons.get(reason, 0) <= in_scope:
        return ""
    return f"{_about(reasons[reason]).capitalize()} cycles are out of scope. {reason}."


def _counted(cohort: Cohort) -> str:
    recent = cohort.left_out.get(IMMATURE, 0)
    waiting = f" ({_about(recent)} more are under {cohort.family.maturity_months} months old)" if recent else ""
    counted = f"{_about(len(cohort.rows)).capitalize()} rows in scope have a mature outcome{waiting}"
    return f"{out_of_scope(cohort)} {counted}".strip()


def _about(rows: int) -> str:
    return f"fewer than {LEAST_SHOWN}" if too_few(rows) else f"about {count(rows)}"
