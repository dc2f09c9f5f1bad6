"""The JSON API, for clinic software."""

from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request, Response
from pydantic import BaseModel, ConfigDict, Field, PlainValidator
from pydantic_core import PydanticCustomError, to_json

from ivfml.data.patients import patients_from
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.models.inputs import Input
from ivfml.operations.champions import meeting
from ivfml.operations.champions.serving import champion
from ivfml.operations.champions.status import Row
from ivfml.operations.consulting.consult import LONGEST_WAIT, MOST_CYCLES, consult
from ivfml.operations.consulting.listed import given
from ivfml.operations.consulting.outlook import Outlook
from ivfml.operations.consulting.panel import Panel
from ivfml.promotion.impact import Impact
from ivfml.registry.entries import Decision, Standing
from ivfml.web.failures import BadInputError, Failure, FieldProblem
from ivfml.web.forms import enough_for
from ivfml.web.guard import own_clinic, reviewer
from ivfml.web.meeting import SetAction, SetChoice, decide_set
from ivfml.web.predictions import Answer, Value, answer, check_fields
from ivfml.web.reviews import Choice, ReviewAction, decide, split_warning
from ivfml.web.site import standings, visible, workspace

MOST_PATIENTS = 10_000
MOST_FIELDS = 200
LONGEST_VALUE = 200


def _value(value: object) -> object:
    if (
        value is None
        or (isinstance(value, int | float) and abs(value) < 1e15)
        or (isinstance(value, str) and len(value) <= LONGEST_VALUE and value.isprintable())
    ):
        return value
    raise PydanticCustomError("value", f"not a number, true, false, null or a line of up to {LONGEST_VALUE} characters")


def _described(column: Column) -> dict[str, object]:
    types = {Kind.FLAG: ["boolean", "integer"], Kind.ASSAY: ["number", "string"], Kind.COUNT: ["integer"]}
    schema = {
        "title": column.label,
        "description": column.unit or None,
        "type": [*types.get(column.kind, ["number" if column.numeric else "string"]), "null"],
        "minimum": column.low,
        "maximum": column.high,
        "enum": [*column.codes, None] if column.codes else None,
    }
    return {key: value for key, value in schema.items() if value is not None}


Patient = Annotated[
    dict[str, Annotated[Value, PlainValidator(_value, json_schema_input_type=Value)]],
    Field(
        max_length=MOST_FIELDS,
        strict=True,
        title="Patient",
        description="One cycle, in native columns and the clinic's own. The model's route lists those that it reads.",
        json_schema_extra={"properties": {name: _described(c) for name, c in COLUMNS.items() if c.read_for_patients}},
        examples=[{"age": 34, "cycle_type": "fresh", "embryo_day": 5, "embryos_transferred": 1}],
    ),
]


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patients: list[Patient] = Field(min_length=1, max_length=MOST_PATIENTS, fail_fast=True)


class Prediction(BaseModel):
    """For each event, `p_<event>` with its range `<event>_low` to `<event>_high`, and the family's other answers."""

    model_config = ConfigDict(extra="allow")

    patient_id: str | None = Field(None, description="Where it was sent.")
    cycle_id: str | None = Field(None, description="Where it was sent.")
    model_version: int
    reason: str = Field(description="Why there is no number; empty when there is one.")
    reason_code: str = Field(description="The same as a code, such as `outside_data`.")
    reason_columns: str = Field(description="The fields that the reason is about, separated by spaces.")
    severity: str = Field(description="With a reason: `refusal`, or `urgent` if she needs assessment without delay.")
    next_step: str = Field(description="With a reason: what to do.")
    flags: str = Field(description="Cautions that go with the number, separated by `; `.")
    flag_codes: str = Field(description="The same as codes, each with its fields, such as `blank:amh`.")
    outcomes_until: date = Field(description="The date of the latest outcomes that the figure rests on.")
    basis: str = Field(description="`clinic`, or `network` while the evidence is mostly other clinics'.")
    read_as: str = Field(description="Each measurement as it was read, in the model's unit.")


class BatchPredictions(BaseModel):
    predictions: list[Prediction]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patients: list[Patient] = Field(
        min_length=1,
        max_length=MOST_CYCLES,
        fail_fast=True,
        description="Cycles, past or planned. Those of one patient share a `patient_id`.",
    )
    embryos: str | list[str] = Field("", max_length=1000, description="One patient's stored embryos, as `4AB,3BC`.")
    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="The months before she goes on.")


class Outlooks(BaseModel):
    results: list[Outlook]


class Status(BaseModel):
    results: list[Row]


class Decided(Decision):
    warning: str = Field(description="Says so if this has split one journey.")


class Decisions(BaseModel):
    decisions: list[Decision]


class Waiting(BaseModel):
    family: str
    version: int
    champion: int | None
    objections: list[str]
    mean_before: float | None
    mean_after: float | None
    share_moved: float | None
    impact: Impact | None


