"""Triage's recurring jobs."""

from sqlalchemy import select

from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.links import link
from testyard.core.store import clock
from testyard.core.yard import Duty, Yard
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key
from testyard.triage.clusters import OPEN, Mark, Tier, rerank, take_turn
from testyard.triage.quarantine import lift
from testyard.triage.sick_machine_runs import discount_sick_runs
from testyard.triage.tables import cluster_branches, clusters, quarantines, red_tests, tests


def expire_quarantines(yard: Yard) -> None:
    """A quarantine stops excusing at its expiry with no help. This tells its owner, and updates the inbox."""
    with yard.store.read() as conn:
        due = select(quarantines, tests.c.name).join(tests, tests.c.id == quarantines.c.test_id)
        due = due.where(quarantines.c.until > 0, quarantines.c.until <= clock(conn))
        rows = conn.execute(due).all()
    for row in rows:
        with yard.store.write() as conn:
            take_turn(conn, row.project)
            if not conn.execute(due.where(quarantines.c.test_id == row.test_id)).first():
                continue
            lift(conn, row.test_id)
            audit.record(conn, SYSTEM, "test.quarantine_expired", f"test:{row.test_id}", row.project)
            title = f"The quarantine of {row.name} has ended"
            notice = Notice(row.project, title, row.reason, link(yard.settings, "test", row.test_id))
            alert(
                yard,
                conn,
                Key("test", row.test_id, row.version, "test.quarantine_expired"),
                notice,
                row.owner,
            )


def close_quiet_clusters(yard: Yard) -> None:
    """A test that was deleted or renamed never passes, and its cluster would stay open for ever."""
    with yard.store.read() as conn:
        unseen = clusters.c.last_seen < clock(conn) - yard.settings.triage.quiet_after
        quiet = select(clusters.c.id, clusters.c.project).where(clusters.c.rank >= Tier.HANDLED.floor, unseen)
        rows = conn.execute(quiet).all()
    for cluster_id, project in rows:
        with yard.store.write() as conn:
            take_turn(conn, project)
            if conn.execute(quiet.where(clusters.c.id == cluster_id)).first():
                still_open = (cluster_branches.c.cluster_id == cluster_id, cluster_branches.c.mark.in_(OPEN))
                conn.execute(cluster_branches.update().where(*still_open).values(mark=Mark.QUIET))
                conn.execute(red_tests.delete().where(red_tests.c.cluster_id == cluster_id))
                rerank(conn, [cluster_id])


DUTIES = [
    Duty("expire quarantines", 60, expire_quarantines),
    Duty("discount sick runs", 30, discount_sick_runs),
    Duty("close quiet clusters", 3600, close_quiet_clusters),
]
