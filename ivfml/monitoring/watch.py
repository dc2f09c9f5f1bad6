"""Checks a champion on the cycles since its validation. See docs/methods/monitoring.md."""

import math
from collections.abc import Iterable

import pandas as pd

from ivfml.data.export import Export
from ivfml.data.outcome import count_mean
from ivfml.exhibits import Chart, Exhibit, Series, Table
from ivfml.families.cohort import Cohort
from ivfml.families.family import CATEGORY, DATE, PATIENT
from ivfml.level.following import follows_level
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.models.predictors.levelled import members
from ivfml.monitoring.clinic import ClinicWatch, watch_clinic
from ivfml.monitoring.shifts import CHANCE, input_shifts
from ivfml.network.summary import Network
from ivfml.promotion.alerts import Alert, AlertCode
from ivfml.promotion.level_findings import Gap
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Monitoring, Verdict
from ivfml.training.as_known import as_served, as_validated
from ivfml.training.job import Job
from ivfml.training.report import ChampionCheck
from ivfml.validation.calibration import agreement
from ivfml.validation.charts import rate_points
from ivfml.validation.count_sections import mean_points
from ivfml.validation.counts import means
from ivfml.validation.evidence import MIN_PATIENTS
from ivfml.validation.intervals import Clusters
from ivfml.validation.sections import AGREEMENT_COLUMNS, AGREEMENT_COUNTS, agreement_cells

_MEAN = "_mean"
_RECENT_MONTHS = 6
_LEAST_RECENT_ROWS, _TOLD_ROWS = 200, 500


def monitor(
    model: Model, export: Export, policy: Policy, options: Options | None = None, network: Network | None = None
) -> Monitoring:
    """The champion as a retraining on this export would judge it, with the clinic's level and shifts in its inputs."""
    job = Job("", model.family, export, options or model.options, policy, network=network, champion=(0, model))
    return watch(job, watch_clinic(export, policy.monitoring.alpha))


def watch(job: Job, clinic: ClinicWatch) -> Monitoring:
    """The job's champion on every cycle after its validation period, returning patients' too."""
    assert job.champion
    assert job.champion_check
    model, check, policy = job.champion[1], job.champion_check, job.policy
    failures = check.judgement.reasons if check.judgement.verdict is Verdict.FAIL else []
    found = Monitoring(
        since=model.validated_until,
        as_of=job.export.as_of,
        cycles=0,
        mature_cycles=check.evidence.rows if check.evidence else 0,
        raised=[*clinic.raised, *([_failure_alert(failures)] if failures else [])],
        judgement=check.judgement,
        move=clinic.move,
        gap=check.gap.ratio if check.gap else None,
        exhibits=clinic.exhibits,
    )
    if failures and check.evidence is None:
        return found

    cohort, since = job.followers.cohort, pd.Timestamp(model.validated_until)
    rows = cohort.eligible[cohort.eligible[DATE] > pd.Timestamp(model.trained_until)]
    before, later = rows[rows[DATE] <= since], rows[rows[DATE] > since]
    recent = _recent(later, job.export)
    shifted, notes, shifts = input_shifts(
        model, _scored(model, before), _scored(model, recent), policy.monitoring.shift, policy.monitoring.alpha / 2
    )
    mature = later[later[DATE] <= cohort.mature_until]
    then = [_scored(as_validated(model, job.followers, before).model, before)]
    then += [_scored(as_served(model, job.followers, mature).model, mature)] if len(mature) else []
    gaps = [_gap_alert(gap) for gap in (check.gap, _mature_gap(model, check)) if gap and gap.shows(policy)][:1]
    return found.model_copy(
        update={
            "cycles": len(later),
            "notes": notes,
            "told": _told(model, cohort),
            "raised": [*found.raised, *gaps, *shifted],
            "exhibits": [*found.exhibits, *_over_time(cohort, pd.concat(then), since), *shifts],
        }
    )


