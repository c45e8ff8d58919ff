"""The inbox: the night at a glance, then its failures by cause."""

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, dropdown, one_of, paged, remember, search_box, tick
from streamlit_app.components.branches import branch_filter
from streamlit_app.components.cluster_actions import claim_button, confirm_button
from streamlit_app.components.clusters import VERDICTS, claim_of, known_issue_of, verdict_of
from streamlit_app.components.lineup import lead_of
from streamlit_app.components.markup import h, inside, joined, link, show
from streamlit_app.components.parts import (
    aside,
    badge,
    empty,
    figure,
    figures,
    heading,
    muted,
    rows,
    side_by_side,
)
from streamlit_app.components.words import clock, count, percent, spoken, when
from streamlit_app.session import actor, call, may
from testyard.machines.overview import list_pools
from testyard.triage.clusters import Cluster, Mark, Seen
from testyard.triage.inbox import Filter, ListedCluster, View, filter_values, list_clusters
from testyard.triage.night import Glance, night_at_a_glance
from testyard.triage.verdicts import give_verdicts

VIEWS = {
    View.NEEDS_PERSON: "Needs a person",
    View.HANDLED: "Handled",
    View.CLOSED: "Closed",
    View.OFF_BRANCH: "Off branch",
    View.ALL: "All",
}


def main() -> None:
    remember()
    project, branch = (st.query_params.get(name, "").strip() or None for name in ("project", "branch"))
    night = call(night_at_a_glance, project, branch=branch)
    if night.until is None:
        heading("Inbox", "A night's failures, grouped by cause")
    else:
        heading(
            "Inbox", f"{count(night.batches, 'batch', 'batches')} in the night up to {clock(night.until)}"
        )
        _glance(night)
    where = _filter()
    with paged("clusters", lambda cursor: call(list_clusters, where, cursor, 25), where) as clusters:
        if clusters:
            _clusters(clusters)
        elif where != Filter(View.NEEDS_PERSON):
            empty("No cluster matches", "Try another view, or fewer filters.")
        elif night.until is None:
            empty(
                "No results yet", inside("batches", "Run a suite"), ", and its failures will be grouped here."
            )
        else:
            empty("Nothing needs you", "Every failure has a verdict, a known issue or a quarantine.")


def _glance(night: Glance) -> None:
    pools = call(list_pools)
    preserved = sum(pool.preserved for pool in pools)
    quarantined = sum(pool.machines.get("quarantined", 0) for pool in pools)
    ran = night.counts.passed + night.counts.red
    marks = joined(
        f"{number} {mark}" for mark in ("new", "returned", "ongoing") if (number := getattr(night, mark))
    )
    figures(
        figure(
            "Need a person",
            night.needs_person,
            f"{night.handled} handled",
            "red" if night.needs_person else "green",
        ),
        figure("Open causes", night.needs_person + night.handled, marks),
        figure("Fixed causes", night.fixed, "in the night", "green" if night.fixed else ""),
        figure("Failed tests", f"{night.counts.red:,}", f"the night had {count(night.clusters, 'cause')}"),
        figure("Pass rate", percent(night.counts.passed, ran), f"of {count(ran, 'test')}"),
        figure(
            "Preserved machines",
            preserved,
            inside("machines", f"and {quarantined} quarantined" if quarantined else "See the machines"),
            "violet" if preserved else "",
        ),
    )


def _filter() -> Filter:
    with side_by_side():
        view = choice("view", VIEWS)
        text = search_box("Search titles, tests and errors", "text")
        branch = branch_filter()
        active = sum(
            name in st.query_params for name in ("project", "suite", "owner", "mark", "verdict", "mine")
        )
        with st.popover(
            f"Filters ({active})" if active else "Filters", icon=":material/filter_list:", key="filters"
        ):
            values = call(filter_values, view)
            project = dropdown("project", values.projects, "Any project")
            suite = dropdown("suite", values.suites, "Any suite")
            owner = dropdown("owner", values.owners, "Any owner")
            mark = one_of("mark", {mark: spoken(mark) for mark in Mark}, "Any mark")
            verdict = one_of("verdict", VERDICTS, "Any verdict")
            mine = tick("Claimed by me", "mine")
    return Filter(view, project, suite, branch, mark, verdict, owner, actor().name if mine else None, text)


def _clusters(clusters: list[ListedCluster]) -> None:
    ticked = []
    for cluster in rows("clusters", clusters, lambda cluster: cluster.id):
        allowed = may(cluster.project)
        # A cluster that has changed since it was ticked has another key, and so loses its tick.
        if allowed and st.checkbox(
            f"Select cluster {cluster.id}", key=_tick(cluster), label_visibility="collapsed"
        ):
            ticked.append(Seen(cluster.id, cluster.version))
        show(_described(cluster))
        if allowed:
            with st.container(horizontal=True, horizontal_alignment="right", gap="xsmall", width=200):
                claim_button(cluster)
                confirm_button(cluster)
    if ticked:
        _bulk(ticked, clusters)


def _tick(cluster: Cluster) -> str:
    return f"tick-{cluster.id}-{cluster.version}"


def _described(cluster: ListedCluster) -> Markup:
    about = aside(
        count(cluster.tests, "test") if cluster.tests else "the whole batch",
        _few(cluster.suites),
        cluster.project != "default" and cluster.project,
        ("first seen ", when(cluster.first_seen)),
        known_issue_of(cluster),
        claim_of(cluster),
    )
    title = h("div.wraps", link("cluster", cluster.id, cluster.title, style="name"))
    summary = h("div.clip.muted", cluster.summary, title=cluster.summary)
    return h(
        "div.cause.placed",
        h(
            "div",
            title,
            summary,
            lead_of(cluster.lead),
            h("div.row", badge(cluster.mark or "off branch"), about),
        ),
        h("div.muted.wraps", _few(cluster.branches), title=", ".join(cluster.branches)),
        verdict_of(cluster),
    )


def _few(names: list[str]) -> str:
    return ", ".join(names) if len(names) < 4 else f"{', '.join(names[:2])} and {len(names) - 2} more"


def _bulk(ticked: list[Seen], listed: list[ListedCluster]) -> None:
    done = f"Gave a verdict on {count(len(ticked), 'cluster')}."
    with st.bottom, side_by_side():
        actions.button(
            f"Confirm {len(ticked)} selected",
            ticked,
            lambda: call(give_verdicts, ticked),
            done,
            "primary",
            "done_all",
        )
        actions.menu(
            "Mark them as", ticked, VERDICTS, lambda verdict: call(give_verdicts, ticked, verdict), done
        )
        for label, value in {"Select all": True, "Clear": False}.items():
            st.button(
                label, on_click=st.session_state.update, args=(dict.fromkeys(map(_tick, listed), value),)
            )
        show(muted("If one of them has changed meanwhile, none is touched."))


main()
