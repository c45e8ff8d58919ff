"""Why an agent's session failed, and what to do about it."""

from diagnosis_agent.protocol import Reason
from streamlit_app.components import actions
from streamlit_app.components.markup import h, show
from streamlit_app.components.parts import muted, only_row, prose
from streamlit_app.components.words import plain, sentence
from streamlit_app.session import call
from testyard.agent_tasks.actions import retry_task
from testyard.agent_tasks.queries import TaskDetail

_NARROWER = "Try again to go on from here, or follow up with a narrower request."
ENDINGS: dict[str | None, tuple[str, str]] = {
    Reason.NO_MODEL: ("The model gave no usable answer", "`testyard doctor` tests the model's settings."),
    Reason.STEP_LIMIT: ("The agent ran out of steps", _NARROWER),
    Reason.TIME_LIMIT: ("The agent ran out of time", _NARROWER),
    Reason.COST_LIMIT: ("The agent reached its cost limit", _NARROWER),
    Reason.TOKEN_LIMIT: ("The agent ran out of tokens", _NARROWER),
    Reason.CONTEXT_FULL: ("The model's context was full", _NARROWER),
    Reason.REFUSED: ("The agent could not take this on", "Mend what it names, and try again."),
    Reason.CRASHED: ("The agent crashed", "If it crashes again, report that with the trace."),
    Reason.OUT_OF_MEMORY: ("The agent ran out of memory", "Give its pod profile more, and try again."),
    Reason.BAD_IMAGE: ("The agent's image could not be pulled", "Check its pod profile, and try again."),
    Reason.UNSCHEDULABLE: ("Kubernetes had no room for the agent", "Try again when it has."),
    Reason.NOT_STARTED: ("The agent could not start", "`testyard doctor` checks the set-up."),
    Reason.LOST: ("The agent was lost", "Check that a worker is running, and try again."),
}


def show_failure(detail: TaskDetail, *more: object, can_go_on: bool = True) -> None:
    """For a task whose last session failed for one of the `ENDINGS`."""
    task, session = detail.task, detail.sessions[-1]
    title, advice = ENDINGS[session.reason]
    # The summary goes on with a digest for the next session's model.
    said = sentence(plain(session.summary.partition("\n\n")[0].strip()))
    marked = (h("span.mono", part) if at % 2 else part for at, part in enumerate(advice.split("`")))
    with only_row("failure", task.id):
        show(h("b.toned.red", title), prose(said), muted(marked, " ", more))
        if detail.may_direct and can_go_on:
            actions.button(
                "Try again",
                (task.id, task.version),
                lambda: call(retry_task, task.id, task.version),
                "Trying again.",
                icon="replay",
            )
