"""Each whole run of a suite shows what selection would have missed, and teaches the ranking."""

import logging
from typing import Any

from sqlalchemy import Connection, Row, exists, func, select

from testyard.batches.states import Origin, Outcome, State
from testyard.batches.tables import batches, test_lists
from testyard.core.store.inserts import insert_if_new
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.selection.diffs import diff_between
from testyard.selection.tables import selection_checks
from testyard.suites.suite import Suite
from testyard.triage.tables import failures, flaky_tests, intakes, tests
from testyard_base.errors import BadInput

log = logging.getLogger(__name__)

LOOK_BACK = 86400
MISSES_KEPT = 50


def check_whole_runs(yard: Yard) -> None:
    since = yard.store.now() - LOOK_BACK
    run = batches.c.submission_id, batches.c.suite, batches.c.branch
    checked = exists().where(*(selection_checks.c[column.name] == column for column in run))
    due = select(*run).where(
        batches.c.finished_at > since,
        batches.c.origin.in_((Origin.PLAN, Origin.MANUAL)),
        batches.c.commit.is_not(None),
        batches.c.branch.is_not(None),
        batches.c.trusted,
        ~batches.c.is_build,
        ~checked,
    )
    with yard.store.read() as conn:
        found = [_if_whole(conn, each) for each in conn.execute(due.distinct().order_by(*run)).all()]
    for batch in filter(None, found):
        _check(yard, batch)


def _if_whole(conn: Connection, run: Row[Any, Any, Any]) -> Row[Any] | None:
    """One of the run's batches, if they have all ended and between them reported on the entire suite."""
    members = conn.execute(
        select(batches, intakes.c.whole, intakes.c.sick, func.max(batches.c.finished_at).over().label("at"))
        .where(*(batches.c[name] == value for name, value in run._mapping.items()))
        .where(~batches.c.is_build, batches.c.retried_by.is_(None))
        .outerjoin(intakes, intakes.c.batch_id == batches.c.id)
    ).all()
    answered = all(
        each.state == State.DONE
        and each.outcome in (Outcome.PASSED, Outcome.FAILED)
        and each.whole
        and not each.sick
        for each in members
    )
    if not (answered and members[0].spec):
        return None
    cells = Suite.model_validate(members[0].spec).cells()
    requested = conn.scalar(select(test_lists.c.requested).where(test_lists.c.id == members[0].test_list_id))
    return members[0] if not requested and len(members) == len(cells) * members[0].shards else None


def _check(yard: Yard, batch: Row[Any]) -> None:
    from testyard.selection.funnel import Funnel  # numpy, which `testyard run` does without
    from testyard.selection.memory import last_whole_run, learn, load_known
    from testyard.selection.rules import parse_rules

    suite = Suite.model_validate(batch.spec)
    row = {
        name: batch._mapping[name] for name in ("submission_id", "project", "suite", "branch", "commit", "at")
    }
    with yard.store.read() as conn:
        last = last_whole_run(conn, suite, batch.branch)
        row.update(last_test_id=conn.scalar(select(func.max(tests.c.id))) or 0)
        known = load_known(conn, suite, batch.branch)
        broken = _red(conn, batch) - _red(conn, last) if last else set()
    funnel = None
    if last and last.submission_id < batch.submission_id and last.commit != batch.commit and known.tests:
        try:
            mirror = repositories.mirror(yard, batch.repository, having=batch.commit)
            diff = diff_between(mirror, last.commit, batch.commit)
            funnel = Funnel(known, diff, parse_rules(diff.rules)) if diff.files else None
        except BadInput as error:
            log.warning("selection is not measured on submission %s: %s", batch.submission_id, error)
    if last and funnel:
        selection = funnel.select(yard.settings.selection)
        missed = sorted(test for test in broken if not selection.runs(test))
        row.update(base=last.commit, files=len(funnel.diff.files), total=selection.total, broken=len(broken))
        row.update(selected=selection.count, missed=len(missed), missed_tests=missed[:MISSES_KEPT])
    with yard.store.write() as conn:
        if conn.execute(insert_if_new(selection_checks), row).rowcount and funnel:
            learn(conn, suite, batch.commit, funnel, broken)


def _red(conn: Connection, run: Row[Any]) -> set[str]:
    """Without flaky tests, which no selection could foresee."""
    mine = select(batches.c.id).filter_by(submission_id=run.submission_id, suite=run.suite, branch=run.branch)
    flaky = failures.c.test_id.in_(select(flaky_tests.c.test_id)) & failures.c.rerun.is_distinct_from(
        "failed"
    )
    red = select(tests.c.runner_id).join(failures, failures.c.test_id == tests.c.id)
    return set(conn.scalars(red.where(failures.c.batch_id.in_(mine.filter_by(retried_by=None)), ~flaky)))
