"""The counselling pages that the installed families give."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from jinja2 import Template

from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.families.entry import Topic
from ivfml.reports.page import environment
from ivfml.web import patient_report


@dataclass(frozen=True)
class CounsellingPage:
    shows_tables: bool
    topics: dict[str, Topic] = field(default_factory=dict)
    """By family, in the order in which they are asked for a champion."""

    @property
    def topic(self) -> Topic:
        return next(iter(self.topics.values()))


def pages() -> dict[str, CounsellingPage]:
    """By the last part of their address: the report, and then the families' in the order of treatment."""
    found = {
        patient_report.TOPIC.path: CounsellingPage(False, dict.fromkeys(patient_report.FAMILIES, patient_report.TOPIC))
    }
    for family in catalogue.names():
        with suppress(PluginError):
            for topic, shows_tables in _topics(family):
                page = found.setdefault(topic.path, CounsellingPage(shows_tables))
                if page.shows_tables == shows_tables:
                    page.topics[family] = topic
    return found


def _topics(family: str) -> Iterator[tuple[Topic, bool]]:
    entry = catalogue.entry(family)
    yield entry.topic or Topic(family, entry.title, catalogue.family(family).question), False
    if entry.tables:
        yield entry.tables, True


def template(family: str, topic: Topic) -> Template | str:
    if own := catalogue.answer_template(family):
        return _compiled(own)
    return "embryos.html" if topic.compares_embryos else "consultation.html"


@lru_cache
def _compiled(source: str) -> Template:
    return environment("ivfml.web").from_string(source)
