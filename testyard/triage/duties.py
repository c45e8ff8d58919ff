"""Triage's recurring jobs."""

from sqlalchemy import select

from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.links import link
from testyard.core.store import clock
from testyard.core.yard import Duty, Yard
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key
from testyard.triage.clusters import UNFIXED, Mark, take_turn
from testyard.triage.quarantine import lift
from testyard.triage.red_tests import Redness, awaits_machine
from testyard.triage.sick_machine_runs import discount_sick_runs
from testyard.triage.standings import restate
from testyard.triage.tables import cluster_suites, clusters, quarantines, red_tests, tests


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
    place = cluster_suites.c["cluster_id", "branch", "suite"]
    with yard.store.read() as conn:
        quiet = select(*place, clusters.c.project).join(
            clusters, clusters.c.id == cluster_suites.c.cluster_id
        )
        quiet = quiet.where(
            cluster_suites.c.mark.in_(UNFIXED),
            cluster_suites.c.last_seen < clock(conn) - yard.settings.triage.quiet_after,
        )
        rows = conn.execute(quiet).all()
    for row in rows:
        this = {"cluster_id": row.cluster_id, "branch": row.branch, "suite": row.suite}
        with yard.store.write() as conn:
            take_turn(conn, row.project)
            if conn.execute(quiet.where(*(column == this[column.name] for column in place))).first():
                conn.execute(cluster_suites.update().filter_by(**this).values(mark=Mark.QUIET))
                conn.execute(red_tests.delete().filter_by(**this))
                restate(conn, [row.cluster_id], closing=Mark.QUIET)


def close_mended_faults(yard: Yard) -> None:
    """A machine's fault is fixed once its suite has run again and the machine is back in service."""
    out = red_tests.c.state == Redness.MACHINE_OUT
    with yard.store.read() as conn:
        rows = conn.execute(select(red_tests.c.cluster_id, red_tests.c.project).where(out).distinct()).all()
        mended = [row for row in rows if not awaits_machine(conn, row.cluster_id)]
    for cluster_id, project in mended:
        with yard.store.write() as conn:
            take_turn(conn, project)
            conn.execute(red_tests.delete().where(out, red_tests.c.cluster_id == cluster_id))
            restate(conn, [cluster_id])


DUTIES = [
    Duty("expire quarantines", 60, expire_quarantines),
    Duty("discount sick runs", 30, discount_sick_runs),
    Duty("close mended faults", 30, close_mended_faults),
    Duty("close quiet clusters", 3600, close_quiet_clusters),
]
