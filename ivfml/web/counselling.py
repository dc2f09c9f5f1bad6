"""The counselling pages beside the consultation: one question of one family, and tables to print."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response

from ivfml.data.notices import Code
from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.families.answers import scope_of
from ivfml.families.entry import Topic
from ivfml.operations.champions import serving
from ivfml.operations.champions.predicting import clinic_units
from ivfml.operations.champions.serving import Champion, NoChampionError
from ivfml.training.report import TrainingReport
from ivfml.web import consultation, topics
from ivfml.web.forms import fields_of
from ivfml.web.guard import Posted, for_one_clinic
from ivfml.web.single_question import labels_of, reply_to
from ivfml.web.site import clinics, redirect, render, standings, workspace
from ivfml.web.visits import recalled, to_answer, typed_in
from ivfml.workspace.practice import practice_of

router = APIRouter()
clinic_router = for_one_clinic()


@router.get("/counselling")
def choose_clinic(request: Request) -> Response:
    own = clinics(request)
    if len(own) == 1:
        return redirect(consultation.address(own[0]))
    return render(request, "clinics.html", clinics=own)


@clinic_router.get("/counselling/{topic}")
def ask(request: Request, clinic: str, topic: str, visit: str = "") -> Response:
    if (page := _page(topic)) is None:
        return redirect(consultation.address(clinic))
    rows, faults = {row.family: row for row in standings(request, clinic)}, {}
    for family in page.topics:
        try:
            champion = serving.champion(workspace(request), clinic, family)
            catalogue.require(champion.model)
        except NoChampionError:
            continue
        except PluginError as error:
            faults[family] = str(error)
            continue
        report = serving.report(workspace(request), clinic, family, champion.version)
        about = {"clinic": clinic, "champion": champion, "report": report, "row": rows[family], "today": date.today()}
        about["practice"] = practice_of(workspace(request).root, clinic)
        if page.shows_tables:
            tables = catalogue.family(family).tables
            shown = tables(champion.model, report.exhibits) if tables else ()
            return render(request, "tables.html", topic=page.topics[family], tables=shown, **about)
        return _question(request, champion, _worded(page.topics[family], champion, report), visit, about)
    ended = {family: workspace(request).record.standing(clinic, family).ended for family in page.topics}
    return render(request, "no_champion.html", clinic=clinic, topic=page.topic, rows=rows, ended=ended, faults=faults)


@clinic_router.post("/counselling/{topic}")
def tell(request: Request, clinic: str, topic: str, form: Posted) -> Response:
    if _page(topic) is None:
        return to_answer(request, consultation.address(clinic), typed_in(form) | {consultation.UNCHECKED: topic})
    return to_answer(request, f"{consultation.address(clinic)}/{quote(topic)}", typed_in(form))


def _page(path: str) -> topics.CounsellingPage | None:
    """None for an address that leads to the consultation."""
    page = topics.pages().get(path)
    if page is None and path not in topics.IN_THE_CONSULTATION:
        raise HTTPException(404, "There is no such counselling page.")
    return page


def _worded(topic: Topic, champion: Champion, report: TrainingReport) -> Topic:
    """The topic with default wording where the family gives none, adapted if the model answers a narrower question."""
    event = topic.event or champion.model.outcome.events[0].label
    topic = replace(topic, event=event, outcome=topic.outcome or f"have {event}")
    if champion.model.caveat:
        return replace(topic, question=report.question, outcome=topic.narrowed_outcome or topic.outcome)
    return topic


def _question(request: Request, champion: Champion, topic: Topic, visit: str, about: Mapping[str, object]) -> Response:
    fields = fields_of(champion.model, clinic_units(workspace(request), champion.clinic), topic.labels)
    typed, labels = recalled(request, visit), labels_of(champion, fields)
    result = None if typed is None else reply_to(champion, fields, typed)
    return render(
        request,
        topics.template(champion.family, champion.model),
        422 if result and result.problems else 200,
        topic=topic,
        fields=fields,
        typed=typed or {},
        result=result,
        problems=result.problems if result else {},
        forgotten=bool(visit) and typed is None,
        out_of_scope=[rule.notice.words(labels) for rule in scope_of(champion.model) if rule.code != Code.NEEDED],
        **about,
    )
