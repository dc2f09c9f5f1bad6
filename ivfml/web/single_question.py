"""From one family's form to what its page says: the faults to correct, or the answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ivfml.data.notices import Code, Notice, Severity
from ivfml.data.patients import patients_from
from ivfml.models.answers import Answers
from ivfml.operations.champions.serving import Champion
from ivfml.web.forms import NEEDED, Field, as_entered, as_sentence, unit_questions
from ivfml.web.frequencies import Frequency, frequencies


@dataclass(frozen=True)
class Scenario:
    answer: Mapping[str, Any]
    """The row that `predict` would give."""
    chances: Mapping[str, Frequency]
    """By the name of the answer's column, without `p_`. Empty where the model gives no number."""
    reason: str
    next_step: str
    urgent: bool
    probabilities: Sequence[float] = ()
    """Of each level of the outcome."""


@dataclass(frozen=True)
class Reply:
    problems: Mapping[str, str] = field(default_factory=dict)
    """By field: what is wrong, and what to type."""
    scenarios: Sequence[Scenario] = ()
    """The answer, unless there are problems."""
    cautions: Sequence[str] = ()
    not_given: Sequence[str] = ()
    """The labels of the blank inputs that would have changed the figure."""
    as_read: Mapping[str, str] = field(default_factory=dict)
    """By label: each value as the model took it."""

    @property
    def has_numbers(self) -> bool:
        return any(not scenario.reason for scenario in self.scenarios)


def labels_of(champion: Champion, fields: Iterable[Field]) -> dict[str, str]:
    known = {each.column.name: each.column.label for each in champion.model.inputs}
    return known | {each.name: each.label for each in fields}


def reply_to(champion: Champion, fields: Sequence[Field], typed: Mapping[str, str]) -> Reply:
    labels = labels_of(champion, fields)
    # A form from before a promotion may hold more than today's, and that must still count.
    values = {name: typed.get(name, "") for name in labels}
    values |= {each.name: each.text(typed) or each.only_choice for each in fields}
    answers = champion.answer(patients_from([values], champion.model.extra_columns))
    asked, refusal = [each for each in fields if not each.only_choice], answers.refusal(0)
    if problems := _problems(answers, asked, values) or ({} if refusal else unit_questions(asked, typed)):
        return Reply(problems)
    row, notices, as_read = answers.table.to_dict("records")[0], answers.cautions_of(0), answers.as_read(0)
    if refusal is None:
        scenario = Scenario(row, frequencies(row), "", "", False, answers.probabilities[0].tolist())
    else:
        urgent = refusal.severity is Severity.URGENT
        scenario = Scenario(row, {}, refusal.words(labels), as_sentence(refusal.next_step), urgent)
    return Reply(
        scenarios=[scenario],
        cautions=[f"{notice.words(labels)}." for notice in notices if notice.code != Code.BLANK],
        not_given=[labels[notice.columns[0]] for notice in notices if notice.code == Code.BLANK],
        as_read={each.label: as_entered(each, as_read[each.name], typed) for each in fields if each.name in as_read},
    )


def _problems(answers: Answers, fields: Sequence[Field], values: Mapping[str, str]) -> dict[str, str]:
    """The errors to show beside the form's fields. Empty unless correcting those would lead to a number."""
    refusal, faults = answers.refusal(0), answers.to_correct(0)
    if refusal is None or not (faults or refusal.code == Code.TOO_MANY_BLANKS):
        return {}
    problems = {notice.columns[0]: _fault(notice) for notice in faults}
    if not problems.keys() <= {each.name for each in fields}:
        return {}
    # Mark every starred blank at once, and not one at each try.
    if refusal.code in (Code.NEEDED, Code.TOO_MANY_BLANKS):
        named = problems.keys() if faults else refusal.columns
        wanted = [each for each in fields if each.starred and (not each.condition or each.name in named)]
        problems |= {each.name: NEEDED for each in wanted if not values[each.name]}
    return problems


def _fault(notice: Notice) -> str:
    return NEEDED if notice.code == Code.NEEDED else as_sentence(f"{notice.fault}. {notice.next_step}")
