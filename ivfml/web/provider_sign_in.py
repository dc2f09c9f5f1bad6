"""Signing in through an organisation's provider. What must outlast the trip there is in the cookie, for any server."""

import secrets

from fastapi import APIRouter, Request, Response

from ivfml.errors import UsageError
from ivfml.operations.accounts.provider_settings import RETURN_PATH
from ivfml.web.addresses import SIGN_IN, own_address
from ivfml.web.guard import Posted
from ivfml.web.interruptions import begin_session, sign_in_page
from ivfml.web.site import redirect, render, site

# A cookie holds 4 KB.
MOST_TRIPS, LONGEST_ADDRESS = 3, 300

router = APIRouter()


@router.post(f"{SIGN_IN}/provider")
def leave(request: Request, form: Posted) -> Response:
    if (settings := site(request).accounts.provider.settings()) is None:
        return redirect(SIGN_IN)
    from ivfml.web import openid

    then, return_to = own_address(form.get("then")), site(request).settings.address + RETURN_PATH
    try:
        # After a sign-out the provider may still know the last person at this computer.
        url, trip = openid.begin(settings, return_to, afresh="signed_out" in request.session)
    except openid.ProviderError as error:
        return sign_in_page(request, 503, then, problem=str(error))
    trip["then"] = then if len(then) <= LONGEST_ADDRESS else "/"
    request.session["trips"] = [*request.session.get("trips", []), trip][-MOST_TRIPS:]
    # Browsers hold a form's redirects to the `form-action` policy, so a page leads on instead.
    page = render(request, "to_provider.html", url=url, provider=settings.title)
    page.headers["Refresh"] = f"0; url={url}"
    return page


@router.get(RETURN_PATH)
def come_back(request: Request, state: str = "", code: str = "", error: str = "") -> Response:
    accounts, trips = site(request).accounts, request.session.get("trips", [])
    trip = next((each for each in trips if secrets.compare_digest(each["state"].encode(), state.encode())), None)
    if trip is None or (settings := accounts.provider.settings()) is None:
        return sign_in_page(request, 401, problem="That sign-in is over, or began in another browser. Start again.")
    from ivfml.web import openid

    request.session["trips"] = [each for each in trips if each is not trip]
    if error or not code:
        openid.log.warning("The provider did not sign someone in: %r", error[:60])
        return sign_in_page(request, 401, trip["then"], problem="The sign-in was cancelled or refused.")
    try:
        name = accounts.provider.admit(openid.finish(settings, trip, code))
    except openid.ProviderError as failed:
        return sign_in_page(request, 503, trip["then"], problem=str(failed))
    except UsageError as refused:
        # She gets nothing, not even the session of whoever used this browser before, and may try another account.
        accounts.keys.end_session(request.session.pop("key", ""))
        request.scope["user"], request.session["signed_out"] = None, True
        return sign_in_page(request, 403, trip["then"], problem=str(refused))
    return begin_session(request, name, trip["then"], settings.session_minutes * 60)
