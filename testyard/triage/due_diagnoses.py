"""Clusters that the rules must diagnose again. They are noted with the change, so no crash loses one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select

from testyard.core.store.bulk import chunks, insert_tuples
from testyard.core.yard import Yard
from testyard.triage.batch_run import load_batch_run
from testyard.triage.catalogue import Transaction
from testyard.triage.tables import due_diagnoses


def note_due(conn: Connection, project: str, seen: Iterable[tuple[int, int]], problem: str = "") -> None:
    """`seen` has clusters, each with the batch to diagnose it in. `problem` is that batch's machine's."""
    insert_tuples(conn, due_diagnoses, "cluster_id batch_id", sorted(seen), project=project, problem=problem)


def diagnose_due(yard: Yard, project: str | None = None, transaction: Transaction | None = None) -> None:
    query = select(due_diagnoses).order_by(due_diagnoses.c.id)
    by_batch = defaultdict(list)
    with yard.store.read() as conn:
        for row in conn.execute(query.filter_by(project=project) if project else query):
            by_batch[row.batch_id].append(row)
        runs = [load_batch_run(conn, batch_id) for batch_id in by_batch]
    for run in runs:
        from testyard.triage.rule_diagnoses import diagnose_clusters

        rows = by_batch[run.batch_id]
        problems = sorted({row.problem for row in rows} - {""})
        done = _striking_off(transaction or yard.store.write, [row.id for row in rows])
        diagnose_clusters(yard, done, run, {row.cluster_id for row in rows}, None, problems)


def _striking_off(transaction: Transaction, ids: list[int]) -> Transaction:
    @contextmanager
    def wrapped() -> Iterator[Connection]:
        with transaction() as conn:
            yield conn
            for some in chunks(ids):
                conn.execute(due_diagnoses.delete().where(due_diagnoses.c.id.in_(some)))

    return wrapped
