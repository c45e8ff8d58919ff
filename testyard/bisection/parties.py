"""Bisections that search the same commits with the same suite form a party, and share every run."""

from collections import defaultdict
from collections.abc import Hashable

from sqlalchemy import Connection, select

from testyard.batches.batch import load_batch, load_setup
from testyard.bisection.record import Bisection, Progress, Result
from testyard.bisection.tables import bisections

LARGEST_PARTY = 10  # each member brings its tests to every run


def running_parties(conn: Connection, **only: object) -> list[list[Bisection]]:
    query = select(bisections).filter_by(state=Progress.RUNNING, **only).order_by(bisections.c.id)
    parties = defaultdict(list)
    for bisection in map(Bisection.of, conn.execute(query).mappings().all()):
        # Another's test that crashes may be what keeps this one from an answer.
        alone = any(run.result is Result.UNCLEAR for run in bisection.runs)
        ground = ground_of(conn, bisection.batch_id, bisection.good)
        parties[ground, bisection.on_budget, bool(bisection.tests), alone and bisection.id].append(bisection)
    return [party[:LARGEST_PARTY] for party in parties.values()]


def ground_of(conn: Connection, batch_id: int, good: str) -> Hashable:
    batch, setup = load_batch(conn, batch_id), load_setup(conn, batch_id)
    suite = (
        batch.project,
        batch.suite,
        batch.is_build,
        setup.configuration,
        batch.trusted,
        setup.gets_secrets,
    )
    return *suite, batch.branch, good, batch.commit
