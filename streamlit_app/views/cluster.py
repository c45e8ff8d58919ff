"""One cluster: its diagnosis beside the evidence, and all that can be done about it."""

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import logs
from streamlit_app.components.address_bar import as_left, paged, tabs
from streamlit_app.components.cluster_actions import action_bar, note_button, regroup, show_bisection
from streamlit_app.components.clusters import VERDICTS, claim_of
from streamlit_app.components.diagnosis import show_diagnosis, show_evidence
from streamlit_app.components.holds import batch_hold
from streamlit_app.components.lineup import show_lineup
from streamlit_app.components.markup import address, h, inside, joined, link, machine_links, outside, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    commit,
    empty,
    folded,
    heading,
    muted,
    prose,
    revision,
    section,
    table,
)
from streamlit_app.components.second_opinion import show_second_opinion
from streamlit_app.components.traces import show_traces
from streamlit_app.components.trail import show_trail
from streamlit_app.components.words import count, sentence, when
from streamlit_app.session import call, linked, may
from testyard.agent_tasks.queries import list_tasks
from testyard.batches.batch import Batch
from testyard.batches.queries import get_batch
from testyard.bisection.actions import get_bisection, list_bisections
from testyard.bisection.record import Bisection, Progress
from testyard.diagnoses.requesting import list_diagnosis_links
from testyard.triage.clusters import OPEN
from testyard.triage.context import FailedTest
from testyard.triage.details import ClusterDetail, list_cluster_tests, list_sightings, show_cluster
from testyard.triage.diagnoses import StoredDiagnosis
from testyard.triage.inbox import Filter, View, list_clusters
from testyard.triage.past_verdicts import PastVerdict
from testyard.triage.standings import SuiteStanding


def main() -> None:
    bisection = call(get_bisection, wanted) if (wanted := linked("bisection")) else None
    if (cluster_id := bisection.cluster_id if bisection else linked("cluster")) is None:
        empty("No cluster is chosen", "Pick one in the ", inside("", "inbox"), ".")
        return
    detail = call(show_cluster, cluster_id, linked("batch"))
    cluster, batch = detail.cluster, call(get_batch, detail.context.batch_id)
    _heading(detail, batch)
    drawn = {
        **({"Tests": lambda: _tests(detail)} if detail.context.test_count else {}),
        "Logs": lambda: _logs(detail),
        "History": lambda: _history(detail, batch.repository),
        "Agent": lambda: _agent(detail),
    }
    if may(cluster.project):
        action_bar(detail, batch)
        drawn["Split or merge"] = lambda: regroup(cluster)
    with st.container():
        _findings(detail, batch, bisection)
    tabs(drawn)


def _findings(detail: ClusterDetail, batch: Batch, bisection: Bisection | None) -> None:
    cluster = detail.cluster
    held = batch_hold(batch)
    show_lineup(detail.context.lineup, batch.repository)
    for each in [bisection] if bisection else call(list_bisections, cluster.id, limit=1, current=True).items:
        if bisection or each.state is not Progress.FOUND:  # the lineup names its culprit, and links to it
            show_bisection(each, batch.repository)
    show_second_opinion(detail)
    if issue := detail.known_issue:
        name = h("b", link("known_issue", issue.id, f"Known issue {issue.id}"))
        callout("green", joined([name, outside(issue.ticket), f"owned by {issue.owner}"]))
    left, right = st.columns([2, 3])
    with left:
        show_diagnosis(detail.diagnosis, has_machines=held or not batch.ended)
        if may(cluster.project):
            note_button(cluster)
    with right:
        show_evidence(detail)


def _heading(detail: ClusterDetail, batch: Batch) -> None:
    cluster, context, issue = detail.cluster, detail.context, detail.known_issue
    machines = sorted({log.machine for log in context.logs if log.machine})
    about = aside(
        cluster.tests > context.test_count and f"{count(cluster.tests, 'test')} in all",
        (
            context.test_count and f"{count(context.test_count, 'test')} ",
            "in ",
            link("batch", batch.id, f"{batch.title} #{batch.id}"),
        ),
        machines and ("on ", machine_links(machines)),
        ("first seen ", when(cluster.first_seen)),
        cluster.owner and f"owned by {cluster.owner}",
        claim_of(cluster),
        cluster.ticket and not (issue and issue.ticket == cluster.ticket) and outside(cluster.ticket),
    )
    heading(
        cluster.title,
        badge(cluster.mark or "off branch"),
        about,
        back=(as_left(""), "Inbox"),
        onward=_next(cluster.id),
    )


def _next(cluster_id: int) -> Markup | None:
    """The cluster that the inbox lists after this one or, once this one has left it, the first."""
    waiting = [each.id for each in call(list_clusters, Filter(View.NEEDS_PERSON), limit=25).items]
    after = waiting.index(cluster_id) + 1 if cluster_id in waiting else 0
    others = [id for id in waiting[after:] + waiting if id != cluster_id]
    return link("cluster", others[0], "Next that needs a person →") if others else None


