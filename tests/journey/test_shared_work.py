"""Work that is shared between rows or questions changes no answer."""

import numpy as np
import pytest

from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Moment
from ivfml.journey.facts import Facts
from ivfml.journey.moments import patterns_of
from tests.journey.conftest import asked, linked
from tests.journey.test_laws import at_transfer, women

pytestmark = pytest.mark.xdist_group("journey")


def test_known_and_unknown_numbers_of_embryos_are_answered_as_if_alone():
    answer = asked("small").answer("embryos_known")
    rows = at_transfer(30, 6).assign(embryos_frozen=[2, None, 0, 12, None, 1], fertilized=20, oocytes=25)
    alone = [np.hstack(answer.with_errors(linked(rows.iloc[[at]]), BIRTH.events))[0] for at in range(len(rows))]
    assert np.hstack(answer.with_errors(linked(rows), BIRTH.events)) == pytest.approx(np.array(alone))


def test_later_retrievals_are_the_same_whatever_was_asked_of_the_rows_before():
    answer, rows = asked("small").answer("retrieval"), women(31, 5)
    seen = linked(rows)
    for each in (asked("no_signal").answer("retrieval"), answer):
        each.with_errors(seen, BIRTH.events)
    assert np.array_equal(answer.further_retrievals(seen, 2, 0.5), answer.further_retrievals(linked(rows), 2, 0.5))


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_given_fact_changes_what_rests_on_it_and_nothing_else(order):
    facts = Facts(linked([{"age": 40, "cycle_type": "fresh"}]), Moment.TRANSFER, records_results=True)
    both = [facts, facts.at(Moment.TRANSFER, tested=1.0)]
    assert {at: both[at]["untested_age"][0] for at in order} == {0: 40, 1: 32}


def test_patterns_of_many_blanks_are_told_apart():
    blank = np.repeat(np.eye(70, dtype=bool), 2, axis=1)
    patterns, of_row = patterns_of(blank)
    assert len(patterns) == 70
    assert (blank == patterns[of_row].T).all()
