"""One batch: its output while it runs, then its results, logs and files."""

import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import actions, logs
from streamlit_app.components.holds import batch_hold
from streamlit_app.components.markup import h, joined, link, outside, show
from streamlit_app.components.paging import paged
from streamlit_app.components.parts import (
    aside,
    badge,
    bar,
    callout,
    choice,
    commit,
    empty,
    facts,
    folded,
    heading,
    muted,
    refusals_shown,
    rows,
    search_box,
    side_by_side,
    table,
    tabs,
)
from streamlit_app.components.trail import show_trail
from streamlit_app.components.words import count, duration, sentence, size, spoken, when
from streamlit_app.session import call, may, yard
from testyard.batches.batch import Batch
from testyard.batches.cancel import cancel_batch
from testyard.batches.files import File, list_files
from testyard.batches.findings import Cause
from testyard.batches.live import live_output
from testyard.batches.queries import batch_history, get_batch
from testyard.batches.rerun import rerun_batch
from testyard.batches.states import State
from testyard.batches.submit import Submitted
from testyard.machines.overview import list_queue
from testyard.orchestrator import run_link
from testyard.paging import MAX_LIMIT
from testyard.triage.cases import Status
from testyard.triage.details import list_batch_clusters
from testyard.triage.history import BatchCluster
from testyard.triage.results import Result, list_results

# Streamlit holds a download in memory.
LARGEST_DOWNLOAD = 200_000_000


def show_batch(batch: Batch) -> None:
    with side_by_side():
        _heading(batch)
        _buttons(batch)
    show(h("div.panel", _facts(batch)))
    with st.container():
        batch_hold(batch)
    tabs(
        {
            **({"Results": lambda: _results(batch)} if batch.ended else {"Live": lambda: _live(batch)}),
            "Logs": lambda: _logs(batch),
            "Files": lambda: _files(batch),
            "History": lambda: show_trail(call(batch_history, batch.id)[::-1]),
        }
    )


def tally(counts: dict[str, int] | None) -> Markup | None:
    if not counts or not any(counts.values()):
        return None
    return h(
        "div", bar(counts), aside(*(f"{number:,} {status}" for status, number in counts.items() if number))
    )


def revision(batch: Batch) -> Markup:
    return joined([batch.branch, commit(batch.commit)], " ")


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
    return h(
        "div.spread",
        folded(result.message.partition("\n")[0][:300] or (result.text and "Output"), result.text),
        notes,
    )


def show_causes(causes: Sequence[BatchCluster | Cause]) -> None:
    table(
        causes,
        {
            "Cause": lambda cause: link("cluster", cause.id, cause.title, style="name"),
            "Tests": lambda cause: len(cause.tests) or "the whole batch",
            "Diagnosis": lambda cause: cause.diagnosis and spoken(cause.diagnosis.verdict),
            "Mark": lambda cause: badge(cause.mark),
        },
        wide="Cause",
    )


def _heading(batch: Batch) -> None:
    about = aside(
        sentence(batch.reason).removesuffix("."),
        batch.retry_of and ("retries ", link("batch", batch.retry_of)),
        batch.retried_by and ("retried as ", link("batch", batch.retried_by)),
    )
    heading(f"{batch.title} #{batch.id}", badge(batch.status), about, back=("batches", "Batches"))


def _buttons(batch: Batch) -> None:
    if not may(batch.project):
        return
    key = actions.turn()
    if not batch.ended:
        with actions.asking("Cancel", batch.id, "cancel") as form:
            reason = form.text("Why?", hint="Optional")
            form.submit(
                "Cancel the batch",
                lambda: call(cancel_batch, batch.id, batch.version, reason()),
                "Cancelling.",
            )
    elif batch.pool:
        actions.button(
            "Rerun", batch.id, lambda: call(rerun_batch, batch.id, None, key), submitted, icon="replay"
        )


