"""One batch's page: its output while it runs, then its results, logs and files."""

from functools import partial
from pathlib import Path, PurePosixPath

import streamlit as st
from markupsafe import Markup

from failure_analysis.reports.cases import Status
from streamlit_app.components import actions, downloads, logs
from streamlit_app.components.address_bar import choice, paged, search_box, tabs
from streamlit_app.components.batches import (
    can_rerun,
    cancel_button,
    result_notes,
    run_link,
    show_causes,
    submitted,
    tally,
    took,
)
from streamlit_app.components.holds import batch_hold
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    empty,
    facts,
    heading,
    muted,
    panel,
    revision,
    rows,
    side_by_side,
    table,
)
from streamlit_app.components.trail import show_trail
from streamlit_app.components.words import duration, sentence, size, spoken, when
from streamlit_app.session import call, call_once, may, yard
from testyard.batches.batch import Batch
from testyard.batches.cancel import cancel_batch
from testyard.batches.files import File, get_file, list_files, role_for
from testyard.batches.live import live_output
from testyard.batches.queries import batch_history
from testyard.batches.queue import list_queue
from testyard.batches.rerun import rerun_batch
from testyard.batches.states import Origin, State
from testyard.core import airflow_api
from testyard.core.actor import Actor
from testyard.core.paging import MAX_LIMIT
from testyard.triage.details import list_batch_clusters
from testyard.triage.results import list_results


def show_batch(batch: Batch) -> None:
    with side_by_side():
        _heading(batch)
        _buttons(batch)
    panel(_facts(batch))
    with st.container():
        batch_hold(batch)
    tabs(
        {
            **({"Results": lambda: _results(batch)} if batch.ended else {"Live": lambda: _live(batch)}),
            "Logs": _expired if batch.expired else lambda: _logs(batch),
            "Files": _expired if batch.expired else lambda: _files(batch),
            "History": lambda: show_trail(call(batch_history, batch.id)[::-1]),
        }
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
        cancel_button("Cancel the batch", batch.id, partial(call, cancel_batch, batch.id, batch.version))
    elif can_rerun(batch):
        actions.button(
            "Rerun", batch.id, lambda: call(rerun_batch, batch.id, None, key), submitted, icon="replay"
        )


def _facts(batch: Batch) -> Markup:
    airflow = airflow_api.run_link(yard().settings, batch.dag_id, batch.dag_run_id)
    return facts(
        {
            "Submitted": (when(batch.submitted_at), f" by {batch.submitted_by}"),
            "Part of": run_link(batch),
            "Revision": revision(batch.branch, batch.commit, batch.repository),
            "Pool": batch.pool,
            "Waited": batch.started_at and batch.first_wait and duration(batch.started_at - batch.first_wait),
            "Took": took(batch),
            "Airflow": airflow and outside(airflow, "Open the run"),
            "Tests": tally(batch.counts),
        }
    )


def _live(batch: Batch) -> None:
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
        (each for each in call_once(list_queue, batch.pool, MAX_LIMIT) if each.batch_id == batch.id), None
    ):
        callout(
            "amber",
            sentence(wait.message),
            wait.expected_start and (" It should start ", when(wait.expected_start), "."),
            wait.latest_start
            and (
                " That could be as soon as ",
                when(wait.earliest_start),
                " or as late as ",
                when(wait.latest_start),
                ".",
            ),
        )
    else:
        empty("Waiting", "It joins the queue when its build is ready and Airflow or a worker takes it up.")


def _results(batch: Batch) -> None:
    if causes := call(list_batch_clusters, batch.id):
        show_causes(causes, marked=batch.origin != Origin.MERGE_REQUEST)
    with side_by_side():
        chosen = choice("status", {"all": "All", **{status.value: spoken(status) for status in Status}})
        text = search_box("Search test names", "text")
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


def _expired() -> None:
    empty(
        "Its files have expired",
        "They are kept for as long as ",
        h("span.mono", "archive.retention"),
        " says.",
    )


def _logs(batch: Batch) -> None:
    files = [
        file for kind in ("log", "probe") for file in call(list_files, batch.id, kind, limit=MAX_LIMIT).items
    ]
    if not files and not batch.ended:
        empty("Its logs are archived when its tests end", "Until then, the Live tab shows their output.")
        return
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
            _download(batch, file)


def _download(batch: Batch, file: File) -> None:
    def contents(actor: Actor) -> Path:
        return yard().archive.local(get_file(yard(), actor, batch.id, file.name).key or "")

    if not file.key:
        show(muted("Too large or unreadable, so it was not archived."))
    elif not may(batch.project, role := role_for(yard(), file)):
        show(muted(f"It cannot be masked, so it needs the {role} role."))
    else:
        downloads.button("Download", PurePosixPath(file.name).name, contents, f"file-{file.id}")
