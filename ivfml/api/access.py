"""`Workspace`'s methods for the web application, its users and its API tokens."""

from typing import TYPE_CHECKING

import pandas as pd

from ivfml.api.arguments import Location, Names, Table, as_file, as_names, as_path
from ivfml.api.opened import Opened
from ivfml.operations.accounts import Accounts
from ivfml.operations.accounts.granting import change, grant, sign_in_link, site_address, use_provider
from ivfml.operations.accounts.invitations import invite_file
from ivfml.operations.accounts.roster import roster
from ivfml.operations.roles import AccountKind, Role

if TYPE_CHECKING:
    from fastapi import FastAPI


class Access(Opened):
    def app(self, *, https: bool = False) -> "FastAPI":
        """Return the pages and HTTP API as an ASGI application. Set `https` where users reach it over HTTPS."""
        from ivfml.web.app import create_app

        return create_app(self._workspace, https=https)

    def accounts(self) -> pd.DataFrame:
        """List the users and tokens. `clinics` is None for an account that sees every clinic.

        A user's `status` is `joined`, `invited` or `invitation_expired`.
        """
        columns = ["name", "kind", "role", "clinics"]
        found = [account for kind in AccountKind for account in self._accounts.all(kind)]
        status = {person.account.name: person.status for person in roster(self._accounts)}
        rows = [[*(getattr(account, name) for name in columns), status.get(account.name)] for account in found]
        return pd.DataFrame(rows, columns=[*columns, "status"])

    def add_user(
        self,
        name: str,
        clinics: Names = None,
        *,
        all_clinics: bool = False,
        role: str = "viewer",
        url: str | None = None,
    ) -> str:
        """Add a user, and return a one-time sign-in link.

        `role` is `viewer`, `reviewer` or `administrator`. The user sees `clinics`, or with `all_clinics` every clinic,
        present and future. The link points to `url`, or by default to the address at which `ivfml serve` last ran.
        """
        address = site_address(self._workspace, url)
        key = grant(self._workspace, name, AccountKind.USER, Role.named(role), as_names(clinics), every=all_clinics)
        return sign_in_link(address, key)

    def invite_users(
        self,
        people: Table,
        clinics: Names = None,
        *,
        all_clinics: bool = False,
        role: str = "viewer",
        url: str | None = None,
    ) -> pd.DataFrame:
        """Invite everyone in a file or table, and return each one's link. The other arguments fill blank cells."""
        address, file = site_address(self._workspace, url), as_file(people)
        return pd.DataFrame(
            invite_file(self._workspace, file, Role.named(role), as_names(clinics), every=all_clinics, address=address)
        )

    def resend_invitation(self, name: str, *, url: str | None = None) -> str:
        """Return one more sign-in link for a user, whose password, sessions and earlier links still work."""
        return sign_in_link(site_address(self._workspace, url), self._accounts.invite_again(name))

    def change_user(
        self,
        name: str,
        clinics: Names = None,
        *,
        all_clinics: bool = False,
        role: str | None = None,
        force: bool = False,
    ) -> None:
        """Change a user's role, or replace her clinics. With `force`, even if no administrator is left."""
        new_role = Role.named(role) if role else None
        change(self._workspace, name, new_role, as_names(clinics), every=all_clinics, force=force)

    def use_provider(self, file: Location | None, *, url: str | None = None) -> None:
        """Let people sign in through the OpenID Connect provider in a YAML file. None stops that."""
        use_provider(self._workspace, None if file is None else as_path(file), url)

    def sign_in_link(self, name: str, *, url: str | None = None) -> str:
        """Return a new sign-in link for a user, whose password, sessions and earlier links stop working."""
        return sign_in_link(site_address(self._workspace, url), self._accounts.reset(name))

    def remove_user(self, name: str, *, force: bool = False) -> None:
        """Remove a user, who is signed out at once. With `force`, even if no administrator is left."""
        self._accounts.remove(name, AccountKind.USER, force=force)

    def add_token(self, name: str, clinics: Names = None, *, all_clinics: bool = False, role: str = "viewer") -> str:
        """Make a token for the HTTP API, and return it. Only its hash is stored."""
        return grant(self._workspace, name, AccountKind.TOKEN, Role.named(role), as_names(clinics), every=all_clinics)

    def revoke_token(self, name: str) -> None:
        """Revoke a token, at once."""
        self._accounts.remove(name, AccountKind.TOKEN)

    @property
    def _accounts(self) -> Accounts:
        return Accounts(self._workspace.record.engine)
