"""How a request fails: a page or JSON that gives the cause, and never what was submitted."""

from collections.abc import Iterable
from http import HTTPStatus
from itertools import islice

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from ivfml.data.notices import Code
from ivfml.errors import IvfmlError, UsageError
from ivfml.operations.champions.serving import NoChampionError
from ivfml.operations.opening import DecisionError, NotFoundError
from ivfml.operations.visibility import EVERY_CLINIC
from ivfml.registry.database import RecordUnavailableError
from ivfml.web.addresses import page_of
from ivfml.web.site import clinics, redirect, render, visible

MOST_PROBLEMS = 50
STATUSES: dict[type[IvfmlError], int] = {
    NotFoundError: 404,
    NoChampionError: 409,
    DecisionError: 409,
    UsageError: 422,
    IvfmlError: 503,
}
TITLES = {
    403: "You do not have access to this",
    404: "There is no such page",
    409: "That cannot be done now",
    413: "That is too much to send",
    500: "Something went wrong",
    503: "This is not available just now",
}


class FieldProblem(BaseModel):
    field: str
    problem: str
    code: str = Code.INVALID
    next_step: str | None = None
    row: int | None = Field(None, description="In a batch, the patient's position, from 0.")


class Failure(BaseModel):
    detail: str
    problems: list[FieldProblem] = []


class BadInputError(Exception):
    def __init__(self, problems: Iterable[FieldProblem]) -> None:
        self.problems = list(islice(problems, MOST_PROBLEMS))


def is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/openapi.json")))


def status_of(error: IvfmlError) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))


def failure(
    request: Request, status: int, detail: str, problems: Iterable[FieldProblem] = (), title: str = ""
) -> Response:
    if is_api(request):
        body = Failure(detail=detail, problems=list(problems)).model_dump_json(exclude_none=True)
        return Response(body, status, media_type="application/json")
    if detail == HTTPStatus(status).phrase:
        detail = "Check the address, or start again from the network page."
    title = title or TITLES.get(status, "That could not be understood")
    return render(request, "failure.html", status, title=title, detail=detail)


def explain_failures(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        if error.status_code == 405 and request.method == "GET" and not is_api(request):
            # A form's address, from a bookmark or the address bar.
            return redirect(page_of(request))
        answer = failure(request, error.status_code, error.detail)
        answer.headers.update(error.headers or {})
        return answer

    @app.exception_handler(IvfmlError)
    async def impossible(request: Request, error: IvfmlError) -> Response:
        if isinstance(error, RecordUnavailableError):
            raise error
        clinic = request.path_params.get("clinic")
        if clinic and visible(request) != EVERY_CLINIC and clinic not in clinics(request):
            # The error suggests the nearest name, which may be a clinic that this user must not know of.
            return failure(request, 404, f"There is no clinic '{clinic}'.")
        return failure(request, status_of(error), str(error))

    @app.exception_handler(BadInputError)
    async def bad_input(request: Request, error: BadInputError) -> Response:
        detail = "; ".join(dict.fromkeys(f"{problem.field}: {problem.problem}" for problem in error.problems))
        return failure(request, 422, detail, error.problems)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        if not is_api(request):
            names = dict.fromkeys(f"'{mistake['loc'][-1]}'" for mistake in error.errors())
            return failure(request, 422, f"The value for {' and '.join(names)} cannot be used. Go back and check it.")
        if isinstance(error.body, bytes):
            return failure(request, 400, "Send the body as JSON, with the header 'Content-Type: application/json'.")
        if (first := error.errors()[0])["type"] == "json_invalid":
            return failure(request, 400, f"The body is not valid JSON, at character {first['loc'][-1]}.")
        # FastAPI's own answer repeats the submitted values.
        problems = []
        for mistake in error.errors()[:MOST_PROBLEMS]:
            field = [part for part in mistake["loc"] if isinstance(part, str)][-1]
            row = mistake["loc"][2] if mistake["loc"][1:2] == ("patients",) and mistake["loc"][2:] else None
            problems.append(FieldProblem(field=field[:64], problem=mistake["msg"], row=row))
        return await bad_input(request, BadInputError(problems))
