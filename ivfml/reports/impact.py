"""What a version changes for patients, as text and as the marks of a picture. `templates/impact.html` draws them."""

from dataclasses import dataclass

from ivfml.promotion.impact import Impact, Told
from ivfml.reports.cells import percent


@dataclass(frozen=True)
class Step:
    """One age group. Heights are in percent from the top."""

    label: str
    x: float
    before: float | None
    after: float
    before_text: str
    after_text: str


def told(mean: Told) -> str:
    return percent(mean.chance) if mean.count is None else f"{mean.count:.1f}; {percent(mean.chance)}"


def who_has_a_figure(impact: Impact) -> list[str]:
    """Where that changes, the two versions' means are of different patients, and may differ for that reason alone."""
    shares = {"would no longer get a figure": impact.share_losing, "would gain a figure": impact.share_gaining}
    said = [f"{share:.0%} {what}." for what, share in shares.items() if share >= 0.01]
    if said and (same := impact.in_both) and same.before:
        said.append(f"For the others, the mean goes from {told(same.before)} to {told(same.after)}.")
    return said


def steps(impact: Impact) -> list[Step]:
    """The mean count or else the chance, at each age, on a scale from zero."""

    def value(mean: Told) -> float:
        return mean.chance if mean.count is None else mean.count

    def text(mean: Told) -> str:
        return f"{mean.chance:.{int(top < 0.1)}%}" if mean.count is None else f"{mean.count:.1f}"

    groups = impact.by_age or [impact.everyone]
    top = max(value(mean) for each in groups for mean in (each.before, each.after) if mean) or 1
    return [
        Step(
            label=group.label.replace("Under ", "<").replace(" to ", "\N{EN DASH}").replace(" and over", "+"),
            x=round(100 * (at + 0.5) / len(groups), 1),
            before=round(100 * (1 - value(group.before) / top), 1) if group.before else None,
            after=round(100 * (1 - value(group.after) / top), 1),
            before_text=text(group.before) if group.before else "",
            after_text=text(group.after),
        )
        for at, group in enumerate(groups)
    ]
