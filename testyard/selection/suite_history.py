"""Loads what the store knows of a suite, and teaches it what a change broke."""

from bisect import bisect_left
from collections.abc import Collection
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, Subquery, select

from testyard.batches.queries import counting_batches
from testyard.selection.funnel import Funnel, Known
from testyard.selection.ranker import HISTORY, SIGNALS, Weights
from testyard.selection.signals import Breakage, Candidate
from testyard.selection.tables import breakages, selection_checks, selection_weights, test_notes
from testyard.suites.suite import Suite
from testyard.triage.catalogue import runnable_tests
from testyard.triage.history import intakes_of
from testyard_base.sql import insert_if_new

MAX_REMEMBERED = 1000  # files, and failures, of one change


def load_known(conn: Connection, suite: Suite, branch: str | None = None) -> Known:
    past = select(breakages.c.files, breakages.c.failed).filter_by(project=suite.project, suite=suite.name)
    latest = conn.execute(past.order_by(breakages.c.id.desc()).limit(HISTORY)).all()
    run = last_whole_run(conn, suite, branch or suite.branch)
    reports = list(intakes_of(conn, batch_ids_of(conn, run))) if run else []
    tests = runnable_tests(suite.project, suite.name, reports, run.last_test_id if run else 0)
    marks = select(selection_checks.c.last_test_id).filter_by(project=suite.project, suite=suite.name)
    nights = sorted(conn.scalars(marks.order_by(selection_checks.c.id.desc()).limit(HISTORY)))
    return Known(
        tests=_candidates(conn, suite, tests, nights),
        history=[Breakage(tuple(row.files), tuple(row.failed)) for row in reversed(latest)],
        weights=_weights(conn, suite),
        new_after=len(nights) - 1,
        runs_files=suite.chooser.runs_files if suite.chooser else suite.id_pattern.startswith("{file}"),
    )


def last_whole_run(conn: Connection, suite: Suite, branch: str | None) -> Row[Any] | None:
    runs = select(selection_checks).filter_by(project=suite.project, suite=suite.name)
    runs = runs.filter_by(branch=branch) if branch else runs
    return conn.execute(runs.order_by(selection_checks.c.submission_id.desc()).limit(1)).first()


def batch_ids_of(conn: Connection, run: Row[Any]) -> list[int]:
    return [each.id for each in counting_batches(conn, run.submission_id, suite=run.suite, branch=run.branch)]


def _candidates(conn: Connection, suite: Suite, tests: Subquery, nights: list[int]) -> list[Candidate]:
    """A test's age is counted in whole runs, each known by the last test that had been catalogued."""
    columns = tests.c.runner_id, tests.c.name, tests.c.file, tests.c.duration, tests.c.id
    query = select(*columns, test_notes.c.module, test_notes.c.scenario)
    query = query.outerjoin_from(tests, test_notes, test_notes.c.test_id == tests.c.id)
    is_pytest = suite.id_pattern == "pytest"
    found: dict[str, Candidate] = {}
    for test_id, name, file, seconds, number, module, scenario in conn.execute(query.order_by(tests.c.id)):
        classname, _, case = name.partition("::")
        path = test_id.partition("::")[0] if is_pytest else file or _as_path(classname or case)
        if twin := found.get(test_id):  # a runner that takes only classes or files
            found[test_id] = twin._replace(seconds=twin.seconds + seconds)
        else:
            added = bisect_left(nights, number)
            found[test_id] = Candidate(test_id, path, module or "", scenario or case, seconds, added)
    return list(found.values())


def _as_path(classname: str) -> str:
    return classname if "/" in classname else classname.partition("$")[0].replace(".", "/")


def _weights(conn: Connection, suite: Suite) -> Weights:
    row = conn.execute(select(selection_weights).filter_by(project=suite.project, suite=suite.name)).first()
    if row and row.signals == list(SIGNALS):
        return Weights(np.array(row.weights), np.array(row.certainty))
    return Weights()


def learn(
    conn: Connection,
    suite: Suite,
    commit: str,
    funnel: Funnel,
    failed: Collection[str],
    ran: Collection[str] | None = None,
) -> None:
    """Learns once from a commit. A test that never `ran` is not taken to have passed."""
    positions = funnel.catalogue.positions
    rows = list(positions) if ran is None else [test for test in ran if test in positions]
    red = [row for row, test in enumerate(rows) if test in failed]
    if not red:
        return
    key = {"project": suite.project, "suite": suite.name}
    lesson = {
        "files": funnel.diff.paths[:MAX_REMEMBERED],
        "failed": [rows[row] for row in red[:MAX_REMEMBERED]],
    }
    if not conn.execute(insert_if_new(breakages), {**key, "commit": commit, **lesson}).rowcount:
        return
    weights = _weights(conn, suite).after(funnel.ranking.signals[[positions[test] for test in rows]], red)
    learnt = {
        "signals": list(SIGNALS),
        "weights": weights.values.tolist(),
        "certainty": weights.certainty.tolist(),
    }
    conn.execute(insert_if_new(selection_weights), {**key, **learnt})
    conn.execute(selection_weights.update().filter_by(**key).values(learnt))
