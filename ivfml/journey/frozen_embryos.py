"""The grades of the embryos that a retrieval froze, where its `embryo_list` gives them."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from ivfml.arrays import Floats
from ivfml.data import grades
from ivfml.data.embryo_list import Embryo, Fate, embryos
from ivfml.data.read.cells import TEXT
from ivfml.data.schema import EMBRYO_LIST, GRADES, Moment
from ivfml.journey.facts import FACTS, MOST_EMBRYOS, Facts

_OF_AN_EMBRYO = [
    name for name, fact in FACTS.items() if set(fact.columns) <= {GRADES[0], "embryo_day"} and fact.columns
]
_OF_THE_FRESH_ONE = ("fresh_blastocyst", "fresh_grade")


@lru_cache(maxsize=4096)
def _graded(cell: str | None) -> list[Embryo]:
    """As they were when frozen, best first. Those since thawed count too, as which are left tells how it went."""
    listed = [each for each in embryos(cell or "") if each.test not in ("aneuploid", "mosaic")]
    stored, thawed = ([each for each in listed if each.fate is fate] for fate in (Fate.STORED, Fate.THAWED))
    if thawed and not all(each.grade for each in (*stored, *thawed)):
        # A laboratory that grades only what it transfers would give away who came back.
        return []
    graded = [each for each in (*stored, *thawed) if each.grade]
    return sorted(graded, key=lambda each: -np.nan_to_num(grades.score(each.grade or "")))


def frozen_embryos(facts: Facts) -> list[dict[str, Floats]]:
    """The facts of each row's first graded embryo, of its second, and so on. NaN where a row has no more."""
    if (
        EMBRYO_LIST not in facts.rows
        or not Moment.TRANSFER.known_by(facts.moment)
        or facts.rows.blank(EMBRYO_LIST).all()
    ):
        return []
    lists, found = list(map(_graded, facts.rows[EMBRYO_LIST].tolist())), []
    for at in range(min(max(map(len, lists)), MOST_EMBRYOS)):
        own = [each[at] if at < len(each) else Embryo(None, None, None, Fate.UNKNOWN) for each in lists]
        columns = {GRADES[0]: pa.array([each.grade for each in own], TEXT)}
        rows = facts.rows.assign(**columns, embryo_day=np.array([each.day for each in own], float))
        its = Facts(rows, Moment.TRANSFER, facts.records_results)
        found.append({name: its[name] for name in _OF_AN_EMBRYO if name not in _OF_THE_FRESH_ONE})
    return found
