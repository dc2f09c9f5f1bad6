"""What every route shares: the workspace, its accounts, and the ways to answer."""

from dataclasses import dataclass, replace
from typing import Any, Self

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Template

from ivfml.families import catalogue
from ivfml.operations.accounts import Account, Accounts
from ivfml.operations.champions.status import Row, status
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.server_settings import ServerSettings
from ivfml.operations.visibility import Visible
from ivfml.registry.record import PromotionRecord
from ivfml.reports.page import environment
from ivfml.web.form_tokens import hidden_field
from ivfml.web.mlflow_updates import BackgroundSync

LARGEST_FORM = 64 * 2**10
PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class Site:
    workspace: OpenWorkspace
    mlflow: BackgroundSync
    accounts: Accounts
    settings: ServerSettings

    @classmethod
    def of(cls, workspace: OpenWorkspace) -> Self:
        """The workspace as a server uses it: no request waits long for the record or for MLflow."""
        settings = ServerSettings(workspace.record)
        record = PromotionRecord(
            workspace.services.record_url, workspace.state, PATIENCE_SECONDS, workspace.record.on_write
        )
        with workspace.record.lock("create"):
            accounts = Accounts(record.engine)
        mlflow = BackgroundSync(record, workspace.root, workspace.services.mlflow_uri)
        mlflow.catch_up(wait=False)
        return cls(replace(workspace, record=record, mlflow=mlflow), mlflow, accounts, settings)


def site(request: Request) -> Site:
    found: Site = request.app.state.site
    return found


def workspace(request: Request) -> OpenWorkspace:
    return site(request).workspace


def account(request: Request) -> Account:
    """The account that the guard authenticated for this request."""
    found: Account = request.scope["user"]
    return found


def visible(request: Request) -> Visible:
    """The clinics whose figures this request may be shown."""
    return account(request).visible


def clinics(request: Request) -> list[str]:
    return [clinic for clinic in workspace(request).clinics() if clinic in visible(request)]


def standings(request: Request, clinic: str | None = None) -> list[Row]:
    """The status of the models that this account may see, in the order of treatment."""
    rows = [row for row in visible(request).only(status(workspace(request))) if clinic in (None, row.clinic)]
    return sorted(rows, key=lambda row: (row.clinic, catalogue.order(row.family)))


class _Titles(dict[str, str]):
    """Of the installed families. The record may also hold models of a plug-in that is gone."""

    def __missing__(self, family: str) -> str:
        return catalogue.title(family)


def render(request: Request, template: str | Template, code: int = 200, /, **values: Any) -> HTMLResponse:
    page = environment("ivfml.web").get_template(template)
    shared = {
        "account": request.scope.get("user"),
        "path": request.scope["path"],
        "announcement": request.session.pop("announcement") if "announcement" in request.session else "",
        "csrf": hidden_field(request),
        "titles": _Titles((name, catalogue.title(name)) for name in catalogue.names()),
    }
    return HTMLResponse(page.render(shared | values), code)


def announce(request: Request, news: str) -> None:
    """Say this at the top of the browser's next page."""
    request.session["announcement"] = news


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)
