"""`ivfml users` and `ivfml tokens`: who may use the pages and the API."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.console import AsJson, err, out, print_json, say, table, warn
from ivfml.errors import UsageError
from ivfml.operations.roles import AccountKind, Role

if TYPE_CHECKING:
    from ivfml.operations.accounts import Account, Accounts
    from ivfml.operations.opening import OpenWorkspace

AsRole = Annotated[Role, typer.Option(help="A reviewer also decides on models. An administrator also manages people.")]
Clinics = Annotated[list[str] | None, typer.Option("--clinic", help="A clinic that it may see. Repeat for several.")]
Every = Annotated[bool, typer.Option("--all-clinics", help="Every clinic, those added later too.")]
Address = Annotated[str | None, typer.Option(help="The link's address. Where `ivfml serve` last served if left out.")]
Force = Annotated[bool, typer.Option("--force", help="Even if no administrator is left.")]

users = typer.Typer(help="People who may sign in to `ivfml serve`.", no_args_is_help=True)
tokens = typer.Typer(help="Tokens for software that calls the API.", no_args_is_help=True)


@users.command("add")
def add_user(
    name: str, role: AsRole = Role.VIEWER, clinic: Clinics = None, every: Every = False, url: Address = None
) -> None:
    """Add a user, and print a sign-in link to pass on."""
    _print_link(_address(url), _add(name, AccountKind.USER, role, clinic, every))


@users.command("invite")
def invite(
    file: Annotated[Path, typer.Argument(help="Excel or CSV, with the columns Name, Clinics, Role and Email.")],
    role: AsRole = Role.VIEWER,
    clinic: Clinics = None,
    every: Every = False,
    output: Annotated[Path | None, typer.Option(help="Save the links in this new CSV file, for a mail merge.")] = None,
    url: Address = None,
    as_json: AsJson = False,
) -> None:
    """Invite everyone in a file, and print each one's link. Options fill blank cells. No password is erased."""
    from dataclasses import asdict

    from ivfml.operations.accounts.invitations import as_csv, invite_file

    if output and (output.exists() or not output.parent.is_dir()):
        raise UsageError(f"--output must be a new file in a folder that exists, which {output} is not.")
    invited = invite_file(_workspace(), file, role, clinic or (), every=every, address=_address(url))
    if output:
        output.touch(0o600)
        output.write_bytes(as_csv(invited))
    if as_json:
        print_json({"invitations": list(map(asdict, invited))})
        return
    for each in invited:
        say(f"{each.name}: {each.outcome.replace('_', ' ')}" + (f"  {each.link}" if each.link and not output else ""))
        if each.differs:
            warn(f"{each.name} keeps another role or other clinics than the file's. See: ivfml users change")
    if any(each.link for each in invited):
        _say_how_long("Each link" + (f" in {output}" if output else ""))


@users.command("resend")
def resend(name: str, url: Address = None) -> None:
    """Print one more sign-in link. The user's password, sessions and earlier links still work."""
    _print_link(_address(url), _accounts().invite_again(name))


@users.command("link")
def link(name: str, url: Address = None) -> None:
    """Reset access, and print a new sign-in link. The user's password, sessions and earlier links stop working."""
    had_password = _accounts().named(name, AccountKind.USER).has_password
    _print_link(_address(url), _accounts().reset(name))
    if had_password:
        warn("The password is erased. For a link that erases nothing, use: ivfml users resend")


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the users, and who has joined."""
    from ivfml.operations.accounts.roster import roster

    rows = [
        _facts(each.account)
        | {"status": each.status, "signs_in_by": each.signs_in_by, "last_sign_in": each.last_sign_in}
        for each in roster(_accounts())
    ]
    _list(AccountKind.USER, rows, as_json)


@users.command("change")
def change_user(
    name: str,
    role: Annotated[Role | None, typer.Option(help="The new role.")] = None,
    clinic: Clinics = None,
    every: Every = False,
    force: Force = False,
) -> None:
    """Change a user's role, or replace her clinics. Her password and sessions stay."""
    from ivfml.operations.accounts.granting import change

    with _offering_force():
        user = change(_workspace(), name, role, clinic or (), every=every, force=force)
    say(f"{user.name} now has the role {user.role}, for {', '.join(user.clinics or ['all clinics'])}.")


