"""A diagnosis that says preserve asks the pool to hold the batch's machines."""

from sqlalchemy import Connection, exists, select

from testyard.batches.states import AdvancedBy, Origin
from testyard.batches.tables import batches
from testyard.core.yard import Yard
from testyard.diagnoses.tables import diagnosis_links
from testyard.machines import reserving
from testyard.triage.tables import clusters, diagnoses

# Nobody comes in the morning to look at the machines of these.
NEVER_HELD = (Origin.BISECTION, Origin.MERGE_REQUEST, Origin.CODE_TASK)


def hold(conn: Connection, batch_id: int, cluster_id: int, reason: str) -> bool:
    """False if the batch's machines are gone, or are not to be held."""
    facts = select(batches.c.origin, batches.c.driver, batches.c.owner).where(batches.c.id == batch_id)
    batch = conn.execute(facts).one()
    # After `testyard run` no worker is left to end a hold, and the next run would find its machines taken.
    if batch.origin in NEVER_HELD or batch.driver == AdvancedBy.CALLER:
        return False
    return reserving.preserve(conn, batch_id, reason[:1000], owner=batch.owner, cluster=cluster_id)


def hold_by_rules(yard: Yard, batch_id: int) -> bool:
    """Follows the batch's rule-based diagnoses that stand, and that no run is about to replace."""
    links = diagnosis_links.c
    has_run = exists().where(links.batch_id == batch_id, links.cluster_id == clusters.c.id, links.task_id > 0)
    advice = diagnoses.c.report["machine", "action"].as_string()
    standing = (
        select(clusters.c.id, diagnoses.c.report["machine", "reason"].as_string())
        .join(
            clusters, (clusters.c.id == diagnoses.c.cluster_id) & (clusters.c.diagnosis_id == diagnoses.c.id)
        )
        .where(
            diagnoses.c.batch_id == batch_id, diagnoses.c.source == "rules", advice == "preserve", ~has_run
        )
    )
    with yard.store.read() as conn:
        advised = conn.execute(standing).all()
    if not advised:
        return False
    with yard.store.write() as conn:
        return any(hold(conn, batch_id, cluster_id, reason) for cluster_id, reason in advised)