def _scored(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    probabilities = model.probabilities(rows)
    return rows.assign(**{CHANCE: model.outcome.events[0].chance(probabilities), _MEAN: count_mean(probabilities)})


def _told(model: Model, cohort: Cohort) -> dict[str, float]:
    rows = _scored(model, cohort.eligible.tail(_TOLD_ROWS)).dropna(subset=CHANCE)
    groups = {"": rows} | {name: rows[among] for name, among in members(rows).items()}
    told = _MEAN if model.outcome.count else CHANCE
    return {name: round(own[told].mean(), 3) for name, own in groups.items() if own[PATIENT].nunique() >= MIN_PATIENTS}


def _mature_gap(model: Model, check: ChampionCheck) -> Gap | None:
    """For a model of births that follows no level: observed against expected births since its validation."""
    ratio = check.evidence.main.model.agreement.ratio if check.evidence and check.gap else None
    if follows_level(model) or not (ratio and ratio.se) or not check.judgement.criteria:
        return None
    return Gap(ratio=ratio.value, log_se=ratio.se / ratio.value, anchor_se=math.inf)


def _failure_alert(reasons: list[str]) -> Alert:
    return Alert(code=AlertCode.CHAMPION_FAILS, text=" ".join(["The champion fails on new cycles.", *reasons]))


def _gap_alert(gap: Gap) -> Alert:
    return Alert(code=AlertCode.OUT_OF_DATE, text=f"This version is out of date. {gap.finding}", ratio=gap.ratio)


def _recent(later: pd.DataFrame, export: Export) -> pd.DataFrame:
    # The last month's cycles may still be under way, with blanks that will be filled.
    settled = later[later[DATE] <= pd.Timestamp(export.as_of) - pd.DateOffset(months=1)]
    if settled.empty:
        return settled
    latest = settled[settled[DATE] > settled[DATE].max() - pd.DateOffset(months=_RECENT_MONTHS)]
    return latest if len(latest) >= _LEAST_RECENT_ROWS else settled.tail(_LEAST_RECENT_ROWS)


def _over_time(cohort: Cohort, rows: pd.DataFrame, since: pd.Timestamp) -> list[Exhibit]:
    """Observed and expected by quarter, from the validation period on."""
    event = cohort.family.outcome.events[0]
    rows = rows[rows[DATE] <= cohort.mature_until].dropna(subset=[CATEGORY, CHANCE])
    quarters = {
        quarter: part
        for quarter, part in rows.groupby(rows[DATE].dt.to_period("Q"))
        if part[PATIENT].nunique() >= MIN_PATIENTS
    }
    if not quarters:
        return []
    years = [quarter.year + (quarter.quarter - 0.5) / 4 for quarter in quarters]
    found = [
        agreement(event.happened(part[CATEGORY].to_numpy()), part[CHANCE].to_numpy(), part[PATIENT].to_numpy())
        for part in quarters.values()
    ]
    note = f"Validation ended in {since:%B %Y}. Quarters with fewer than {MIN_PATIENTS} mature patients are left out."
    count = cohort.family.outcome.count
    return [
        *([_mean_over_time(count.label, years, quarters.values(), note)] if count else []),
        Chart(
            name="calibration-over-time",
            title=f"The rate of {event.label} over time",
            note=note,
            x_label="Year",
            y_label="Rate",
            series=[
                Series(label="Expected", x=years, y=[each.expected_rate for each in found]),
                rate_points("Observed", years, found),
            ],
        ),
        Table(
            name="calibration-by-quarter",
            title="Observed and expected by quarter",
            note=note,
            columns=["Quarter", *AGREEMENT_COLUMNS],
            rows=[
                [f"{at.year} Q{at.quarter}", *agreement_cells(each)] for at, each in zip(quarters, found, strict=True)
            ],
            counts=AGREEMENT_COUNTS,
        ),
    ]


def _mean_over_time(label: str, years: list[float], quarters: Iterable[pd.DataFrame], note: str) -> Chart:
    found = [
        means(part[CATEGORY].to_numpy(), part[_MEAN].to_numpy(), Clusters(part[PATIENT].to_numpy()))
        for part in quarters
    ]
    return Chart(
        name="mean-over-time",
        title=f"The mean number of {label} over time",
        note=note,
        x_label="Year",
        y_label="Mean",
        series=[Series(label="Expected", x=years, y=[each.expected for each in found]), mean_points(years, found)],
    )
