"""The one function behind the page, the command, `Workspace.consult` and the HTTP API."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from ivfml.data.linkage import HISTORY
from ivfml.data.patients import Patients, judged
from ivfml.data.schema import Kind, Moment
from ivfml.errors import UsageError
from ivfml.families import catalogue
from ivfml.models.answers import Basis, as_read
from ivfml.models.inputs import DEFINING
from ivfml.operations.champions.predicting import read_patients
from ivfml.operations.champions.serving import NoChampionError
from ivfml.operations.consulting import yields
from ivfml.operations.consulting.embryos import Embryos
from ivfml.operations.consulting.in_hand import InHand, from_eggs
from ivfml.operations.consulting.listed import given, listed
from ivfml.operations.consulting.outlook import Chance, Outlook, Stage
from ivfml.operations.consulting.panel import Hearing, Panel, with_range
from ivfml.operations.consulting.record import Record, Stored, each_patient
from ivfml.operations.consulting.retrievals import Retrievals
from ivfml.operations.opening import OpenWorkspace

MOST_PATIENTS, MOST_CYCLES, LONGEST_WAIT = 1000, 100, 120


def consult(
    panel: Panel,
    patients: Patients,
    embryos: Sequence[Stored] | None = None,
    wait: float = 0,
    today: date | None = None,
) -> list[Outlook]:
    """An outlook for each patient, in the order of her first row. `wait` is the months before she goes on.

    With no `embryos` given, hers are those that her rows list as stored.
    """
    if not panel.champions:
        raise NoChampionError(f"{panel.clinic} has no champion to consult. `ivfml status` says why.")
    if not 0 <= wait <= LONGEST_WAIT:
        raise UsageError(f"The wait must be from 0 to {LONGEST_WAIT} months.")
    each = each_patient(patients)
    if len(each) > MOST_PATIENTS or max(map(len, each), default=0) > MOST_CYCLES:
        raise UsageError(
            f"A consultation takes up to {MOST_PATIENTS:,} patients, with up to {MOST_CYCLES} rows each. Use `predict`."
        )
    if embryos and len(each) != 1:
        raise UsageError(
            f"Stored embryos are one patient's, and there are {len(each)} patients. Give her rows one patient_id."
        )
    today = today or date.today()
    records = (
        Record(patients, rows, listed(patients, rows) if embryos is None else embryos, panel.columns, today)
        for rows in each
    )
    return [_outlook(Hearing(panel, record), wait) for record in records]


def consult_table(
    workspace: OpenWorkspace, clinic: str, rows: Path | pd.DataFrame, layout: str | None, embryos: str, wait: float
) -> tuple[list[Outlook], Sequence[str]]:
    """For a file or DataFrame, with the warnings from reading it."""
    panel, stored = Panel.at(workspace, clinic), given(embryos)
    patients = judged(read_patients(workspace, clinic, panel.extra_columns, rows, layout))
    return consult(panel, patients, stored, wait), patients.warnings


def _outlook(hearing: Hearing, wait: float) -> Outlook:
    record, panel = hearing.record, hearing.panel
    patient_id = record.rows["patient_id"].tolist()[-1]
    if problems := record.problems:
        return Outlook(patient_id=patient_id, problems=problems)
    waits, stage = wait + np.array([0.0, *yields.WAITS]), record.stage
    if stage is Stage.EMBRYOS:
        hand = Embryos(hearing, waits).in_hand()
    elif stage in (Stage.EGGS_COLLECTED, Stage.EGGS_FROZEN):
        hand = from_eggs(hearing, waits)
    else:
        hand = InHand(np.zeros((3, len(waits))), record.next_rows)
    further = Retrievals(hearing, hand, waits)
    steps, next_row, from_hand = further.own_steps(), further.rows.take(slice(1)), Chance.of(*hand.baby[:, 0])
    within = {step.retrievals: step.baby.p for step in steps}
    collected, own_eggs = stage is Stage.EGGS_COLLECTED, next_row["donor_eggs"][0] != 1
    baby = from_hand if collected else further.next_alone
    counts = yields.counts(hearing, record.latest_row if collected else next_row, baby.p if baby else None)
    parts = {
        "this_retrieval": _as_patients_do(hearing, from_hand),
        "waiting": further.waiting(),
        "choices": further.choices(),
        "freezing": yields.freezing(hearing, next_row, counts.get("eggs"))
        if own_eggs and not further.has_something
        else [],
        "why": hand.why if stage is Stage.EMBRYOS else further.why(),
    }
    sources = hearing.sources
    return Outlook(
        patient_id=patient_id,
        stage=stage,
        p_from_embryos=from_hand.p if from_hand else None,
        embryo_order=hand.order,
        p_within=[within.get(count) for count in (1, 2, 3)],
        basis=max((each.basis for each in sources), key=Basis.NETWORK.__eq__, default=None),
        steps=steps,
        next_retrieval=further.next_alone,
        counts=counts,
        turns=hand.turns,
        plans=hand.plans,
        currency=panel.prices.currency if panel.prices else None,
        as_read=_as_read(hearing),
        assumptions=list(_assumptions(hearing, further, wait)) if sources else [],
        cautions=list(dict.fromkeys([*record.cautions, *hearing.cautions, *_rivals(hearing)])),
        not_given=[name for name in dict.fromkeys(hearing.not_given) if _could_be_told(hearing, name)],
        missing=hearing.missing,
        models=sources,
        **parts,
    )


def _as_patients_do(hearing: Hearing, from_all: Chance | None) -> Chance | None:
    """That model reads no stored embryo's grade, so it is left out where it would exceed the chance from them all."""
    record, family = hearing.record, "live_birth"
    if (
        not record.embryos_known
        or family not in hearing.panel.champions
        or hearing.panel.champions[family].model.caveat
    ):
        return None
    if from_all and any(each.embryo.grade for each in record.stored):
        return None
    found = Chance.of(*with_range(hearing.ask(family, record.latest_row))[:, 0])
    return None if found and from_all and found.p >= from_all.p - 1e-9 else found


