"""Small simulated exports, and the ways to check them without Great Expectations."""

import io
from functools import cache

import pandas as pd

from ivfml.data.accepted import read_export
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.layouts.assembly import read_draft
from ivfml.data.layouts.layout import load_layout
from ivfml.data.native import native_csv
from ivfml.data.patients import draft_of_files, judged
from ivfml.data.settings import DEFAULT_CHECKS
from ivfml.simulate.clinic import Clinic, simulate

REQUIRED = {
    "cycle_date": "2020-03-15",
    "cycle_type": "fresh",
    "age": "35",
    "embryos_transferred": "1",
    "live_births": "0",
}


@cache
def history(patients=120):
    return simulate(Clinic(name="alder", patients=patients), seed=1)


def table(patients=120, as_of=None):
    """A native export, every cell as text."""
    text = history(patients).table(as_of).to_csv(index=False)
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def rows(*changes, sound=40):
    """A row for each change, on file rows 2 and up, and then sound rows."""
    return pd.DataFrame([REQUIRED | change for change in (*changes, *[{}] * sound)]).astype(object).fillna("")


def csv(frame, name="export.csv", encoding="utf-8", **options):
    return name, frame.to_csv(index=False, **options).encode(encoding)


def workbook(name="export.xlsx", startrow=0, **sheets):
    data = io.BytesIO()
    with pd.ExcelWriter(data, engine="openpyxl") as writer:
        for tab, frame in sheets.items():
            frame.to_excel(writer, sheet_name=tab, index=False, startrow=startrow)
    return name, data.getvalue()


def checked(*sources, layout=None, as_of=None, previous=None, settings=DEFAULT_CHECKS, extras=(), others=()):
    draft = read_draft(sources, load_layout(layout), extras, settings.limits)
    return screen(draft, judge_plainly, settings, as_of, previous, others=others)


def read_patients(sources, layout=None):
    return judged(draft_of_files(sources, layout, ()))


def clean(*sources, layout=None):
    return native_csv(read_export(sources, load_layout(layout)))


def found(result):
    """Each broken rule, with its action and its rows."""
    return {
        problem.rule: (problem.action, [row for rows in problem.rows.values() for row in rows])
        for problem in result.quality.problems
    }


def refusal(result):
    assert result.export is None
    return " ".join(result.quality.refusals)