class WaitingClinic(BaseModel):
    clinic: str
    headline: str
    warning: str
    last_decision: int
    queue: list[Waiting]


class Agenda(BaseModel):
    clinics: list[WaitingClinic]


class Served(BaseModel):
    model_version: int
    validated_until: date
    events: list[str]
    inputs: list[Input]


def _failures(meanings: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Failure, "description": meaning} for status, meaning in meanings.items()}


router = APIRouter(prefix="/api/v1", responses=_failures({401: "No valid token."}))
model_router = APIRouter(
    prefix="/api/v1/clinics/{clinic}/models/{family}",
    dependencies=[Depends(own_clinic)],
    responses=_failures(
        {
            401: "No valid token.",
            403: "The token has no right to this clinic or action.",
            404: "No such clinic, family or version.",
            409: "No model serves, or the decision cannot be made.",
            413: "The body is too large.",
            422: "Bad input; `problems` names each field.",
        }
    ),
)


@model_router.post("/predict", response_model=Prediction, summary="Predict for one patient")
async def predict(
    request: Request, clinic: str, family: str, patient: Annotated[Patient, Body()], explain: bool = False
) -> Response:
    return _json(await request.app.state.singles.ask((clinic, family, explain), patient))


@model_router.post("/predict-batch", response_model=BatchPredictions, summary="Predict for many patients, in order")
def predict_batch(request: Request, clinic: str, family: str, batch: Batch, explain: bool = False) -> Response:
    serving = champion(workspace(request), clinic, family)
    check_fields(workspace(request), clinic, serving.model.extra_columns, batch.patients)
    answers = answer(serving, batch.patients, explain)
    if wrong := [(row, found) for row, found in enumerate(answers) if isinstance(found, list)]:
        raise BadInputError(problem.model_copy(update={"row": row}) for row, found in wrong for problem in found)
    return _json({"predictions": answers})


@model_router.get("", summary="The model that serves, and its inputs")
def served(request: Request, clinic: str, family: str) -> Served:
    serving = champion(workspace(request), clinic, family)
    model = serving.model
    events, enough = [event.name for event in model.outcome.events], enough_for(model)
    inputs = [each.model_copy(update={"required": each.column.name in enough}) for each in model.inputs]
    return Served(model_version=serving.version, validated_until=model.validated_until, events=events, inputs=inputs)


@model_router.get("/decisions", summary="Every decision on the model, oldest first")
def decisions(request: Request, clinic: str, family: str) -> Standing:
    return workspace(request).standing(clinic, family)


@model_router.post("/decisions/{action}", dependencies=[Depends(reviewer)], summary="Approve, reject or roll back")
def make_decision(request: Request, clinic: str, family: str, action: ReviewAction, choice: Choice) -> Decided:
    warning = split_warning(request, clinic, family, action, choice.version)
    return Decided(**dict(decide(request, clinic, family, action, choice)), warning=warning)


@router.get("/reviews", summary="What awaits approval at the token's clinics, the most urgent first")
def waiting(request: Request) -> Agenda:
    return Agenda(clinics=list(map(_waiting, meeting.agenda(workspace(request), visible(request)))))


@router.post(
    "/clinics/{clinic}/decisions/{action}",
    dependencies=[Depends(own_clinic), Depends(reviewer)],
    summary="Approve or reject all that waits at a clinic, or nothing",
    responses=_failures({403: "The token has no right to this.", 409: "The decision cannot be made."}),
)
def decide_for_clinic(request: Request, clinic: str, action: SetAction, choice: SetChoice) -> Decisions:
    return Decisions(decisions=decide_set(request, clinic, action, choice))


def _waiting(item: meeting.ClinicReview) -> WaitingClinic:
    queue = [Waiting(**{name: getattr(each, name) for name in Waiting.model_fields}) for each in item.waiting]
    return WaitingClinic(**item.model_dump(include=set(WaitingClinic.model_fields)), queue=queue)


@router.post(
    "/clinics/{clinic}/consult",
    dependencies=[Depends(own_clinic)],
    responses=model_router.responses,
    summary="A patient's whole outlook, from all of the clinic's champions",
)
def outlooks(request: Request, clinic: str, asked: Asked) -> Outlooks:
    panel = Panel.at(workspace(request), clinic)
    check_fields(workspace(request), clinic, panel.extra_columns, asked.patients)
    stored = given(asked.embryos if isinstance(asked.embryos, str) else ",".join(asked.embryos))
    found = consult(panel, patients_from(asked.patients, panel.extra_columns), stored, asked.wait)
    if problems := [FieldProblem(**dict(problem)) for each in found for problem in each.problems]:
        raise BadInputError(problems)
    return Outlooks(results=found)


@router.get("/status", summary="Champions and verdicts of the token's clinics")
def status(request: Request) -> Status:
    return Status(results=standings(request))


def _json(document: Answer | dict[str, Any]) -> Response:
    return Response(to_json(document, inf_nan_mode="null"), media_type="application/json")
