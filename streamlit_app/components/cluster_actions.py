"""Everything that a person can do about a cluster."""

from functools import partial

import streamlit as st

from streamlit_app.components import actions
from streamlit_app.components.batches import can_rerun, submitted
from streamlit_app.components.clusters import VERDICTS, show_matches
from streamlit_app.components.loans import borrow_like
from streamlit_app.components.markup import h, link, show
from streamlit_app.components.parts import (
    aside,
    badge,
    commit,
    muted,
    only_row,
    refusals_shown,
    section,
    side_by_side,
)
from streamlit_app.components.task import started
from streamlit_app.session import actor, call, may, yard
from testyard.batches.batch import Batch
from testyard.batches.rerun import rerun_batch
from testyard.batches.states import Origin
from testyard.batches.submit import Submitted
from testyard.bisection.actions import start_bisection, stop_bisection
from testyard.bisection.record import Bisection, Progress
from testyard.code_tasks.reverts import propose_revert
from testyard.code_tasks.start import propose_fix
from testyard.core.paging import MAX_LIMIT
from testyard.diagnoses.actions import diagnose_again
from testyard.triage import verdicts
from testyard.triage.clusters import Cluster, Seen
from testyard.triage.details import ClusterDetail, list_cluster_tests, list_members
from testyard.triage.inbox import Filter, list_clusters
from testyard.triage.known_issues import save_known_issue
from testyard.triage.lineups import Culprit
from testyard.triage.split_and_merge import merge_clusters, split_cluster


def claim_button(cluster: Cluster) -> None:
    seen = (cluster.id, cluster.version)
    if cluster.claimed_by == actor().name:
        actions.button("Unclaim", seen, lambda: call(verdicts.unclaim_cluster, *seen), "It is nobody's now.")
    else:
        actions.button("Claim", seen, lambda: call(verdicts.claim_cluster, *seen), "It is yours.")


def confirm_button(cluster: Cluster, style: actions.Style = "secondary") -> None:
    seen = (cluster.id, cluster.version)
    if cluster.verdict and cluster.needs_person:
        done = f"Confirmed as {cluster.verdict.label}: {cluster.title:.80}"
        actions.button("Confirm", seen, lambda: call(verdicts.give_verdict, *seen), done, style, "check")


def action_bar(detail: ClusterDetail, batch: Batch) -> None:
    cluster, lineup = detail.cluster, detail.context.lineup
    seen = (cluster.id, cluster.version)
    others = {verdict: label for verdict, label in VERDICTS.items() if verdict is not cluster.verdict}
    with side_by_side():
        confirm_button(cluster, "primary")
        actions.menu(
            "Correct",
            seen,
            others,
            lambda verdict: call(verdicts.give_verdict, *seen, verdict),
            "Verdict corrected.",
        )
        claim_button(cluster)
        with actions.asking("Ticket", cluster.id) as form:
            ticket = form.text("Ticket's address or key", cluster.ticket or "")
            form.submit("Link ticket", lambda: call(verdicts.link_ticket, *seen, ticket()), "Ticket saved.")
        if not cluster.known_issue_id:
            _known_issue(cluster)
        st.space("stretch")
        if can_rerun(batch):
            _rerun(cluster, batch.id)
        if batch.pool:
            borrow_like(batch.id, f"to look into cluster {cluster.id}")
        if batch.repository and detail.branches:
            _bisect(detail)
        if yard().settings.model:
            _ask_the_agent(cluster, batch)
        if lineup and lineup.culprit:
            _revert(cluster, lineup.culprit)


def _rerun(cluster: Cluster, batch_id: int) -> None:
    key = actions.turn()

    def rerun() -> Submitted:
        page = call(list_cluster_tests, cluster.id, batch_id, limit=MAX_LIMIT)
        tests = [test.runner_id for test in page.items if test.runner_id]
        return call(rerun_batch, batch_id, tests if tests and page.next is None else None, key)

    actions.button("Rerun", cluster.id, rerun, submitted, icon="replay")


def _bisect(detail: ClusterDetail) -> None:
    id, known = detail.cluster.id, any(each.last_good_commit for each in detail.branches)
    with actions.asking("Bisect", id, "alt_route") as form:
        usual = "The last one on which Testyard saw them pass" if known else "Testyard has not seen them pass"
        good = form.text("A commit or tag on which its tests passed", hint=usual)
        form.submit("Bisect", lambda: call(start_bisection, id, None, good() or None), "Bisecting.")


