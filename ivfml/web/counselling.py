"""Counselling pages. A patient's values arrive in a form's body, go back in the page, and are kept nowhere."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

from fastapi import APIRouter, HTTPException, Request, Response
from jinja2 import Template

from ivfml.data.notices import Code
from ivfml.data.read.spelling import flag
from ivfml.data.schema import GRADES
from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.families.answers import scope_of
from ivfml.families.entry import Topic
from ivfml.operations.champions import serving
from ivfml.operations.champions.predicting import clinic_units
from ivfml.operations.champions.serving import Champion, NoChampionError
from ivfml.operations.champions.status import Row
from ivfml.training.report import TrainingReport
from ivfml.web import patient_report as whole
from ivfml.web import topics
from ivfml.web.carried_values import FOLLOWED, arriving, carried, labels_of_carried
from ivfml.web.consultation import Consultation, consult, labels_of
from ivfml.web.forms import Field, fields_of, uses_usual_number
from ivfml.web.guard import Posted, for_one_clinic
from ivfml.web.site import clinics, redirect, render, standings, workspace

router = APIRouter()
clinic_router = for_one_clinic()


@router.get("/counselling")
def choose_clinic(request: Request) -> Response:
    own = clinics(request)
    if len(own) == 1:
        return redirect(request.app.url_path_for("choose_topic", clinic=own[0]))
    return render(request, "clinics.html", clinics=own)


@clinic_router.get("/counselling")
def choose_topic(request: Request, clinic: str) -> Response:
    served = _served(standings(request, clinic))
    return render(request, "topics.html", clinic=clinic, served=served, pages=topics.pages())


@clinic_router.get("/counselling/{topic}")
def ask(request: Request, clinic: str, topic: str) -> Response:
    return _page(request, clinic, topic, None)


@clinic_router.post("/counselling/{topic}")
def tell(request: Request, clinic: str, topic: str, form: Posted) -> Response:
    return _page(request, clinic, topic, {name: str(value).strip() for name, value in form.items()})


def _served(rows: Iterable[Row]) -> set[str]:
    return {row.family for row in rows if row.champion is not None}


def _page(request: Request, clinic: str, path: str, typed: Mapping[str, str] | None) -> Response:
    if (page := topics.pages().get(path)) is None:
        raise HTTPException(404, "There is no such counselling page.")
    rows, faults, champions = {row.family: row for row in standings(request, clinic)}, {}, []
    for family in page.topics:
        try:
            champion = serving.champion(workspace(request), clinic, family)
            catalogue.require(champion.model)
            champions.append(champion)
        except NoChampionError:
            continue
        except PluginError as error:
            faults[family] = str(error)
    if not champions:
        ended = {family: workspace(request).record.standing(clinic, family).ended for family in page.topics}
        why = {"rows": rows, "ended": ended, "faults": faults}
        return render(request, "no_champion.html", clinic=clinic, topic=page.topic, **why)

    served = _served(rows.values())
    others = [each for each in topics.pages().values() if each.topic.path != path and not each.shows_tables]
    onward = [each.topic for each in others if not served.isdisjoint(each.topics)]
    about = {"clinic": clinic, "rows": rows, "today": date.today(), "onward": onward}
    if page.topic is whole.TOPIC:
        return _report(request, champions, typed, about)
    if page.topic.compares_embryos:
        champions.sort(key=lambda each: GRADES[0] not in each.model.predictor.columns)
    champion = champions[0]
    topic, report = page.topics[champion.family], _evidence(request, champion)
    about |= {"champion": champion, "report": report, "row": rows[champion.family]}
    if page.shows_tables:
        tables = catalogue.family(champion.family).tables
        shown = tables(champion.model, report.exhibits) if tables else ()
        return render(request, "tables.html", topic=topic, tables=shown, **about)
    return _consultation(request, champion, _worded(topic, champion, report), typed, about)


def _evidence(request: Request, champion: Champion) -> TrainingReport:
    return serving.report(workspace(request), champion.clinic, champion.family, champion.version)


def _worded(topic: Topic, champion: Champion, report: TrainingReport) -> Topic:
    """The topic with default wording where the family gives none, adapted if the model answers a narrower question."""
    event = topic.event or champion.model.outcome.events[0].label
    topic = replace(topic, event=event, outcome=topic.outcome or f"have {event}")
    if champion.model.caveat:
        return replace(topic, question=report.question, outcome=topic.narrowed_outcome or topic.outcome)
    return topic


def _consultation(
    request: Request, champion: Champion, topic: Topic, typed: Mapping[str, str] | None, about: Mapping[str, object]
) -> Response:
    model, compares, units = champion.model, topic.compares_embryos, clinic_units(workspace(request), champion.clinic)
    fields = fields_of(model, units, compares_embryos=compares, labels=topic.labels)
    typed = arriving(topic, fields, typed)
    result = None if typed is None else consult(champion, fields, typed, compares_embryos=compares)
    labels = labels_of(champion, fields)
    out_of_scope = [rule.notice.words(labels) for rule in scope_of(model) if rule.code != Code.NEEDED]
    about = {**about, "out_of_scope": out_of_scope, "uses_usual_number": uses_usual_number(model)}
    return _form_page(request, topics.template(champion.family, topic), topic, fields, typed, result, about)


def _report(
    request: Request, champions: Sequence[Champion], typed: Mapping[str, str] | None, about: Mapping[str, object]
) -> Response:
    units = clinic_units(workspace(request), champions[0].clinic)
    parts = {each.family: whole.part(each, _evidence(request, each), units) for each in champions}
    fields = whole.one_form(parts)
    typed = arriving(whole.TOPIC, fields, typed)
    results = {} if typed is None else whole.consult_all(parts, typed)
    result = whole.together(list(results.values())) if results else None
    births = results.get(whole.BIRTHS)
    own_eggs = bool(births and births.scenarios and flag((typed or {}).get("donor_eggs", "")) != 1)
    donor = whole.with_donor_eggs(parts[whole.BIRTHS], typed) if own_eggs and typed else None
    if donor and result and result.scenarios:
        # A patient too old or with too few eggs for any figure of her own is the likeliest to ask about a donor.
        result = replace(result, scenarios=[*result.scenarios, *donor.scenarios])
    about = {
        **about,
        "report": next(iter(parts.values())).report,
        "out_of_scope": (),
        "parts": parts,
        "results": results,
        "own_eggs": own_eggs,
        "donor": donor,
        "donor_age": whole.DONOR_AGE,
    }
    return _form_page(request, "patient_report.html", whole.TOPIC, fields, typed, result, about)


def _form_page(
    request: Request,
    template: Template | str,
    topic: Topic,
    fields: Sequence[Field],
    typed: Mapping[str, str] | None,
    result: Consultation | None,
    about: Mapping[str, object],
) -> Response:
    typed = typed or {}
    kept, followed = carried(topic, fields, typed), FOLLOWED in typed
    return render(
        request,
        template,
        422 if result and result.problems and not followed else 200,
        topic=topic,
        fields=fields,
        typed=typed,
        result=result,
        followed=followed,
        carried=kept,
        carried_labels=labels_of_carried(kept),
        **about,
    )
