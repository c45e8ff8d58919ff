"""What the agent is doing about a cluster, or has said of it, where the standing diagnosis does not tell."""

from failure_analysis.diagnosis import Verdict
from streamlit_app.components import actions
from streamlit_app.components.endings import ENDINGS, show_failure
from streamlit_app.components.markup import h, link, show
from streamlit_app.components.parts import aside, callout, only_row, prose
from streamlit_app.components.words import when
from streamlit_app.session import call, may
from testyard.agent_tasks.queries import get_task, list_tasks
from testyard.agent_tasks.states import UNFINISHED, State
from testyard.triage.clusters import DECIDED
from testyard.triage.details import ClusterDetail
from testyard.triage.verdicts import give_verdict


def show_second_opinion(detail: ClusterDetail) -> None:
    for task in call(list_tasks, "diagnosis", cluster_id=detail.cluster.id, limit=1).items:
        steps, standing = link("task", task.id, "See its steps."), detail.diagnosis
        decided_since = standing and standing.source in DECIDED and standing.at > task.updated_at
        if task.state in UNFINISHED:
            doing = "is diagnosing this" if task.state is State.RUNNING else "will diagnose this in its turn"
            callout("blue", f"The agent {doing}. ", steps)
        elif task.state is State.FAILED and not decided_since:
            failed = call(get_task, task.id)
            if failed.sessions[-1].reason in ENDINGS:
                show_failure(failed, steps)
    _overruled(detail)


def _overruled(detail: ClusterDetail) -> None:
    if (later := detail.overruled) is None:
        return
    cluster, verdict = detail.cluster, later.report.verdict
    if verdict is Verdict.INCONCLUSIVE:
        title = h("b", "The agent looked again, and came to no conclusion")
    elif verdict is cluster.verdict:
        title = h("b.toned.green", "The agent looked again, and agrees")
    else:
        title = h("b.toned.amber", f"The agent disagrees: it says {verdict.label}")
    with only_row("overruled", later.id):
        show(title, prose(later.report.summary), aside(later.author, when(later.at)))
        if verdict not in (cluster.verdict, Verdict.INCONCLUSIVE) and may(cluster.project):
            seen = (cluster.id, cluster.version)
            actions.button(
                "Take its verdict",
                seen,
                lambda: call(give_verdict, *seen, verdict, later.report.summary),
                "Verdict corrected.",
            )
