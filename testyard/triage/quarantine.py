"""A quarantined test keeps running, but the ways in which it has failed so far fail no batch."""

from sqlalchemy import Connection, select

from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.fields import format_duration
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.triage.arguments import one_line
from testyard.triage.clusters import take_turn
from testyard.triage.results import CatalogueEntry, load_test
from testyard.triage.standings import restate
from testyard.triage.tables import failures, quarantines, red_tests
from testyard_base.errors import BadInput, Conflict


def quarantine_test(
    yard: Yard, actor: Actor, test_id: int, version: int, owner: str, reason: str, seconds: float = 14 * 86400
) -> CatalogueEntry:
    """Starts or renews a quarantine, which ends by itself after `seconds`."""
    with yard.store.write() as conn:
        test = _open(conn, actor, test_id, version)
        given = {"owner": one_line("owner", owner), "reason": one_line("reason", reason, 2000)}
        if not 0 < seconds <= (longest := yard.settings.triage.longest_quarantine):
            raise BadInput(
                f"a quarantine lasts at most {format_duration(longest)} (triage.longest_quarantine)"
            )
        seen = select(failures.c.test_signature).where(failures.c.test_id == test_id).distinct()
        if not (signatures := list(conn.execute(seen).scalars())):
            raise BadInput(f"{test.name} has never failed, so a quarantine would excuse nothing")
        until = clock(conn) + seconds
        conn.execute(quarantines.delete().where(quarantines.c.test_id == test_id))
        row = {"test_id": test_id, "project": test.project, "signatures": signatures, "version": version + 1}
        conn.execute(quarantines.insert(), row | given | {"until": until})
        _excuse(conn, test_id, True)
        return _changed(conn, actor, test, "quarantined", **given, until=until)


def end_quarantine(yard: Yard, actor: Actor, test_id: int, version: int) -> CatalogueEntry:
    with yard.store.write() as conn:
        test = _open(conn, actor, test_id, version)
        if test.quarantined_until is None:
            raise Conflict(f"{test.name} is not quarantined")
        lift(conn, test_id)
        return _changed(conn, actor, test, "quarantine_ended")


def lift(conn: Connection, test_id: int) -> None:
    """The row stays, to carry the version on. The caller holds the project's turn."""
    over = {"until": 0, "signatures": [], "version": quarantines.c.version + 1}
    conn.execute(quarantines.update().where(quarantines.c.test_id == test_id).values(over))
    _excuse(conn, test_id, False)


def _open(conn: Connection, actor: Actor, test_id: int, version: int) -> CatalogueEntry:
    take_turn(conn, load_test(conn, actor, test_id, Role.DEVELOPER).project)
    test = load_test(conn, actor, test_id, Role.DEVELOPER)
    check_version(f"the quarantine of {test.name}", version, test.version)
    return test


def _changed(
    conn: Connection, actor: Actor, test: CatalogueEntry, action: str, **detail: object
) -> CatalogueEntry:
    audit.record(conn, actor, f"test.{action}", f"test:{test.id}", test.project, **detail)
    return load_test(conn, actor, test.id, Role.VIEWER)


def _excuse(conn: Connection, test_id: int, excused: bool) -> None:
    """A cluster needs nobody while all its red tests are excused."""
    conn.execute(red_tests.update().filter_by(test_id=test_id).values(excused=excused))
    restate(conn, set(conn.scalars(select(red_tests.c.cluster_id).filter_by(test_id=test_id))))
