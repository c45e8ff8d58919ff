"""The workbench: its pages, and the sign-in that guards them all."""

from pathlib import Path

import streamlit as st

from streamlit_app import session
from streamlit_app.components import actions, address_bar, following
from streamlit_app.components.markup import h, show
from streamlit_app.components.parts import muted, refusals_shown
from streamlit_app.components.words import sentence
from testyard_base.errors import NotSignedIn

ASSETS = Path(__file__).parent / "assets"

PAGES = {
    "Triage": [
        st.Page("views/inbox.py", title="Inbox", icon=":material/inbox:", default=True),
        st.Page("views/cluster.py", title="Cluster", visibility="hidden"),
        st.Page("views/branches.py", title="Branches", icon=":material/account_tree:"),
        st.Page("views/compare.py", title="Compare", icon=":material/compare_arrows:"),
        st.Page("views/known_issues.py", title="Known issues", icon=":material/bookmark:"),
        st.Page("views/tests.py", title="Tests", icon=":material/checklist:"),
    ],
    "Run": [
        st.Page("views/batches.py", title="Batches", icon=":material/stacks:"),
        st.Page("views/machines.py", title="Machines", icon=":material/dns:"),
        st.Page("views/merge_requests.py", title="Merge requests", icon=":material/merge:"),
        st.Page("views/tasks.py", title="Agent tasks", icon=":material/smart_toy:"),
    ],
    "Review": [
        st.Page("views/insights.py", title="Insights", icon=":material/monitoring:"),
        st.Page("views/evaluation.py", title="Evaluation", icon=":material/science:"),
        st.Page("views/notifications.py", title="Notifications", icon=":material/notifications:"),
        st.Page("views/audit.py", title="Audit trail", icon=":material/history:"),
    ],
}


def main() -> None:
    st.set_page_config(page_icon=str(ASSETS / "icon.svg"), layout="wide", initial_sidebar_state=220)
    st.html(ASSETS / "style.css")
    try:
        person = session.actor()
    except NotSignedIn as refusal:
        st.navigation(PAGES, position="hidden")
        _run_script(signed_in=False)
        _ask_to_sign_in(str(refusal))
        return
    page = st.navigation(PAGES, expanded=True)
    st.set_page_config(page_title=f"{page.title} · Testyard")
    st.logo(str(ASSETS / "logo.svg"), icon_image=str(ASSETS / "icon.svg"))
    _run_script(signed_in=True)
    with st.sidebar:
        show(muted("Signed in as ", h("b", person.name)))
        st.button("Sign out", on_click=session.sign_out, type="tertiary", icon=":material/logout:")
    address_bar.note_page(page.url_path)
    actions.show_notice(again=following.redrawn())
    with following.followed(), refusals_shown():
        page.run()


def _run_script(signed_in: bool) -> None:
    sources = "".join((ASSETS / name).read_text() for name in ("browser.js", "following.js", "returning.js"))
    script = f"{sources}testyard({str(signed_in).lower()});"
    st.html(f'<i class="unseen"></i><script>{script}</script>', unsafe_allow_javascript=True)


def _ask_to_sign_in(reason: str) -> None:
    st.set_page_config(page_title="Sign in · Testyard")
    provider = session.yard().settings.access.oidc
    printed = (
        "Open the workbench link that ",
        h("span.mono", "testyard up"),
        " printed, or get it again from ",
        h("span.mono", "testyard sign-in"),
        ". It signs this browser in.",
    )
    advice = "Use your organisation's account." if provider else printed
    show(h("div.sign-in", h("h1", "Sign in to Testyard"), h("p.toned.red", sentence(reason)), h("p", advice)))
    if provider:
        with st.container(horizontal_alignment="center"):
            st.button("Sign in", on_click=st.login, type="primary", width=200)


main()
