"""The web server around the pages: signing in and downloads, which need no page to run."""

from typing import Any
from urllib.parse import urlsplit

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streamlit_app import session
from streamlit_app.components import downloads
from testyard.access.oidc import scopes
from testyard.access.sessions import SESSION_SECONDS, start_session
from testyard.core.secrets import generated, reveal
from testyard.core.settings import Settings
from testyard_base.errors import NotSignedIn


def token_to_session(pages: ASGIApp) -> ASGIApp:
    """Trades a link's token for a session, whose cookie serves every tab and Airflow's frame too."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        answer = pages
        if scope["type"] == "http" and "token" in (request := Request(scope)).query_params:
            answer = await run_in_threadpool(_without_token, request)
        await answer(scope, receive, send)

    return serve


def _without_token(request: Request) -> Response:
    yard, token = session.yard(), request.query_params["token"]
    rest = request.url.remove_query_params("token").query
    page = request.url.path.rpartition("/")[2]
    response = RedirectResponse(f"./{page}?{rest}" if rest else f"./{page}", 303)
    try:
        secret = start_session(yard, token, request.cookies.get(session.cookie_name(), ""))
    except NotSignedIn:
        return response  # a wrong link signs nobody out
    secure = urlsplit(yard.settings.workbench_url).scheme == "https"
    response.set_cookie(
        session.cookie_name(), secret, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure
    )
    return response


def _provider(settings: Settings) -> dict[str, Any]:
    """The settings that `st.login` reads."""
    if not (oidc := settings.access.oidc):
        return {}
    return {
        "redirect_uri": f"{settings.workbench_url.rstrip('/')}/oauth2callback",
        "cookie_secret": generated(settings.home, "workbench-cookies"),
        "client_id": oidc.client_id,
        "client_secret": reveal(settings, oidc.client_secret),
        "server_metadata_url": oidc.discovery_url,
        # Streamlit's own prompt is `select_account`, which a provider may refuse.
        "client_kwargs": {"scope": " ".join(scopes(oidc)), "prompt": ""},
    }


provider = _provider(session.yard().settings)
app = st.App(
    "app.py",
    secrets={"auth": {**provider}} if provider else None,
    routes=[downloads.ROUTE],
    middleware=[] if provider else [Middleware(token_to_session)],
)
