"""A family's title, settings and counselling page, which can be read without importing numpy or pandas."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ivfml.frozen import Frozen
from ivfml.models.options import OwnOptions


@dataclass(frozen=True)
class Topic:
    """A counselling page. Families may share one; the earliest in treatment that has a champion then answers."""

    path: str
    """The last part of the page's address."""
    title: str
    question: str
    event: str = ""
    """Ends the heading "The chance of ...". By default, the label of the outcome's first event."""
    outcome: str = ""
    """Ends the sentence "About 35 in 100 patients like this ..."."""
    narrowed_outcome: str = ""
    """Replaces `outcome` where the model has a caveat, and so answers a narrower question."""
    legend: str = "Patient and treatment"
    labels: Mapping[str, str] = field(default_factory=dict)
    """By column: a field's label, where the column's own would mislead."""
    needs: str = ""
    """Ends the sentence "They need records of ...", on the page of a clinic that has no figures."""
    precaution: str = ""
    """What must not wait for a figure, on the page of a clinic that has none."""


class Entry(Frozen):
    """A family's listing. Its package defines one as `ENTRY`, in an `__init__.py` that imports no numpy or pandas."""

    title: str
    order: int = 100
    """Its place in treatment, by which families are listed. The built-in ones lie between 10 and 70."""
    on_request: bool = False
    """Trained only where `families` in params.yaml names it, because few clinics record what it needs."""
    options: type[OwnOptions] | None = None
    """Its section of `methods` in params.yaml."""
    gate: Mapping[str, object] = {}
    """Settings of the gate that take the place of `gate.default` for this family."""
    topic: Topic | None = None
    """By default, a page with the family's title and question."""
    tables: Topic | None = None
    """The page that shows the family's `tables`, if it has any."""
