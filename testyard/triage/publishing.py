"""The one transaction that makes a batch's results count, with all that follows from them."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, bindparam, select

from failure_analysis.grouping.signatures import Signature
from failure_analysis.reports.cases import Counts
from testyard.core.links import link
from testyard.core.store import clock
from testyard.core.store.bulk import insert_tuples, where_in
from testyard.core.yard import Yard
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key
from testyard.triage import branches, flakes
from testyard.triage.batch_run import BatchRun
from testyard.triage.clustering import Rehearsal, assign
from testyard.triage.clusters import DECIDED, take_turn
from testyard.triage.due_diagnoses import note_due
from testyard.triage.flakes import Rerun
from testyard.triage.red_tests import Members, Shown
from testyard.triage.tables import clusters, failures, intakes, quarantines, sightings


@dataclass(slots=True)
class Failure:
    signature: Signature
    test_id: int | None = None
    position: int | None = None
    rerun: Rerun | None = None
    cluster_id: int = 0
    quarantined: bool = False


def publish(
    yard: Yard,
    conn: Connection,
    run: BatchRun,
    counts: Counts,
    passed: set[int],
    found: list[Failure],
    rehearsal: Rehearsal | None = None,
) -> None:
    take_turn(conn, run.project)
    whole = all(each.test_id for each in found)
    if found:
        homes = assign(conn, run, [each.signature for each in found], rehearsal)
        for each, home in zip(found, homes, strict=True):
            each.cluster_id = home
        _apply_quarantines(yard, conn, run, found)
    red = {each.test_id for each in found if each.test_id and each.signature.case.red}
    flaky = _store_failures(conn, run, found, flakes.elsewhere(conn, run, red))
    earlier = flakes.review_peers(conn, run, passed, red)
    members: dict[int, dict[int | None, bool]] = defaultdict(dict)
    for each in found:
        tests = members[each.cluster_id]
        tests[each.test_id] = each.quarantined and tests.get(each.test_id, True)
    _note_latest(conn, run, members)
    shown = Shown(dict(members), passed, _superseding(conn, found, flaky), whole)
    marks = branches.take_account(conn, run, shown)
    rows = [(id, len(tests.keys() - {None}), marks[id].value) for id, tests in members.items()]
    insert_tuples(conn, sightings, "cluster_id tests mark", rows, batch_id=run.batch_id)
    described = {name: value for name, value in asdict(run).items() if name in intakes.c}
    conn.execute(intakes.insert(), {**described, **asdict(counts), "whole": whole, "at": clock(conn)})
    flakes.count_flakes(conn, flaky | {test for test, _, _ in earlier})
    note_due(conn, run.project, {(cluster_id, batch_id) for _, cluster_id, batch_id in earlier})


def _superseding(conn: Connection, found: list[Failure], flaky: set[int]) -> set[int]:
    """A cause never leaves the inbox behind one that nobody will look at."""
    ruled_on = select(clusters.c.id).where(clusters.c.source.in_(DECIDED))
    handled = {row.id for row in where_in(conn, ruled_on, clusters.c.id, {each.cluster_id for each in found})}
    alarming = (each.test_id for each in found if not each.quarantined and each.cluster_id not in handled)
    return set(filter(None, alarming)) - flaky


def _apply_quarantines(yard: Yard, conn: Connection, run: BatchRun, found: list[Failure]) -> None:
    query = select(quarantines).where(quarantines.c.until > clock(conn))
    held = {
        row.test_id: row
        for row in where_in(conn, query, quarantines.c.test_id, {f.test_id or 0 for f in found})
    }
    for each in found:
        if not (quarantine := held.get(each.test_id)):
            continue
        signature = each.signature
        each.quarantined = signature.test_key in quarantine.signatures
        if not each.quarantined and run.mainline and not run.sick:
            title = f"The quarantined test {signature.case.id} fails in a new way"
            notice = Notice(
                run.project, title, signature.line, link(yard.settings, "cluster", each.cluster_id)
            )
            key = Key("test", quarantine.test_id, each.cluster_id, "test.new_signature")
            alert(yard, conn, key, notice, quarantine.owner)


def _store_failures(
    conn: Connection, run: BatchRun, found: list[Failure], in_peers: dict[int, Rerun]
) -> set[int]:
    """Returns the tests that also passed on this commit."""
    rows, flaky = [], set()
    for each in found:
        rerun = flakes.judged(each.rerun, in_peers.get(each.test_id or 0))
        place = (run.batch_id, each.position, each.test_id, each.cluster_id)
        keys = (each.signature.key, each.signature.test_key, each.signature.line)
        rows.append((*place, *keys, each.rerun and each.rerun.value, rerun and rerun.value, each.quarantined))
        if each.test_id and rerun is Rerun.PASSED:
            flaky.add(each.test_id)
    names = "batch_id position test_id cluster_id signature test_signature error own_rerun rerun quarantined"
    insert_tuples(conn, failures, names, rows)
    return flaky


def _note_latest(conn: Connection, run: BatchRun, members: Members) -> None:
    """A merge request's batch describes only the clusters that no branch has."""
    if not members:
        return
    update = clusters.update().where(clusters.c.id == bindparam("cluster"))
    update = update.values(last_seen=clock(conn), last_batch_id=run.batch_id)
    conn.execute(
        update if run.mainline else update.where(clusters.c.mark.is_(None)),
        [
            {"cluster": id, "tests": len(tests.keys() - {None}), "excused": all(tests.values())}
            for id, tests in members.items()
        ],
    )
