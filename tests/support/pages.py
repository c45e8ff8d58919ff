"""The workbench's pages, run in this process without a browser."""

import html
import math
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qsl

import streamlit as st
from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest

import streamlit_app
from streamlit_app import session
from testyard.access.sessions import start_session
from testyard.access.sign_in import sign_in_token
from testyard_base.errors import NotSignedIn

APP = Path(streamlit_app.__file__).with_name("app.py")


@contextmanager
def signed_in(yard, token=None):
    """As a browser that signed in with the token, by default the installation's own."""
    session.yard.cache_clear()
    with patch.object(session, "open_yard", lambda: yard):
        try:
            cookies = {session.cookie_name(): start_session(yard, token or sign_in_token(yard.settings))}
        except NotSignedIn:
            cookies = {session.cookie_name(): token}
        # Each AppTest would search all installed packages for components, ten times the cost of a page.
        no_search = patch.object(BidiComponentManager, "discover_and_register_components")
        with patch.object(type(st.context), "cookies", cookies), no_search:
            yield
    session.yard.cache_clear()


def visit(address):
    """Draws a page such as `batches?batch=2`."""
    page, _, query = address.partition("?")
    app = AppTest.from_file(str(APP), default_timeout=300)
    app.switch_page(f"views/{page or 'inbox'}.py")
    app.query_params.update(parse_qsl(query))
    return drawn(app)


def drawn(app):
    app = app.run()
    assert not app.exception, "\n".join([app.exception[0].message, *app.exception[0].stack_trace])
    return app


def markup(app):
    return "\n".join(each.proto.body for each in app.main.get("html") if "<script>" not in each.proto.body)


def text(app):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup(app))).split())


def press(app, label, nth=0):
    return drawn([button for button in app.button if button.label == label][nth].click())


def pick(app, label, option):
    """From a button's menu, or a row of views."""
    [menu] = [each for each in (*app.menu_button, *app.button_group) if each.label == label]
    return drawn(menu.set_value(option))


def offered(app):
    return [button.label for button in app.button]


def fill(app, **by_label):
    """Fills in the first field whose label begins with each word."""
    for word, value in by_label.items():
        fields = (*app.text_input, *app.text_area, *app.selectbox, *app.multiselect, *app.number_input)
        next(field for field in fields if field.label.startswith(word)).set_value(value)
    return app


def behind(app):
    """Whether the open page would find, when it next looks, that it is out of date."""
    return app.session_state["reads"].look_again(math.inf)