def _logs(detail: ClusterDetail) -> None:
    diagnosis, context = detail.diagnosis, detail.context
    citations = diagnosis.report.evidence if diagnosis and diagnosis.batch_id == context.batch_id else []
    logs.reader(context.batch_id, {log.name: log.size for log in context.logs}, citations)


def _tests(detail: ClusterDetail) -> None:
    shown = (detail.cluster.id, detail.context.batch_id)
    with paged("failed", lambda cursor: call(list_cluster_tests, *shown, cursor), shown) as tests:
        show(aside(sentence(detail.cluster.why)), _elsewhere(detail))
        table(
            tests,
            {"Test": _test, "Failure": lambda test: folded(test.error or test.message, test.text)},
            wide="Failure",
        )


def _elsewhere(detail: ClusterDetail) -> Markup | None:
    """A cause often spans the shards and suites of a night, and the page shows one batch at a time."""
    if detail.cluster.tests <= detail.context.test_count:
        return None
    id = detail.cluster.id
    others = [
        seen for seen in call(list_sightings, id, limit=8).items if seen.batch_id != detail.context.batch_id
    ]
    links = (
        inside(address("cluster", id, batch=seen.batch_id), f"{seen.tests} in {seen.title} #{seen.batch_id}")
        for seen in others
    )
    return aside(("More of its tests: ", joined(links)))


def _test(test: FailedTest) -> Markup:
    rerun = test.rerun and badge(f"rerun {test.rerun}", "amber" if test.rerun == "passed" else "grey")
    return h(
        "div.row",
        link("test", test.test_id, test.name, style="wraps"),
        rerun,
        test.quarantined and badge("quarantined", "grey"),
    )


def _history(detail: ClusterDetail, repository: str | None) -> None:
    id = detail.cluster.id
    for standing in detail.branches:
        commits = {
            "last passed at": standing.last_good_commit,
            "first seen at": standing.first_bad_commit,
            "passed again at": standing.fixed_commit,
        }
        known = aside(*((f"{name} ", commit(sha, repository)) for name, sha in commits.items() if sha))
        show(h("div.row", badge(standing.mark), h("b", standing.branch or "No branch"), known))
        if len(standing.suites) > 1:
            show(map(_in_suite, standing.suites))
    with paged("sightings", lambda cursor: call(list_sightings, id, cursor), id) as sightings:
        table(
            sightings,
            {
                "Seen in": lambda seen: inside(
                    address("cluster", id, batch=seen.batch_id), f"{seen.title} #{seen.batch_id}"
                ),
                "When": lambda seen: when(seen.submitted_at),
                "Revision": lambda seen: revision(seen.branch, seen.commit, repository),
                "Tests": lambda seen: seen.tests,
                "Mark": lambda seen: badge(seen.mark),
            },
            wide="Seen in",
        )
    _earlier(detail.diagnoses)
    _similar([past for past in detail.context.similar if past.cluster_id != id])
    if detail.trail:
        section("Who did what")
        show_trail(detail.trail[::-1])


def _in_suite(suite: SuiteStanding) -> Markup:
    tests = suite.mark in OPEN and suite.tests and count(suite.tests, "test")
    owner = suite.owner and f"owned by {suite.owner}"
    return aside(f"{suite.suite}: {suite.mark}", tests, suite.excused and "quarantined", owner)


def _earlier(diagnoses: list[StoredDiagnosis]) -> None:
    """What a later verdict or note has replaced."""
    distinct = {(each.author, each.report.verdict, each.report.summary): each for each in diagnoses}
    if len(distinct) > 1:
        section("Diagnoses and notes")
        table(
            distinct.values(),
            {
                "Said": lambda each: prose(each.report.summary),
                "Verdict": lambda each: VERDICTS[each.report.verdict],
                "By": lambda each: (each.author, ", ", when(each.at)),
            },
            wide="Said",
        )


def _similar(verdicts: list[PastVerdict]) -> None:
    if verdicts:
        section("Verdicts on similar failures")
        table(
            verdicts,
            {
                "Cluster": lambda past: (link("cluster", past.cluster_id, past.title), aside(past.summary)),
                "Verdict": lambda past: VERDICTS[past.verdict],
                "By": lambda past: (past.by, ", ", when(past.at)),
            },
            wide="Cluster",
        )


def _agent(detail: ClusterDetail) -> None:
    tasks = call(list_tasks, cluster_id=detail.cluster.id, limit=5).items
    if not tasks:
        notes = [
            each.note
            for each in call(list_diagnosis_links, detail.context.batch_id)
            if each.cluster_id == detail.cluster.id
        ]
        empty(
            "The agent has not looked at this",
            *map(sentence, notes) if notes else ["The diagnosis comes from rules and history."],
        )
        return
    show(
        h("p.row", badge(task.state), link("task", task.id, task.title), muted(when(task.created_at)))
        for task in tasks
    )
    show_traces(tasks[0].id)


main()
