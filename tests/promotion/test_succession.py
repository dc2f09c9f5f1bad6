"""The table of who serves: against its page, and in every combination of findings."""

from itertools import product
from pathlib import Path

from ivfml.promotion import succession
from ivfml.promotion.level_findings import Gap
from ivfml.promotion.policy import Policy
from ivfml.promotion.succession import TABLE, Case, succeed
from ivfml.promotion.verdict import Judgement, Verdict

PASS, FAIL = (Judgement(verdict=each, reasons=["Because."]) for each in (Verdict.PASS, Verdict.FAIL))
FINDINGS = {
    "policy": (Policy(), Policy(approval_required=True), Policy(approval_required=True, small_change=0.02)),
    "challenger": (None, PASS, FAIL),
    "champion": (None, PASS, PASS.model_copy(update={"lapsed": True}), FAIL),
    "stale": ("", "It is old."),
    "outdated": ("", "it is outdated"),
    "gap": (None, Gap(ratio=0.5, log_se=0.05, anchor_se=0.02)),
    **dict.fromkeys(("refuted", "barred", "nothing_new", "new_level"), (False, True)),
}


def test_the_page_has_the_same_rows_in_the_same_order():
    page = (Path(__file__).parents[2] / "docs/methods/gate.md").read_text(encoding="utf-8")
    lines = page.partition("| When | Then |")[2].partition("\n\n")[0].splitlines()[2:]

    def answers(words):
        named = (getattr(succession, each.strip().upper().replace(" ", "_")) for each in words.split(","))
        return {question: answer for each in named for question, answer in each.items()}

    written = [line.split("|")[1:3] for line in lines]
    assert [(when.strip(), answers(then)) for when, then in written] == [(row.when, row.answers) for row in TABLE]


def test_whatever_was_found_nothing_unproven_serves_and_nothing_wrong_stays():
    for values in product(*FINDINGS.values()):
        case = Case(**dict(zip(FINDINGS, values, strict=True)))
        found = succeed(case)
        assert found.reason
        assert not found.promote or (case.challenger is PASS and not case.barred and not found.follow)
        assert not found.follow or (case.new_level and case.champion is not FAIL)
        assert not (found.replaces_at_once and case.policy.approval_required)
        if found.unless_small:
            assert case.challenger is not FAIL
            assert (found.wait, found.suspend, case.champion, case.policy.small_change) == (True, False, PASS, 0.02)
        if case.stale:
            assert (found.promote, found.follow, found.suspend) == (False, False, False)
        else:
            wrong = case.champion is FAIL or case.refuted or (case.gap and not found.replaces_at_once)
            assert found.suspend == bool(wrong)
