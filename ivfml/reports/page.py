"""Exhibits as one HTML page that opens offline and prints well."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ivfml.exhibits import Exhibit, Section, Table
from ivfml.public import PublicTable, count
from ivfml.reports import cells, charts, impact
from ivfml.reports.spreadsheets import table_csv

if TYPE_CHECKING:
    from ivfml.training.report import Period

_TABLE = re.compile(r'<figure id="([\w-]+)" class="table')


@cache
def environment(*packages: str) -> Environment:
    """The templates of these packages, on top of those that draw exhibits. Everything is escaped."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "ivfml.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(plot=charts.plot, ladder=charts.ladder, show=cells.show, steps=impact.steps)
    templates.globals.update(grid=lambda table: cells.grid(PublicTable.of(table)))
    templates.filters.update(count=count, percent=cells.percent, told=impact.told)
    templates.filters.update(who_has_a_figure=impact.who_has_a_figure)
    templates.filters.update(slug=slug, day=day, period=period, words=words, sentence=sentence)
    return templates


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:80] or "exhibit"


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def period(span: "Period") -> str:
    return f"{day(span.first)} to {day(span.last)}"


def words(name: str) -> str:
    """A code such as `live_birth`, as the start of a sentence."""
    return name[:1].upper() + name[1:].replace("_", " ")


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def sentence(text: str) -> Markup:
    """Text that is written for the terminal too, with what it has between backticks as code."""
    # Given `Markup`, `re` would join the parts with its `join`, which escapes the tags.
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def distinct(sections: Iterable[Section]) -> list[Section]:
    """The sections that are not empty, with each exhibit's name made unique and safe as an anchor or file name."""
    taken: set[str] = set()

    def renamed(exhibit: Exhibit) -> Exhibit:
        name = stem = slug(exhibit.name)
        repeat = 1
        while name in taken:
            repeat += 1
            name = f"{stem}-{repeat}"
        taken.add(name)
        return exhibit.model_copy(update={"name": name})

    return [Section(title=s.title, exhibits=list(map(renamed, s.exhibits))) for s in sections if s.exhibits]


def render_page(
    title: str, sections: Sequence[Section], *, subtitle: str = "", facts: Mapping[str, str] | None = None
) -> str:
    template = environment().get_template("report.html")
    return template.render(title=title, subtitle=subtitle, facts=facts or {}, sections=distinct(sections))


def write_table(folder: Path, table: Table) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{table.name}.csv").write_text(table_csv(PublicTable.of(table)), encoding="utf-8")


def write_report(
    folder: Path, title: str, sections: Sequence[Section], *, subtitle: str = "", facts: Mapping[str, str] | None = None
) -> Path:
    """Writes the page, and each table as CSV beside it. Returns the page."""
    folder.mkdir(parents=True, exist_ok=True)
    page = folder / "index.html"
    # A table of the page that this one replaces would pass for one of its own.
    for name in _TABLE.findall(page.read_text(encoding="utf-8", errors="replace")) if page.is_file() else ():
        (folder / f"{name}.csv").unlink(missing_ok=True)
    for section in distinct(sections):
        for table in section.exhibits:
            if isinstance(table, Table):
                write_table(folder, table)
    page.write_text(render_page(title, sections, subtitle=subtitle, facts=facts), encoding="utf-8")
    return page
