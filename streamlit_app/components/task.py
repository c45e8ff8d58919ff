"""One agent task: what it is doing, what it made, and the means to direct it."""

import time
from collections.abc import Callable

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import tabs
from streamlit_app.components.code_change import show_change
from streamlit_app.components.codemap import show_codemap
from streamlit_app.components.endings import ENDINGS, show_failure
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.parts import (
    aside,
    badge,
    facts,
    heading,
    muted,
    only_row,
    panel,
    prose,
    side_by_side,
)
from streamlit_app.components.traces import show_traces
from streamlit_app.components.words import dollars, duration, plain, when
from streamlit_app.session import call
from testyard.agent_tasks.actions import follow_up, share_task, steer_task, stop_task
from testyard.agent_tasks.creation import Started
from testyard.agent_tasks.queries import Session, TaskDetail
from testyard.agent_tasks.states import State, Visibility
from testyard.code_tasks.changes import get_change, retry_publishing
from testyard.code_tasks.progress import Progress, progress_of, status_of
from testyard.code_tasks.stages import Stage

STEPS = {Stage.PUSHING: "push the branch", Stage.PROPOSING: "open or update the pull request"}
KINDS = {
    "diagnosis": "Diagnosis",
    "code": "Code task",
    "codemap": "Codemap",
    "eval-codemap": "Evaluated codemap",
    "eval-diagnosis": "Evaluated diagnosis",
}
VISIBILITIES = {
    Visibility.PROJECT: "Everyone in the project",
    Visibility.PRIVATE: "Only me, collaborators and maintainers",
}
LIVE = (State.PENDING, State.RUNNING)


def show_task(detail: TaskDetail) -> None:
    task = detail.task
    progress = call(progress_of, [task.id]).get(task.id) if task.kind == "code" else None
    with side_by_side():
        about = aside(
            f"{KINDS.get(task.kind, task.kind)} #{task.id}",
            (f"started by {task.owner} ", when(task.created_at)),
            task.cluster_id and link("cluster", task.cluster_id, "its cluster"),
            task.visibility is Visibility.PRIVATE and "private",
        )
        heading(
            task.title,
            badge(status_of(task, progress)),
            pull_request(progress),
            about,
            back=("tasks", "Agent tasks"),
        )
        if detail.may_direct:
            _direct(detail, progress)
    failed = task.state is State.FAILED and detail.sessions[-1].reason in ENDINGS
    with st.container():
        if failed:
            show_failure(detail, can_go_on=progress is None or progress.takes_follow_up)
        elif progress and progress.stuck:
            _stuck(detail, progress)
        panel(_progress(detail, with_summary=not failed))
    if task.state in LIVE:
        show_traces(task.id)
        return
    made: dict[str, Callable[[], object]] = {}
    if task.kind == "code":
        made["Patch"] = lambda: show_change(task, call(get_change, task.id))
    elif task.kind == "codemap":
        made["Map"] = lambda: show_codemap(task, detail.may_direct)
    tabs(
        {
            **made,
            "Trace": lambda: show_traces(task.id),
            "Sessions": lambda: show(map(_session, detail.sessions)),
        }
    )


def started(new: Started) -> object:
    return ("Started ", link("task", new.task_id), ".")


def pull_request(progress: Progress | None) -> Markup | None:
    if not (progress and progress.pull_url):
        return None
    name = outside(progress.pull_url, f"Pull request {progress.pull_number}")
    return h("span", name, " ", badge(progress.pull_state or "open"))


def _stuck(detail: TaskDetail, progress: Progress) -> None:
    id = detail.task.id
    with only_row("stuck", id):
        show(
            h("b.toned.red", f"Testyard could not {STEPS.get(progress.stage, 'check the patch')}"),
            prose(plain(progress.problem)),
            muted("The patch is kept. Check that the forge is up, and that its token may write to it."),
        )
        if detail.may_direct:
            done = "A worker will try again within five minutes."
            actions.button("Try again", id, lambda: call(retry_publishing, id), done, icon="replay")


def _progress(detail: TaskDetail, with_summary: bool) -> list[Markup]:
    session, usage = detail.sessions[-1], detail.usage
    attempt = session.attempts[-1]
    running = attempt.state is State.RUNNING
    known = facts(
        {
            "Now": running and ("stopping" if attempt.stop_requested_at else attempt.tool or attempt.status),
            "Heard from": running and when(attempt.heartbeat),
            "Waiting": attempt.state is State.PENDING and "for its turn to run",
            "Ended": session.state is not State.SUCCEEDED and session.reason,
            "Steps": attempt.step,
            "Model": attempt.model,
            "Tokens": usage.tokens and f"{usage.tokens:,}",
            "Cost": usage.cost_usd and dollars(usage.cost_usd),
            "Time": (seconds := _elapsed(detail)) and duration(seconds),
            "Time in the model": usage.seconds and duration(usage.seconds),
        }
    )
    # The summary of a session that was cut short goes on with a digest for the next one's model.
    summary = session.summary if session.state is State.SUCCEEDED else session.summary.partition("\n\n")[0]
    return [known, h("p.prose.summary", summary.strip())] if summary and with_summary else [known]


def _elapsed(detail: TaskDetail) -> float:
    """By the clock, less the waits before and between its attempts."""
    attempts = (attempt for session in detail.sessions for attempt in session.attempts)
    return sum((each.ended_at or time.time()) - each.started_at for each in attempts if each.started_at)


def _direct(detail: TaskDetail, progress: Progress | None) -> None:
    id, version = detail.task.id, detail.task.version
    if detail.task.state in LIVE:
        with actions.asking("Steer", id, "navigation") as form:
            message = form.text("The agent reads this before its next turn", lines=3)
            form.submit("Send", lambda: call(steer_task, id, message(), version), "Sent.")
        actions.button(
            "Stop",
            (id, version),
            lambda: call(stop_task, id, version),
            "Stopping. Its work is saved.",
            icon="stop",
        )
    elif progress is None or progress.takes_follow_up:
        with actions.asking("Follow up", id, "reply") as form:
            request = form.text("What should it do next?", lines=3)
            form.submit(
                "Continue", lambda: call(follow_up, id, request(), version), "A new session has begun."
            )
    with actions.asking("Share", id, "group") as form:
        seen_by = form.one_of("Who sees it?", VISIBILITIES, detail.task.visibility)
        people = form.text("Collaborators", "\n".join(detail.collaborators), "One name on each line", lines=3)
        form.submit(
            "Save", lambda: call(share_task, id, seen_by(), actions.lines_of(people()), version), "Saved."
        )


def _session(session: Session) -> Markup:
    title = (
        h("b", f"Session {session.number}"),
        badge(session.state),
        aside(session.started_by, when(session.created_at), session.reason),
    )
    told = {"Request": [session.request], "Steering": session.steering, "Summary": [session.summary]}
    parts = ((h("h3", name), map(prose, texts)) for name, texts in told.items() if any(texts))
    return h("div.panel.stacked", h("div.row", title), parts)