@users.command("remove")
def remove_user(name: str, force: Force = False) -> None:
    """Remove a user, who is signed out at once."""
    with _offering_force():
        user = _accounts().remove(name, AccountKind.USER, force=force)
    out.print(f"Removed {user.name}.")
    if user.from_provider:
        warn("This person can sign in again while in a mapped group at the provider.")


@users.command("provider")
def provider(
    file: Annotated[Path | None, typer.Argument(help="A YAML file with the provider and its groups.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Stop using the provider, and remove its users.")] = False,
    url: Annotated[str | None, typer.Option(help="The site's address, if `ivfml serve` has not yet served it.")] = None,
) -> None:
    """Let people sign in by OpenID Connect, on every server at once. Without a file, print the settings in use."""
    import yaml

    from ivfml.operations.accounts.granting import use_provider
    from ivfml.operations.accounts.provider_settings import RETURN_PATH, SECRET

    if file and off:
        raise UsageError("Give either a file or --off.")
    if file or off:
        use_provider(_workspace(), file, url)
    if settings := _accounts().provider.settings():
        say(yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True).rstrip())
        err.print(f"Register this redirect address at the provider: {_address(None)}{RETURN_PATH}", soft_wrap=True)
        err.print(f"Each server reads the client's secret from {SECRET}.")
    else:
        say("No provider is in use. People sign in with local accounts.")


@tokens.command("add")
def add_token(name: str, role: AsRole = Role.VIEWER, clinic: Clinics = None, every: Every = False) -> None:
    """Make a token, and print it."""
    out.print(_add(name, AccountKind.TOKEN, role, clinic, every), soft_wrap=True)
    err.print("Keep it now: only its hash is stored.", style="dim")


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' names."""
    _list(AccountKind.TOKEN, list(map(_facts, _accounts().all(AccountKind.TOKEN))), as_json)


@tokens.command("revoke")
def revoke_token(name: str) -> None:
    """Revoke a token, at once."""
    _accounts().remove(name, AccountKind.TOKEN)
    out.print(f"Revoked {name}.")


def _workspace() -> "OpenWorkspace":
    from ivfml.operations.opening import OpenWorkspace

    # Ending someone's access must not wait for MLflow.
    return OpenWorkspace.open(catch_up=False)


def _accounts() -> "Accounts":
    from ivfml.operations.accounts import Accounts

    return Accounts(_workspace().record.engine)


def _add(name: str, kind: AccountKind, role: Role, clinics: list[str] | None, every: bool) -> str:
    from ivfml.operations.accounts.granting import grant

    return grant(_workspace(), name, kind, role, clinics or (), every=every)


def _address(url: str | None) -> str:
    from ivfml.operations.accounts.granting import site_address

    return site_address(_workspace(), url)


@contextmanager
def _offering_force() -> Iterator[None]:
    from ivfml.operations.accounts.store import LastAdministratorError

    try:
        yield
    except LastAdministratorError as error:
        raise UsageError(f"{error} To manage people by command alone, add --force.") from None


def _print_link(address: str, key: str) -> None:
    from ivfml.operations.accounts.granting import sign_in_link

    out.print(sign_in_link(address, key), soft_wrap=True)
    _say_how_long("The link")


def _say_how_long(link: str) -> None:
    from ivfml.operations.accounts.keys import HOUR, LIFETIME, Purpose

    err.print(f"{link} works once, within {LIFETIME[Purpose.LINK] // HOUR} hours.", style="dim")


def _facts(account: "Account") -> dict[str, object]:
    return {"name": account.name, "role": account.role, "clinics": account.clinics}


def _list(kind: AccountKind, rows: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        print_json({f"{kind}s": rows})
    elif rows:
        listing = table(*(key.replace("_", " ").capitalize() for key in rows[0]))
        for row in rows:
            listing.add_row(*(_cell(key, value) for key, value in row.items()))
        out.print(listing)
    else:
        out.print(f"No {kind}s yet. Add one with: ivfml {kind}s add NAME --clinic CLINIC")


def _cell(key: str, value: object) -> str:
    if key == "clinics":
        return ", ".join(value) if isinstance(value, tuple) else "all"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}"
    return str(value).replace("_", " ") if key == "status" else str(value or "")
