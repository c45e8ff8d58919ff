"""The diagnosis that a person asks for."""

from testyard.agent_tasks.creation import Started, create_task
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.diagnoses.snapshots import diagnosis_task
from testyard.triage.clusters import load_cluster
from testyard_base.errors import BadInput

HINT_BYTES = 1000  # the room that the first prompt has for it


def diagnose_again(yard: Yard, actor: Actor, cluster_id: int, hint: str = "") -> Started:
    """A new diagnosis of a cluster in the latest batch that met it, outside the night's budget."""
    with yard.store.write() as conn:
        actor.require(Role.DEVELOPER, load_cluster(conn, cluster_id).project)
        if not yard.settings.model:
            raise BadInput("a diagnosis by the agent needs a model; set TESTYARD_MODEL where Testyard runs")
        if len(hint.encode()) > HINT_BYTES:
            raise BadInput(f"hint: the limit is {HINT_BYTES:,} bytes; steer the task to say more")
        return create_task(conn, actor, diagnosis_task(yard, conn, cluster_id, hint=hint.strip()))
