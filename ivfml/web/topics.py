"""The counselling pages of the families that the consultation does not speak for, and their tables."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from jinja2 import Template

from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.families.entry import Topic
from ivfml.models.model import Model
from ivfml.operations.consulting.panel import FAMILIES
from ivfml.reports.page import environment

IN_THE_CONSULTATION = (
    *("report", "before-treatment", "eggs", "embryos", "testing", "frozen-eggs", "this-retrieval", "next-cycle"),
    *("this-transfer", "one-or-two", "euploid-transfer"),
)
"""Addresses that people have bookmarked."""


@dataclass(frozen=True)
class CounsellingPage:
    shows_tables: bool
    topics: dict[str, Topic] = field(default_factory=dict)
    """By family, in the order in which they are asked for a champion."""

    @property
    def topic(self) -> Topic:
        return next(iter(self.topics.values()))


def pages() -> dict[str, CounsellingPage]:
    """By the last part of their address, in the order of treatment."""
    found: dict[str, CounsellingPage] = {}
    for family in catalogue.names():
        with suppress(PluginError):
            for topic, shows_tables in _topics(family):
                page = found.setdefault(topic.path, CounsellingPage(shows_tables))
                if page.shows_tables == shows_tables:
                    page.topics[family] = topic
    return found


def _topics(family: str) -> Iterator[tuple[Topic, bool]]:
    entry = catalogue.entry(family)
    if family not in FAMILIES:
        yield entry.topic or Topic(family, entry.title, catalogue.family(family).question), False
    if entry.tables:
        yield entry.tables, True


def template(family: str, model: Model) -> Template | str:
    if own := catalogue.answer_template(family):
        return _compiled(own)
    return "count.html" if model.outcome.count else "consultation.html"


@lru_cache
def _compiled(source: str) -> Template:
    return environment("ivfml.web").from_string(source)
