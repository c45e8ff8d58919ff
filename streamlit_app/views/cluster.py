"""One cluster: its diagnosis beside the evidence, and all that can be done about it."""

from functools import partial

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import actions, logs
from streamlit_app.components.cluster_actions import action_bar, note_button, regroup
from streamlit_app.components.clusters import SOURCES, VERDICTS
from streamlit_app.components.holds import batch_hold
from streamlit_app.components.markup import address, h, inside, joined, link, outside, show
from streamlit_app.components.paging import paged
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
    rows,
    section,
    table,
    tabs,
)
from streamlit_app.components.traces import show_traces
from streamlit_app.components.trail import show_trail
from streamlit_app.components.words import count, sentence, when
from streamlit_app.session import call, linked, may
from testyard.attempts.diagnoses import list_diagnosis_links
from testyard.attempts.queries import list_tasks
from testyard.batches.batch import Batch
from testyard.batches.queries import get_batch
from testyard.bisection.actions import list_bisections, stop_bisection
from testyard.bisection.record import Bisection, Progress
from testyard.triage.clusters import Source
from testyard.triage.context import FailedTest
from testyard.triage.details import ClusterDetail, list_cluster_tests, list_sightings, show_cluster
from testyard.triage.diagnoses import StoredDiagnosis
from testyard.triage.inbox import Filter, View, list_clusters


def main() -> None:
    if (cluster_id := linked("cluster")) is None:
        empty("No cluster is chosen", "Pick one in the ", inside("", "inbox"), ".")
        return
    detail = call(show_cluster, cluster_id, linked("batch"))
    cluster, context = detail.cluster, detail.context
    batch = call(get_batch, context.batch_id)
    _heading(detail, batch)
    if may(cluster.project):
        action_bar(cluster, context.batch_id)
    with st.container():
        batch_hold(batch)
        if bisections := call(list_bisections, cluster.id, limit=1).items:
            _bisection(bisections[0])
        if issue := detail.known_issue:
            callout(
                "green", h("b", "Known issue: "), joined([outside(issue.ticket), f"owned by {issue.owner}"])
            )
        left, right = st.columns([2, 3])
        with left:
            show(
                h(
                    "div.panel",
                    _diagnosis(detail.diagnosis) if detail.diagnosis else muted("No diagnosis yet."),
                )
            )
            if may(cluster.project):
                note_button(cluster)
        with right:
            _evidence(detail)
    here = detail.diagnosis and detail.diagnosis.batch_id == context.batch_id
    citations = detail.diagnosis.report.evidence if detail.diagnosis and here else []
    tabs(
        {
            "Tests": lambda: _tests(detail),
            "Logs": lambda: logs.reader(
                context.batch_id, {log.name: log.size for log in context.logs}, citations
            ),
            "History": lambda: _history(detail),
            "Agent": lambda: _agent(detail),
            **(
                {"Split or merge": lambda: regroup(cluster, context.batch_id)} if may(cluster.project) else {}
            ),
        }
    )


def _heading(detail: ClusterDetail, batch: Batch) -> None:
    cluster, context = detail.cluster, detail.context
    machines = sorted({log.machine for log in context.logs if log.machine})
    about = aside(
        cluster.tests > context.test_count and f"{count(cluster.tests, 'test')} in all",
        (
            context.test_count and f"{count(context.test_count, 'test')} ",
            "in ",
            link("batch", batch.id, f"{batch.title} #{batch.id}"),
        ),
        machines and ("on ", joined((link("machine", name, name) for name in machines), ", ")),
        ("first seen ", when(cluster.first_seen)),
        cluster.owner and f"owned by {cluster.owner}",
        cluster.claimed_by and h("span.toned.blue", f"claimed by {cluster.claimed_by}"),
        cluster.ticket and outside(cluster.ticket),
    )
    heading(
        cluster.title,
        badge(cluster.mark or "off branch"),
        about,
        back=("", "Inbox"),
        onward=_next(cluster.id),
    )


def _next(cluster_id: int) -> Markup | None:
    """The cluster that the inbox lists after this one or, once this one has left it, the first."""
    waiting = [each.id for each in call(list_clusters, Filter(View.NEEDS_PERSON), limit=25).items]
    after = waiting.index(cluster_id) + 1 if cluster_id in waiting else 0
    others = [id for id in waiting[after:] + waiting if id != cluster_id]
    return link("cluster", others[0], "Next that needs a person →") if others else None