def _revert(cluster: Cluster, culprit: Culprit) -> None:
    with actions.asking("Propose a revert", cluster.id) as form:
        show(muted(f"Of {culprit.commit:.10}. The tests must fail on the pool before it, and pass after."))
        form.submit("Propose", lambda: call(propose_revert, cluster.id, culprit.commit), started)


def _ask_the_agent(cluster: Cluster, batch: Batch) -> None:
    with actions.asking("Diagnose again", cluster.id) as form:
        hint = form.text("A hint for the agent", hint="What should it look at?", lines=3)
        form.submit("Diagnose", lambda: call(diagnose_again, cluster.id, hint()), started)
    if not batch.repository:
        return
    with actions.asking("Propose a fix", cluster.id) as form:
        advice = form.text("Advice for the agent", hint="Optional", lines=3)
        usual = "The merge request's own" if batch.origin == Origin.MERGE_REQUEST else batch.branch
        branch = form.text("Branch to mend", hint=usual or "The default branch")
        show(muted("The tests must fail on the pool before its patch, and pass after."))
        form.submit("Start", lambda: call(propose_fix, cluster.id, advice(), None, branch() or None), started)


def note_button(cluster: Cluster) -> None:
    with actions.asking("Give a verdict in your own words", cluster.id, "edit_note", "tertiary") as form:
        verdict = form.one_of("Your verdict", VERDICTS, cluster.verdict)
        note = form.text("What was the cause?", hint="It is shown with similar failures from now on", lines=3)
        form.submit(
            "Save verdict",
            lambda: call(verdicts.give_verdict, cluster.id, cluster.version, verdict(), note()),
            "Verdict saved.",
        )


def _known_issue(cluster: Cluster) -> None:
    with actions.asking("Known issue", cluster.id) as form:
        ticket = form.text("Ticket", cluster.ticket or "")
        owner = form.text("Owner", cluster.owner or actor().name)
        verdict = form.one_of("Verdict", VERDICTS, cluster.verdict)
        error = form.text("Also cover errors that contain", hint="Optional; by default, only this cluster")
        tests = form.text("Only in tests like", hint="Optional, such as tests.storage.*")

        def save() -> object:
            return call(
                save_known_issue, cluster.id, cluster.version, ticket(), owner(), verdict(), error(), tests()
            )

        with side_by_side():
            form.submit("Save known issue", save, "Saved. Its failures will no longer ask for a person.")
            previewed = st.form_submit_button("Preview")
        if previewed:
            with refusals_shown():
                show_matches(cluster.id, error(), tests())


def regroup(cluster: Cluster) -> None:
    seen = (cluster.id, cluster.version)
    split, merge = st.columns(2, gap="large")
    with split, actions.form("split", cluster.id) as form:
        section("Split", "These tests fail for another reason")
        tests = form.some_of("Tests to move", call(list_members, cluster.id))
        title = form.text("Title of the new cluster", hint="Optional")
        form.submit(
            "Split off",
            lambda: call(split_cluster, *seen, tests(), title()),
            lambda new: ("Moved to ", link("cluster", new.id), "."),
        )
    with merge, actions.form("merge", cluster.id) as form:
        section("Merge", "These clusters have the same cause")
        found = call(list_clusters, Filter(project=cluster.project), limit=200).items
        versions = {other.id: other.version for other in found}
        others = form.some_of(
            "Clusters to fold in", {o.id: f"{o.title} (#{o.id})" for o in found if o.id != cluster.id}
        )
        form.submit(
            "Merge",
            lambda: call(merge_clusters, *seen, [Seen(id, versions[id]) for id in others()]),
            "Merged.",
        )


def show_bisection(bisection: Bisection, repository: str | None) -> None:
    said: object = bisection.reason
    if bisection.state is Progress.FOUND and bisection.suspects:
        culprit = bisection.suspects[0]
        said = (commit(culprit.commit, repository), f" {culprit.subject}, by {culprit.author}")
    runs = (link("batch", run.batch_id, commit(run.commit), f" {run.result}") for run in bisection.runs)
    name = link("bisection", bisection.id, "Bisection", style="name")
    with only_row("bisection", bisection.id):
        show(
            h("div.row", badge(bisection.state), name, h("span", said)),
            aside(
                ("Between ", commit(bisection.good, repository), " and ", commit(bisection.bad, repository)),
                *runs,
            ),
        )
        if bisection.state is Progress.RUNNING and may(bisection.project):
            seen = (bisection.id, bisection.version)
            actions.button("Stop bisecting", seen, partial(call, stop_bisection, *seen), "Stopped.")