def _as_read(hearing: Hearing) -> dict[str, str]:
    record = hearing.record
    shown = [each for each in hearing.panel.columns.values() if each.kind not in (Kind.TEXT, Kind.DATE)]
    found = as_read([each for each in shown if not record.rows.blank(each.name)[-1]], record.rows, len(record.rows) - 1)
    return found | ({"embryos": ", ".join(each.label for each in record.given)} if record.given else {})


def _could_be_told(hearing: Hearing, name: str) -> bool:
    """A treatment that is not named was not given, so its blank leaves nothing open."""
    column = hearing.panel.columns[name]
    about_her = column.moment is Moment.BEFORE_TREATMENT and name not in (*HISTORY, *DEFINING, "donor_sperm")
    return about_her and bool(hearing.record.rows.blank(name)[-1])


def _rivals(hearing: Hearing) -> Iterator[str]:
    sources = hearing.sources
    if len(sources) > 1 and (alone := [each.family for each in sources if not hearing.panel.journey(each.family)]):
        titles = ", ".join(f"“{catalogue.title(each)}”" for each in alone)
        yield f"These are answered by separate models, so they need not add up exactly with the rest: {titles}."


def _assumptions(hearing: Hearing, further: Retrievals, wait: float) -> Iterator[str]:
    record, habits = hearing.record, hearing.panel.habits
    if record.years_since >= 1 / 12:
        age = record.latest("age") + record.years_since
        yield f"Your age today is taken to be {age:.1f}, from the date of your last cycle."
    if wait:
        yield f"You go on in {wait:g} months."
    if record.stored:
        eggs = sorted({f"{age:.3g}" for age in record.next_rows["oocyte_age"][:-1] if not np.isnan(age)})
        survive = round(100 * habits.thaw_survival)
        yield (
            "You use every embryo if need be, one at a time. "
            + f"They are from eggs collected at age {' and '.join(eggs)}. " * bool(eggs)
            + (f"{survive} in 100 survive thawing." if survive < 100 else "Each is taken to survive thawing.")
        )
        if (record.next_rows["pgt"][:-1] == 1).any() and not all(each.embryo.test for each in record.stored):
            yield "Your embryos were tested, so those with no result given are taken to have passed."
    if further.next_alone:
        row = further.rows
        earlier = int(row["previous_retrievals"][0])
        eggs_of = "a donor's eggs" if row["donor_eggs"][0] == 1 else "your own eggs"
        yield (
            f"The next retrieval is {f'number {earlier + 1}' if earlier else 'your first'} at this clinic, at age "
            f"{row['age'][0]:.3g}, with {eggs_of} and {'with' if row['pgt'][0] == 1 else 'no'} genetic testing. "
            "It counts the transfers of its embryos within a year, as patients here have them."
        )
        yield "You go on after each failure, and do as well as similar patients who went on. That may be too hopeful."