def submitted(new: Submitted) -> object:
    return ("Submitted ", link("submission", new.id, count(len(new.batch_ids), "batch", "batches")), ".")


def _facts(batch: Batch) -> Markup:
    airflow = run_link(yard().settings, batch.dag_id, batch.dag_run_id)
    return facts(
        {
            "Submitted": (when(batch.submitted_at), f" by {batch.submitted_by}"),
            "Part of": link(
                "submission",
                batch.submission_id,
                f"{batch.origin.replace('_', ' ')} run {batch.submission_id}",
            ),
            "Revision": revision(batch),
            "Pool": batch.pool,
            "Waited": batch.started_at and batch.first_wait and duration(batch.started_at - batch.first_wait),
            "Took": took(batch),
            "Airflow": airflow and outside(airflow, "Open the run"),
            "Tests": tally(batch.counts),
        }
    )


@st.fragment(run_every=3)
def _live(batch: Batch) -> None:
    with refusals_shown():
        now = call(get_batch, batch.id)
        if (now.state, now.version) != (batch.state, batch.version):
            st.rerun()
        if batch.state is State.WAITING:
            _waiting(batch)
        elif (live := call(live_output, batch.id)).logs:
            copied = muted("copied ", when(live.copied_at))
            show(
                logs.excerpt((h("b", name), copied), h("div.output.tail", h("div", text)))
                for name, text in live.logs.items()
            )
        else:
            empty(f"{spoken(batch.state)}…", "The output of its running jobs appears here.")


def _waiting(batch: Batch) -> None:
    if wait := next(
        (each for each in call(list_queue, batch.pool, MAX_LIMIT) if each.batch_id == batch.id), None
    ):
        callout(
            "amber",
            sentence(wait.message),
            wait.expected_start and (" It should start ", when(wait.expected_start), "."),
        )
    else:
        empty("Waiting", "It joins the queue when its build is ready and Airflow or a worker takes it up.")


def _results(batch: Batch) -> None:
    if causes := call(list_batch_clusters, batch.id):
        show_causes(causes)
    with side_by_side():
        chosen = choice("status", {"all": "All", **{status.value: spoken(status) for status in Status}})
        text = search_box("Search test names", "test-name")
    asked = (batch.id, None if chosen == "all" else Status(chosen), text)
    with paged("results", lambda cursor: call(list_results, *asked, cursor, 50), asked) as results:
        if not results:
            empty("No result matches" if any(asked[1:]) else "This batch reported no tests")
            return
        table(
            results,
            {
                "Result": lambda result: badge(result.status),
                "Test": lambda result: link("test", result.test_id, result.name, style="wraps"),
                "Failure": result_notes,
                "Took": lambda result: duration(result.duration),
            },
            wide="Failure",
        )


def _logs(batch: Batch) -> None:
    files = [
        file for kind in ("log", "probe") for file in call(list_files, batch.id, kind, limit=MAX_LIMIT).items
    ]
    logs.reader(
        batch.id,
        {file.name: file.size for file in sorted(files, key=lambda file: not file.is_main) if file.key},
    )


def _files(batch: Batch) -> None:
    with paged("files", lambda cursor: call(list_files, batch.id, None, cursor, 25), batch.id) as files:
        if not files:
            empty("No files", "Logs, reports and artifacts are archived when the tests end.")
            return
        for file in rows("files", files, lambda file: file.id):
            show(h("div.row", h("span.mono", file.name), aside(file.kind, size(file.size))))
            _download(file)


def _download(file: File) -> None:
    if not file.key:
        show(muted("Too large or unreadable, so it was not archived."))
    elif file.size > LARGEST_DOWNLOAD:
        show(h("span.mono", f"testyard download {file.batch_id} {shlex.quote(file.name)}"))
    else:
        key, archive = file.key, yard().archive
        st.download_button(
            "Download",
            lambda: archive.local(key).read_bytes(),
            PurePosixPath(file.name).name,
            "application/octet-stream",
            f"file-{file.id}",
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )
