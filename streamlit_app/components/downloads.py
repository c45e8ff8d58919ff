"""Downloads that are checked on every request. Streamlit's own are served to whoever has their address."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from weakref import WeakValueDictionary

import streamlit as st
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from streamlit_app import session
from streamlit_app.components.markup import h, show
from testyard.core.actor import Actor
from testyard_base.errors import Forbidden, NotFound, NotSignedIn

Contents = Callable[[Actor], bytes | Path]


@dataclass
class _Offer:
    ticket: str
    browser: str
    identity: Callable[[], Actor]
    file_name: str
    contents: Contents


# An offer lasts as long as the tab that shows it, whose state holds it.
_offers: WeakValueDictionary[str, _Offer] = WeakValueDictionary()


def button(label: str, file_name: str, contents: Contents, key: str) -> None:
    """`contents` is called for each request, with the browser's rights at that time."""
    mine: dict[str, _Offer] = st.session_state.setdefault("downloads", {})
    ticket = mine[key].ticket if key in mine else secrets.token_urlsafe(16)
    browser = session.fingerprint(st.context.cookies)
    mine[key] = _offers[ticket] = _Offer(ticket, browser, session.identity(), file_name, contents)
    with st.container(key=key, width="content"):
        show(h("a.download", label, href=f"./download/{ticket}", download=file_name, role="button"))


def _serve(request: Request) -> Response:
    offer = _offers.get(request.path_params["ticket"])
    try:
        if offer is None:
            raise NotFound("this address has lapsed; download the file from its page")
        if offer.browser != session.fingerprint(request.cookies):
            raise NotSignedIn("this address is only for the browser that was given it")
        contents = offer.contents(offer.identity())
    except Forbidden as refusal:
        return PlainTextResponse(str(refusal), 403)
    except NotFound as refusal:
        return PlainTextResponse(str(refusal), 404)
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(offer.file_name, safe='')}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    if isinstance(contents, Path):
        return FileResponse(contents, headers=headers)
    return Response(contents, headers=headers)


ROUTE = Route("/download/{ticket}", _serve)