def _diagnosis(diagnosis: StoredDiagnosis) -> list[object]:
    report = diagnosis.report
    guessed = diagnosis.source in (Source.RULES, Source.AGENT)
    source = (
        SOURCES[diagnosis.source] + (f", {report.confidence:.0%} sure" if report.confidence else "")
        if guessed
        else f"✓ reviewed by {diagnosis.author}"
    )
    parts: list[object] = [
        h("h3", "Diagnosis"),
        h(
            "div.row",
            h("b.lead", VERDICTS[report.verdict]),
            h("span.muted" if guessed else "span.toned.green", source),
        ),
        prose(report.summary),
    ]
    if report.root_cause and report.root_cause not in report.summary:
        parts += [h("h3", "Root cause"), prose(report.root_cause)]
    for title, items in {
        "Next steps": report.next_steps,
        "Missing evidence": report.missing_evidence,
    }.items():
        if items:
            parts += [h("h3", title), h("ul", (h("li.prose", item) for item in items))]
    if report.machine.reason:
        parts += [
            h("h3", f"Advice: {report.machine.action} the machines"),
            prose(sentence(report.machine.reason)),
        ]
    return [*parts, h("p", aside(report.model, when(diagnosis.at)))]


def _evidence(detail: ClusterDetail) -> None:
    if (diagnosis := detail.diagnosis) and diagnosis.report.evidence:
        errors = {test.error for test in detail.context.tests if test.error}
        cited = [logs.cited(diagnosis.batch_id, citation, errors) for citation in diagnosis.report.evidence]
        first, *rest = cited
        show(
            h(
                "div.evidence",
                first,
                rest and h("details", h("summary.muted", count(len(rest), "more excerpt")), rest),
            )
        )
    elif tests := detail.context.tests:
        show(logs.excerpt(h("b", tests[0].name), h("div.output", tests[0].text or tests[0].message)))
    else:
        empty("No log lines are cited")


def _bisection(bisection: Bisection) -> None:
    for _ in rows("bisection", [bisection], lambda each: each.id):
        culprit = bisection.suspects[0] if bisection.state is Progress.FOUND and bisection.suspects else None
        said = (
            (commit(culprit.commit), f" {culprit.subject}, by {culprit.author}")
            if culprit
            else bisection.reason
        )
        runs = (link("batch", run.batch_id, commit(run.commit), f" {run.result}") for run in bisection.runs)
        show(
            h("div.row", badge(bisection.state), h("b", "Bisection"), h("span", said)),
            aside(("Between ", commit(bisection.good), " and ", commit(bisection.bad)), *runs),
        )
        if bisection.state is Progress.RUNNING and may(bisection.project):
            seen = (bisection.id, bisection.version)
            actions.button("Stop bisecting", seen, partial(call, stop_bisection, *seen), "Stopped.")


def _tests(detail: ClusterDetail) -> None:
    shown = (detail.cluster.id, detail.context.batch_id)
    with paged("failed", lambda cursor: call(list_cluster_tests, *shown, cursor), shown) as tests:
        if not tests:
            empty("No single test failed", "The batch failed as a whole.")
            return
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


def _history(detail: ClusterDetail) -> None:
    id = detail.cluster.id
    for standing in detail.branches:
        commits = {
            "last good": standing.last_good_commit,
            "first bad": standing.first_bad_commit,
            "fixed by": standing.fixed_commit,
        }
        known = aside(*((f"{name} ", commit(sha)) for name, sha in commits.items() if sha))
        show(h("div.row", badge(standing.mark), h("b", standing.branch or "No branch"), known))
    with paged("sightings", lambda cursor: call(list_sightings, id, cursor), id) as sightings:
        table(
            sightings,
            {
                "Seen in": lambda seen: inside(
                    address("cluster", id, batch=seen.batch_id), f"{seen.title} #{seen.batch_id}"
                ),
                "When": lambda seen: when(seen.submitted_at),
                "Revision": lambda seen: joined([seen.branch, commit(seen.commit)], " "),
                "Tests": lambda seen: seen.tests,
                "Mark": lambda seen: badge(seen.mark),
            },
            wide="Seen in",
        )
    if similar := detail.context.similar:
        section("Verdicts on similar failures")
        table(
            similar,
            {
                "Cluster": lambda past: (link("cluster", past.cluster_id, past.title), aside(past.summary)),
                "Verdict": lambda past: VERDICTS[past.verdict],
                "By": lambda past: (past.by, ", ", when(past.at)),
            },
            wide="Cluster",
        )
    if detail.trail:
        section("Who did what")
        show_trail(detail.trail[::-1])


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
