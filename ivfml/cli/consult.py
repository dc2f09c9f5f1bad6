"""`ivfml consult`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.arguments import Clinic
from ivfml.cli.console import AsJson, out, print_json, say, table, warn

if TYPE_CHECKING:
    from ivfml.operations.consulting.outlook import Chance, Outlook, Step


def consult(
    clinic: Clinic,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Her cycles, past or planned, one a row.")],
    embryos: Annotated[
        str, typer.Option(metavar="GRADES", help="Her stored embryos, such as 4AB,3BC, or their number.")
    ] = "",
    wait: Annotated[float, typer.Option(metavar="MONTHS", help="How long she waits before she goes on.")] = 0,
    layout: Annotated[
        str | None, typer.Option(help="A built-in layout or a layout file, if not native or the clinic's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a patient's whole outlook: her embryos, further retrievals, waiting, time and cost."""
    from ivfml.operations.consulting.consult import consult_table
    from ivfml.operations.opening import OpenWorkspace

    outlooks, warnings = consult_table(OpenWorkspace.open(), clinic, file, layout, embryos, wait)
    for warning in warnings:
        warn(warning)
    if as_json:
        print_json({"results": outlooks})
    for number, outlook in enumerate([] if as_json else outlooks, 1):
        say(outlook.patient_id or f"Patient {number}", "bold")
        _show(outlook)
    if faulty := sum(bool(each.problems) for each in outlooks):
        warn(f"{faulty:,} of {len(outlooks):,} patients have no figures until their `problems` are corrected.")


def _show(outlook: "Outlook") -> None:
    for each in outlook.problems:
        where = "" if each.row is None else f"Row {each.row + 1}, "
        say(f"{where}{each.field}: {each.problem}. {each.next_step}", "red")
    effort = ("A baby", "Transfers", "Losses", "Months to the birth", f"Cost {outlook.currency or ''}")
    _table("Her chances", ("", *effort), [[_reach(each), *_cells(each)] for each in outlook.steps])
    counts = [[name, f"{each.low} to {each.high}", f"{each.mean:.1f}"] for name, each in outlook.counts.items()]
    _table("From one retrieval", ("", "8 in 10 have", "Mean"), counts)
    turns = [[each.embryo, *map(_percent, (each.as_next, each.in_turn, each.so_far))] for each in outlook.turns]
    _table("Her embryos, in order", ("Embryo", "If it went next", "In its turn", "A baby by then"), turns)
    plans = [[name, _percent(each.baby), f"{each.twins_share:.0%}"] for name, each in outlook.plans.items()]
    _table("One or two", ("", "A baby", "Twins among the births"), plans)
    waits = [
        [f"{each.months:g} months", *(_percent(step.baby) for step in each.steps)]
        for each in outlook.waiting
        if each.steps
    ]
    _table("After a wait", ("", *map(_reach, outlook.steps)), waits)
    choices = [[name, *_cells(each.steps[0])] for name, each in outlook.choices.items() if each.steps]
    _table("The next retrieval on other terms, which is not a trial", ("", *effort), choices)
    eggs = [[str(each.eggs), _percent(each.baby), str(each.retrievals or "")] for each in outlook.freezing]
    _table("Freezing eggs", ("Eggs", "A baby", "Retrievals"), eggs)
    if why := outlook.why:
        factors = [[each.label, f"{100 * each.change:+.1f}"] for each in why.factors]
        _table(f"The next {why.of}: {why.typical:.0%} at her age, {why.hers:.0%} for her", ("", "Points"), factors)
    gaps = [f"{name}: {why}" for name, why in outlook.missing.items()]
    for text in (*outlook.cautions, *gaps, *outlook.assumptions):
        say(text)
    if outlook.models:
        say(f"Basis: {outlook.basis}. " + ", ".join(f"{each.family} v{each.version}" for each in outlook.models), "dim")


def _table(title: str, columns: tuple[str, ...], rows: list[list[str]]) -> None:
    if rows:
        made = table(*columns)
        for row in rows:
            made.add_row(*row)
        say(title)
        out.print(made)


def _reach(step: "Step") -> str:
    return f"{step.retrievals} more retrieval{'s' * (step.retrievals > 1)}" if step.retrievals else "What she has"


def _cells(step: "Step") -> list[str]:
    means = ((step.transfers, ".1f"), (step.losses, ".2f"), (step.months, ".0f"), (step.cost, ",.0f"))
    return [_percent(step.baby), *("" if value is None else format(value, form) for value, form in means)]


def _percent(chance: "Chance | None") -> str:
    if chance is None:
        return ""
    return f"{chance.p:.0%}" + ("" if chance.low is None else f" ({100 * chance.low:.0f} to {chance.high:.0%})")
