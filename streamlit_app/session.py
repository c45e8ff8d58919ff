"""Who is looking, and the one way in which pages reach Testyard: by calling a use case as them."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from hashlib import sha256
from typing import Concatenate

import streamlit as st

from streamlit_app import reads
from testyard.access.sessions import actor_from_session, end_session
from testyard.access.sign_in import actor_from_claims
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.installation import open_yard
from testyard_base.errors import BadInput, NotSignedIn


@cache
def yard() -> Yard:
    return open_yard()


def cookie_name() -> str:
    """Browsers share cookies between a host's ports, so two installations need two names."""
    return f"testyard-{sha256(bytes(yard().settings.home)).hexdigest()[:12]}"


def identity() -> Callable[[], Actor]:
    """Checks this browser's credentials when called, also outside a page's run, as a download is."""
    if yard().settings.access.oidc:
        if st.user.get("is_logged_in"):
            return partial(actor_from_claims, yard(), st.user.to_dict())
    elif secret := st.context.cookies.get(cookie_name()):
        return partial(actor_from_session, yard(), secret)
    raise NotSignedIn("")


def fingerprint(cookies: Mapping[str, str]) -> str:
    """The same for every request of one signed-in browser. Streamlit may split its cookie into several."""
    name = "_streamlit_user" if yard().settings.access.oidc else cookie_name()
    own = sorted(item for item in cookies.items() if item[0].startswith(name))
    return sha256(ascii(own).encode()).hexdigest()


def sign_out() -> None:
    if yard().settings.access.oidc:
        st.logout()
    else:
        end_session(yard(), st.context.cookies[cookie_name()])


def actor() -> Actor:
    """Checked at every use, so that a revoked token or an ended session stops an open page too."""
    return identity()()


def call[**Arguments, Result](
    use_case: Callable[Concatenate[Yard, Actor, Arguments], Result],
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """A page follows whatever it reads in this way."""
    return reads.noted(lambda: call_once(use_case, *args, **kwargs))


def call_once[**Arguments, Result](
    use_case: Callable[Concatenate[Yard, Actor, Arguments], Result],
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """For what never changes, such as an archived log, or changes with the clock, such as a timeline."""
    return use_case(yard(), actor(), *args, **kwargs)


def may(project: str, role: Role = Role.DEVELOPER) -> bool:
    """Only decides which buttons to offer. The use case has the last word."""
    return actor().can(role, project)


def linked(name: str) -> int | None:
    """The number that the address gives under this name."""
    if not (written := st.query_params.get(name, "").strip()):
        return None
    if not (written.isascii() and written.isdigit() and len(written) < 16):
        raise BadInput(f"this link is broken: {name} should be a number, not {written:.40}")
    return int(written)
