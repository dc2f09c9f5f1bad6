"""Giving access to a workspace's clinics, and the links that go with it."""

from collections.abc import Collection
from pathlib import Path

from ivfml.errors import UsageError
from ivfml.operations.accounts.account import Account
from ivfml.operations.accounts.provider_settings import ProviderSettings
from ivfml.operations.accounts.store import Accounts
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.roles import AccountKind, Role
from ivfml.operations.server_settings import ServerSettings, safe_address

LINK_PATH = "/sign-in/link"


def chosen_clinics(
    workspace: OpenWorkspace, role: Role | None, clinics: Collection[str], every: bool
) -> Collection[str] | None:
    """Some of the workspace's clinics, or None for every one, which an administrator has without asking."""
    every = every or (role is Role.ADMINISTRATOR and not clinics)
    if bool(clinics) == every:
        raise UsageError("Give either --clinic, once or more, or --all-clinics.")
    for clinic in clinics:
        workspace.require(clinic)
    return None if every else clinics


def grant(
    workspace: OpenWorkspace, name: str, kind: AccountKind, role: Role, clinics: Collection[str], *, every: bool
) -> str:
    """Add an account for some of the workspace's clinics, or for every one. Returns what `Accounts.add` does."""
    return Accounts(workspace.record.engine).add(name, kind, role, chosen_clinics(workspace, role, clinics, every))


def change(
    workspace: OpenWorkspace, name: str, role: Role | None, clinics: Collection[str], *, every: bool, force: bool
) -> Account:
    """Change a user's role, her clinics or both. What is not given stays."""
    if not (role or clinics or every):
        raise UsageError("Say what to change: --role, --clinic or --all-clinics.")
    accounts = Accounts(workspace.record.engine)
    user = accounts.named(name, AccountKind.USER)
    keeps = not (clinics or every or role is Role.ADMINISTRATOR)
    chosen = user.clinics if keeps else chosen_clinics(workspace, role, clinics, every)
    return accounts.change(user.name, role or user.role, chosen, force=force)


def use_provider(workspace: OpenWorkspace, file: Path | None, url: str | None) -> None:
    """Let people sign in through the provider that a file describes, or with None stop that."""
    from ivfml.data.read.source import decode, read_sources

    settings = None if file is None else ProviderSettings.parse(decode(*read_sources([file])), file.name)
    for group in settings.groups.values() if settings else ():
        for clinic in group.clinics:
            workspace.require(clinic)
    if url:
        ServerSettings(workspace.record).remember(safe_address(url))
    Accounts(workspace.record.engine).provider.configure(settings)


def site_address(workspace: OpenWorkspace, url: str | None) -> str:
    """Where a sign-in link leads: to `url`, or else to where the workspace is served."""
    return safe_address(url) if url else ServerSettings(workspace.record).address


def sign_in_link(address: str, key: str) -> str:
    """An HTTPS address may be a proxy's, which logs queries. A browser sends nothing that follows a `#`."""
    return f"{address}{LINK_PATH}#{key}" if address.startswith("https:") else f"{address}/sign-in?key={key}"
