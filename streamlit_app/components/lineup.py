"""Who broke it: a cluster's culprit or else its suspects, and what changed besides the code."""

from markupsafe import Markup

from streamlit_app.components.code_change import diff_excerpts
from streamlit_app.components.markup import h, link, show
from streamlit_app.components.parts import aside, badge, commit, muted
from streamlit_app.components.words import count
from testyard.triage.lineups import Lead, Lineup, SuspectCommit

_IN_VIEW = 3


def lead_of(lead: Lead | None) -> Markup | None:
    if not lead:
        return None
    return h("div.clip", h("b", lead.text) if lead.proven else lead.text, title=lead.text)


def show_lineup(lineup: Lineup | None, repository: str | None) -> None:
    if lineup and (lineup.culprit or lineup.summary or lineup.differences):
        show(
            h(
                "div.panel.lineup",
                _culprit(lineup, repository) or _suspects(lineup, repository),
                _differences(lineup),
            )
        )


def _culprit(lineup: Lineup, repository: str | None) -> list[object]:
    if not (culprit := lineup.culprit):
        return []
    named = h("b", commit(culprit.commit, repository), f" {culprit.subject}")
    within = next((each for each in lineup.suspects if each.landed_in == culprit.commit), None)
    merged = within and within.commit != culprit.commit
    return [
        h("div.row", badge("culprit", "red"), named, muted(f"by {culprit.author}")),
        aside(("Proven by a ", link("bisection", culprit.bisection_id, "bisection"), f". {culprit.reason}")),
        within and (_suspect(within, repository, opened=True) if merged else _hunk(within, opened=True)),
    ]


def _suspects(lineup: Lineup, repository: str | None) -> list[object]:
    if not lineup.summary:
        return []
    between = lineup.suspects and (
        "Between ",
        commit(lineup.good, repository),
        " and ",
        commit(lineup.bad, repository),
        ". None is proven.",
    )
    listed = [
        _suspect(each, repository, opened=lineup.stands_out and not at)
        for at, each in enumerate(lineup.suspects)
    ]
    shown = 1 if lineup.stands_out else _IN_VIEW
    rest = listed[shown:]
    return [
        h("div.row", lineup.drifted and badge("dependency", "amber"), h("b", lineup.summary), muted(between)),
        listed[:shown],
        rest and h("details", h("summary", count(len(rest), "less likely suspect")), rest),
    ]


def _suspect(suspect: SuspectCommit, repository: str | None, *, opened: bool) -> Markup:
    about = aside(
        f"by {suspect.author}",
        f"{min(max(suspect.probability, 0.01), 0.99):.0%} likely",
        suspect.landed_in != suspect.commit and ("merged in ", commit(suspect.landed_in, repository)),
        suspect.dropped and "no longer on the branch",
    )
    named = h("span", commit(suspect.commit, repository), f" {suspect.subject}")
    return h("div", h("div.row", badge("suspect", "amber"), named, about), _hunk(suspect, opened=opened))


def _hunk(suspect: SuspectCommit, *, opened: bool) -> Markup:
    if not suspect.hunk:
        return h("div.muted", suspect.why)
    lines = diff_excerpts(f"{suspect.path}\n{suspect.hunk}")
    return h("details", h("summary", suspect.why), lines, **({"open": ""} if opened else {}))


def _differences(lineup: Lineup) -> Markup | None:
    if not (lineup.differences and lineup.good_batch_id):
        return None
    since = ("Besides the code, ", count(len(lineup.differences), "difference"), " from the last good run")
    rows = (
        h("tr", (h("td", cell or muted("none")) for cell in (each.name, each.before, each.after)))
        for each in lineup.differences
    )
    names = ("What", link("batch", lineup.good_batch_id), link("batch", lineup.batch_id))
    table = h("table", h("thead", h("tr", (h("th", name) for name in names))), h("tbody", rows))
    return h("details", h("summary", since), h("div.scrolls", table))
