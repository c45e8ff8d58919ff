"""How batches, their results and their causes are described wherever they appear."""

import time
from collections.abc import Callable, Mapping, Sequence

from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.blame import show_blame
from streamlit_app.components.markup import h, link, machine_links
from streamlit_app.components.parts import aside, badge, bar, commit, folded, muted, section, table
from streamlit_app.components.words import clock, count, duration, sentence, spoken, when
from streamlit_app.session import call, call_once
from testyard.batches.batch import Batch
from testyard.batches.queries import ListedBatch
from testyard.batches.queue import Waiting, list_queue
from testyard.batches.states import Origin, State
from testyard.batches.submit import Submitted
from testyard.core.paging import MAX_LIMIT
from testyard.merge_requests.review import merge_request_verdict
from testyard.triage.history import BatchCluster
from testyard.triage.results import Result
from testyard.triage.submission_causes import Cause, submission_causes


def show_batches(batches: Sequence[Batch], of_one_run: bool = False) -> None:
    waits = _waits(batches)
    columns: dict[str, Callable[[Batch], object]] = {
        "Batch": lambda batch: (
            link("batch", batch.id, batch.title, style="name"),
            muted(f" #{batch.id}"),
            _machines(batch),
        ),
        "Status": lambda batch: (badge(batch.status), batch.retried_by and muted(" retried")),
        "Tests": lambda batch: tally(batch.counts) or _why(batch, waits),
        "Branch": lambda batch: (batch.branch, aside(commit(batch.commit, batch.repository))),
        "Elapsed": _elapsed,
    }
    if not of_one_run:
        columns["Submitted"] = lambda batch: (
            when(batch.submitted_at),
            aside(run_link(batch), batch.submitted_by),
        )
    table(batches, columns)


def _waits(batches: Sequence[Batch]) -> dict[int, Waiting]:
    pools = {batch.pool for batch in batches if batch.pool and batch.state is State.WAITING}
    return {wait.batch_id: wait for pool in pools for wait in call_once(list_queue, pool, MAX_LIMIT)}


def _why(batch: Batch, waits: Mapping[int, Waiting]) -> Markup:
    if not (wait := waits.get(batch.id)):
        return h("div.muted.wraps", batch.reason[:120])
    start = aside(
        wait.expected_start and ("expected ", when(wait.expected_start)),
        wait.promised_start and f"promised by {clock(wait.promised_start)}",
    )
    return h("div.wraps", sentence(wait.message), start)


def _machines(batch: Batch) -> Markup | None:
    if not (isinstance(batch, ListedBatch) and batch.machines):
        return None
    more = len(batch.machines[3:])
    return h("div.muted", "on ", machine_links(batch.machines[:3]), more and f" and {more} more")


def _elapsed(batch: Batch) -> object:
    if batch.ended:
        return took(batch)
    if batch.started_at:
        return f"{duration(max(0, time.time() - batch.started_at))} so far"
    return batch.first_wait and muted(f"waited {duration(max(0, time.time() - batch.first_wait))}")


def show_run(submission_id: int, batches: Sequence[Batch]) -> None:
    """The causes come first, since a night may have hundreds of batches."""
    of_request = any(batch.origin == Origin.MERGE_REQUEST for batch in batches)
    if of_request and (verdict := call(merge_request_verdict, submission_id)):
        show_blame(verdict)
    if causes := call(submission_causes, submission_id):
        section("What failed")
        show_causes(causes, marked=not of_request)
    section("Batches")
    show_batches(batches, of_one_run=True)


def show_causes(causes: Sequence[BatchCluster | Cause], marked: bool) -> None:
    """A mark speaks of a branch's own history, so it would mislead on a merge request's run."""
    columns: dict[str, Callable[[BatchCluster | Cause], object]] = {
        "Cause": lambda cause: link("cluster", cause.id, cause.title, style="name"),
        "Tests": lambda cause: len(cause.tests) or "the whole batch",
        "Diagnosis": lambda cause: cause.diagnosis and spoken(cause.diagnosis.verdict),
    }
    if marked:
        columns["Mark"] = lambda cause: badge(
            "retried" if isinstance(cause, Cause) and cause.overcome else cause.mark
        )
    table(causes, columns, wide="Cause")


def run_link(batch: Batch) -> Markup:
    return link(
        "submission", batch.submission_id, f"{batch.origin.replace('_', ' ')} run {batch.submission_id}"
    )


def tally(counts: dict[str, int] | None) -> Markup | None:
    if not counts or not any(counts.values()):
        return None
    return h(
        "div", bar(counts), aside(*(f"{number:,} {status}" for status, number in counts.items() if number))
    )


def took(batch: Batch) -> str:
    return duration(batch.finished_at - batch.started_at) if batch.started_at and batch.finished_at else ""


def result_notes(result: Result) -> Markup:
    """Why a test failed, and what is known about that."""
    notes = aside(
        result.cluster_id and link("cluster", result.cluster_id, "its cause"),
        result.rerun and f"{result.rerun} when run again",
        result.quarantined and "quarantined",
        result.sick and "on a sick machine",
    )
    headline = result.message.partition("\n")[0][:300] or (result.text and "Output")
    return h("div.spread", folded(headline, result.text), notes)


def can_rerun(batch: Batch) -> bool:
    return not batch.is_build and batch.origin not in (Origin.UPLOAD, Origin.LOAN)


def cancel_button(label: str, subject: int, cancel: Callable[[str], object]) -> None:
    with actions.asking("Cancel", subject, "cancel") as form:
        reason = form.text("Why?", hint="Optional")
        form.submit(label, lambda: cancel(reason()), "Cancelling.")


def submitted(new: Submitted) -> object:
    return ("Submitted ", link("submission", new.id, count(len(new.batch_ids), "batch", "batches")), ".")
