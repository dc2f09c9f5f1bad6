"""`ivfml serve`."""

from pathlib import Path
from typing import Annotated

import typer

from ivfml.cli.console import err, out, warn
from ivfml.errors import UsageError
from ivfml.operations.roles import HOST, LOOPBACK, PORT

EVERY_INTERFACE = ("0.0.0.0", "::", "")


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = PORT,
    host: Annotated[str, typer.Option(help="The address to listen on. The default is this machine only.")] = HOST,
    certificate: Annotated[
        Path | None, typer.Option(exists=True, help="Serve HTTPS with this PEM certificate.")
    ] = None,
    key: Annotated[Path | None, typer.Option(exists=True, help="The certificate's private key.")] = None,
    url: Annotated[str, typer.Option(help="The address that users open, when a proxy stands in front.")] = "",
    in_container: Annotated[
        bool, typer.Option("--in-container", help="The port is published only on the container's host, at --url.")
    ] = False,
) -> None:
    """Serve the consultation, the review and oversight pages, and the HTTP API."""
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.server_settings import safe_address

    workspace = OpenWorkspace.open(catch_up=False)
    url = url and safe_address(url)
    https = url.startswith("https:") if url else certificate is not None
    if key and not certificate:
        raise UsageError("--key needs --certificate.")
    if host not in LOOPBACK and not (https or (in_container and url)):
        raise UsageError(
            "Beyond this machine, passwords and patients' values need HTTPS. Give --certificate and --key, "
            "or the https:// --url of the proxy that provides it."
        )

    import os
    import socket

    from ivfml.operations.accounts.granting import sign_in_link
    from ivfml.operations.accounts.provider_settings import SECRET
    from ivfml.services.ports import listen
    from ivfml.web import app

    application = app.create_app(workspace, https=https)
    server = app.server(application, certificate, key)
    with listen(port, host) as listener:
        name = socket.gethostname() if host in EVERY_INTERFACE else f"[{host}]" if ":" in host else host
        address = url or f"{'https' if certificate else 'http'}://{name}:{listener.getsockname()[1]}"
        site = application.state.site
        site.settings.remember(address)
        out.print(f"Serving {workspace.root} at {address}", soft_wrap=True)
        with workspace.record.lock("create"):
            first = site.accounts.first_link()
        if first:
            out.print(f"Sign in, once, with {sign_in_link(address, first)}", soft_wrap=True)
        else:
            err.print("For a new sign-in link, run: ivfml users link NAME", style="dim")
        if site.accounts.provider.settings() and not os.environ.get(SECRET):
            warn(f"{SECRET} is not set, so only local accounts can sign in at this server.")
        server.run([listener])
