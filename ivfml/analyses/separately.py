"""Run analyses one by one, so that one that cannot be done does not stop the rest."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping

from ivfml import stats
from ivfml.exhibits import Exhibit, Text
from ivfml.faults import describe

MakeExhibits = Callable[[], Iterable[Exhibit]]


def separately(steps: Mapping[str, MakeExhibits]) -> list[Exhibit]:
    """The exhibits of each step, in order. A step that fails gives a note under its title that says why."""
    exhibits: list[Exhibit] = []
    for title, step in steps.items():
        # The tables carry each fit's notes.
        with warnings.catch_warnings(action="ignore", category=stats.FitWarning):
            try:
                exhibits.extend(step())
            except Exception as error:
                name = re.sub(r"\W+", "-", f"not analysed {title}".lower())
                exhibits.append(Text(name=name, title=title, note=f"Not analysed. {describe(error)}"))
    return exhibits
