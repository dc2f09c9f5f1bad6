"""Reviewers with pages of every age, and retrainings that began long ago, in any order, on a real record."""

import copy
import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ivfml.operations.champions import reviews
from ivfml.operations.champions.stale_decisions import StaleDecisionError
from ivfml.operations.opening import DecisionError, OpenWorkspace
from ivfml.operations.retraining import registering
from ivfml.operations.retraining.jobs import FitAnswer
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.promotion.verdict import Succession, Verdict
from ivfml.registry.entries import GATE, Action
from ivfml.registry.record import PromotionRecord

pytestmark = pytest.mark.xdist_group("web")

CLINIC, PEOPLE = "harbour", st.sampled_from(["ann", "bob"])
NUMBER = st.integers(0, 5)
STEPS = st.one_of(
    st.tuples(st.just("look"), PEOPLE, NUMBER),
    st.tuples(st.just("press"), PEOPLE, NUMBER),
    st.tuples(st.just("look_and_press"), PEOPLE, NUMBER, NUMBER),
    st.tuples(st.just("reload"), PEOPLE),
    st.tuples(st.just("override_blindly"), PEOPLE, NUMBER),
    st.tuples(st.just("begin_retraining")),
    st.tuples(st.just("end_retraining"), st.booleans(), st.booleans(), st.booleans(), st.none() | NUMBER),
)


class World:
    def __init__(self, plan, first, folder):
        # MLflow only copies the record, and would take most of the time.
        self.workspace = replace(plan.workspace, record=PromotionRecord(None, folder), mlflow=Mock())
        self.plan, self.first, self.model = copy.copy(plan), first, (CLINIC, plan.items[0].family)
        self.plan.workspace = self.workspace
        self.pages, self.sent, self.turned_down, self.inputs, self.against = {}, {}, {}, count(), None
        for _ in range(2):
            self.begin_retraining()
            self.end_retraining(True, False, False, None)

    @property
    def standing(self):
        return self.workspace.record.standing(*self.model)

    def pick(self, number):
        return 1 + number % len(self.standing.versions)

    def look(self, person, number):
        """Keep the history as the person saw it, and the buttons that a page offers."""
        review, standing = reviews.review(self.workspace, *self.model, self.pick(number)), self.standing
        buttons = []
        if review.version != review.champion:
            buttons.append((reviews.approve, review.version, {"override": bool(review.objections)}))
        if review.waiting or review.version == review.champion:
            buttons.append((reviews.reject, review.version, {}))
        if earlier := reviews.rollback_target(self.workspace, standing):
            buttons.append((reviews.rollback, earlier, {}))
        self.pages[person] = (list(standing.decisions), review.last_decision, buttons)

    def press(self, person, number):
        if person in self.pages:
            saw, seen, buttons = self.pages[person]
            act, version, terms = buttons[number % len(buttons)]
            self.sent[person] = (saw, act, version, terms | {"seen": seen, "reason": f"Reason {next(self.inputs)}"})
            self.reload(person)

    def look_and_press(self, person, version, button):
        self.look(person, version)
        self.press(person, button)

    def reload(self, person):
        if person not in self.sent:
            return
        saw, act, version, terms = self.sent[person]
        before = list(self.standing.decisions)
        unseen = before[len(saw) :]
        if not unseen:
            self.decided(act(self.workspace, *self.model, version, actor=person, **terms), before)
            return
        if [each.reason for each in unseen] == [terms["reason"]]:
            assert act(self.workspace, *self.model, version, actor=person, **terms) == unseen[0]
        else:
            with pytest.raises(StaleDecisionError) as refusal:
                act(self.workspace, *self.model, version, actor=person, **terms)
            assert unseen[-1].actor in str(refusal.value)
            assert unseen[-1].reason in str(refusal.value)
        assert self.standing.decisions == before

    def override_blindly(self, person, number):
        """A script that names no state."""
        before, version = list(self.standing.decisions), self.pick(number)
        try:
            made = reviews.approve(self.workspace, *self.model, version, actor=person, reason="Blind", override=True)
        except DecisionError:
            assert self.standing.decisions == before
        else:
            assert self.turned_down.get(version, person) == person
            self.decided(made, before)

    def decided(self, made, before):
        assert self.standing.decisions == [*before, made]
        if made.action is Action.REJECTED:
            self.turned_down[made.version] = made.actor
        elif made.action is Action.ROLLED_BACK and before[-1].champion:
            self.turned_down[before[-1].champion] = made.actor
        self.turned_down.pop(made.champion, None)

    def begin_retraining(self):
        self.against = self.standing.champion

    def end_retraining(self, passes, suspends, waits, same_model_as):
        before, inputs = self.standing, str(next(self.inputs))
        lineage = self.first.result.lineage.model_copy(update={"inputs": inputs, "against": self.against})
        verdict = Verdict.PASS if passes else Verdict.FAIL
        result = self.first.result.model_copy(update={"version": None, "verdict": verdict, "lineage": lineage})
        known = list(self.workspace.record.trained(*self.model))
        fingerprint = inputs if same_model_as is None else known[same_model_as % len(known)]
        version = self.first.model_copy(update={"result": result, "fingerprint": fingerprint, "model": "{}"})
        succession = Succession(promote=passes, suspend=suspends, wait=waits, reason="As the gate found.")
        item = self.plan.items[0]
        registering.register_result(
            self.plan, item, FitAnswer(result=result, challenger=version, succession=succession)
        )
        new = self.standing.decisions[len(before.decisions) :]
        assert not new or self.against == before.champion
        assert all(each.actor == GATE and {each.champion, each.challenger}.isdisjoint(self.turned_down) for each in new)


@pytest.fixture(scope="module")
def start(built):
    workspace = OpenWorkspace.open(built)
    plan = Plan(workspace, Request(clinics=(CLINIC,), families=("live_birth",)))
    return plan, workspace.version(CLINIC, "live_birth", 1)


@settings(max_examples=20, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(STEPS, min_size=15, max_size=30))
@pytest.mark.slow
def test_no_decision_is_overturned_unseen(start, steps):
    with tempfile.TemporaryDirectory() as folder:
        world = World(*start, Path(folder))
        for name, *arguments in steps:
            getattr(world, name)(*arguments)
        world.workspace.record.engine.dispose()
