"""What `ivfml review` prints of the clinics that wait."""

from collections.abc import Sequence

from ivfml.cli.console import out, say, table
from ivfml.operations.champions.meeting import ClinicReview
from ivfml.operations.champions.reviews import Review
from ivfml.promotion.impact import Group
from ivfml.reports.impact import told, who_has_a_figure


def show_agenda(items: Sequence[ClinicReview]) -> None:
    drawn = table("Clinic", "Versions", "What approval changes")
    for item in items:
        drawn.add_row(item.clinic, str(len(item.waiting)), item.headline)
    out.print(drawn)
    say(f"Next: ivfml review {items[0].clinic}", "bold")


def show_clinic(item: ClinicReview) -> None:
    say(f"{item.clinic}: {item.headline}", "bold")
    show_changes(item.waiting)
    if item.warning:
        say(item.warning, "yellow")
    chosen = f"{item.clinic} --seen {item.last_decision}"
    say(f"`ivfml review {item.clinic} FAMILY` shows one model's validation.")
    say(f"Next: `ivfml approve {chosen}` or `ivfml reject {chosen} --reason WHY`", "bold")


def show_changes(waiting: Sequence[Review]) -> None:
    impacts = {each.family: each.impact for each in waiting if each.impact}
    ages = max(([group.label for group in each.by_age] for each in impacts.values()), key=len, default=[])
    drawn = table("Family", "Version", "Told now", "Would be", "Move >5 points", *ages)
    for each in waiting:
        if impact := each.impact:
            whole, by_age = impact.everyone, {group.label: _change(group) for group in impact.by_age}
            was = f" (was {told(whole.before)})" if whole.before else ""
            now = told(whole.before) if each.champion and whole.before else f"no figure{was}"
            moved = "" if whole.share_moved is None else f"{whole.share_moved:.0%}"
            drawn.add_row(each.family, f"v{each.version}", now, told(whole.after), moved, *map(by_age.get, ages))
        else:
            drawn.add_row(each.family, f"v{each.version}")
    out.print(drawn)
    notes: dict[str, list[str]] = {}
    for each in waiting:
        lines = [each.no_impact, each.doubt, *each.objections, "" if each.champion else each.stopped or each.proposed]
        if impact := each.impact:
            what = f"mean {impact.counted}, then the chance" if impact.counted else "chance"
            lines = [f"Shown is the {what} of {impact.event}.", *(why.text for why in impact.why), *lines]
            lines.insert(0, f"Means over the cycles of {impact.first} to {impact.last}.")
            lines += [" ".join(who_has_a_figure(impact))] if each.champion else []
        for line in filter(None, lines):
            notes.setdefault(line, []).append(each.family)
    for line, families in notes.items():
        say(line if len(families) == len(waiting) else f"{', '.join(families)}: {line}")


def _change(group: Group) -> str:
    means = [each for each in (group.before, group.after) if each]
    return " to ".join(f"{each.chance:.1%}" if each.count is None else f"{each.count:.1f}" for each in means)
