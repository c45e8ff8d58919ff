"""A diagnosis that says preserve asks the pool to hold the batch's machines."""

from sqlalchemy import Connection, select

from testyard.batches.batch import load_batch, load_setup
from testyard.batches.states import AdvancedBy, Origin
from testyard.core.yard import Yard
from testyard.diagnoses.tables import diagnosis_links
from testyard.machines import reserving
from testyard.triage.diagnoses import preserved_by_rules

# Nobody comes in the morning to look at the machines of these.
NEVER_HELD = (Origin.BISECTION, Origin.MERGE_REQUEST, Origin.CODE_TASK, Origin.PATCH, Origin.REPEAT)


def hold(conn: Connection, batch_id: int, cluster_id: int, reason: str) -> bool:
    """False if the batch's machines are gone, or are not to be held."""
    batch, setup = load_batch(conn, batch_id), load_setup(conn, batch_id)
    if batch.origin in NEVER_HELD or (setup.spec or {}).get("preserve") == "never":
        return False
    # After `testyard run` no worker is left to end a hold, and the next run would find its machines taken.
    if setup.advanced_by == AdvancedBy.CALLER:
        return False
    return reserving.preserve(conn, batch_id, reason[:1000], owner=batch.owner, cluster=cluster_id)


def hold_by_rules(yard: Yard, batch_id: int) -> bool:
    """Follows the batch's rule-based diagnoses that stand, and that no run is about to replace."""
    links = diagnosis_links.c
    with_run = select(links.cluster_id).where(links.batch_id == batch_id, links.task_id > 0)
    with yard.store.read() as conn:
        advised = preserved_by_rules(conn, batch_id, with_run)
    if not advised:
        return False
    with yard.store.write() as conn:
        return any(hold(conn, batch_id, cluster_id, reason) for cluster_id, reason in advised)
