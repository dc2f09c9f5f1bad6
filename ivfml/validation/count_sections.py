"""The validation of a count as exhibits."""

from collections.abc import Callable

from ivfml.exhibits import Cell, Chart, Exhibit, Series, Table
from ivfml.public import public
from ivfml.validation.evidence import MIN_PATIENTS, CountEvidence, CountScores, Estimate, Means

_MEASURES: dict[str, Callable[[CountScores], Estimate | float | None]] = {
    "Observed/expected mean": lambda scores: scores.means.ratio,
    "Slope of the count on its mean": lambda scores: scores.slope,
    "Share inside the 80% range": lambda scores: scores.coverage,
    "That share, less the one predicted": lambda scores: scores.coverage_error,
    "Mean width of the range": lambda scores: scores.width,
    "Ranked probability score": lambda scores: scores.ranked_score,
}


def estimate_cells(found: Estimate | float | None) -> list[Cell]:
    return [found.value, found.low, found.high] if isinstance(found, Estimate) else [found, None, None]


def mean_points(x: list[float], groups: list[Means]) -> Series:
    """Observed means with their 95% intervals."""
    groups = public(groups)
    low, high = ([_end(each, side) for each in groups] for side in (0, 1))
    return Series(label="Observed", style="points", x=x, y=[each.observed for each in groups], low=low, high=high)


def count_exhibits(found: CountEvidence) -> list[Exhibit]:
    sides = {"Model": found.model, **({"Control": found.control} if found.control else {})}
    groups = {"All cycles": found.model.means, **found.subgroups}
    return [
        Table(
            name="performance-count",
            title=f"Predicting the number of {found.label}",
            note="Observed/expected and the slope are ideally 1. A range runs from the 10th to the 90th percentile; "
            "its ends are whole numbers, so it is predicted to hold 80% or a little more. A lower ranked probability "
            "score is better.",
            columns=["Measure", *(f"{side}{end}" for side in sides for end in ("", " low", " high"))],
            rows=[
                [label, *(cell for scores in sides.values() for cell in estimate_cells(measure(scores)))]
                for label, measure in _MEASURES.items()
            ],
        ),
        Chart(
            name="calibration-count",
            title=f"Calibration for the number of {found.label}",
            note="Groups of rising predicted mean, with 95% intervals. On the diagonal the mean is right.",
            x_label="Predicted mean",
            y_label="Observed mean",
            series=[mean_points([each.expected for each in found.by_mean], found.by_mean)],
            diagonal=True,
        ),
        Table(
            name="subgroups-count",
            title=f"The mean number of {found.label} in subgroups",
            note=f"Subgroups of fewer than {MIN_PATIENTS} patients are left out.",
            columns=["Subgroup", "Cycles", "Observed mean", "Expected mean", "O/E", "O/E low", "O/E high"],
            rows=[
                [label, each.rows, round(each.observed, 1), round(each.expected, 1), *estimate_cells(each.ratio)]
                for label, each in groups.items()
            ],
            counts=["Cycles"],
        ),
    ]


def _end(found: Means, side: int) -> float:
    end = found.ratio and (found.ratio.low, found.ratio.high)[side]
    return end * found.expected if end else found.observed
