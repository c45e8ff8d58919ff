"""Each whole run of a suite shows what selection would have missed, and teaches the ranking."""

import logging
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from testyard.batches.batch import Batch, batch_view, load_setup
from testyard.batches.queries import counting_batches
from testyard.batches.states import Origin, Outcome, State
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.selection.diffs import diff_between
from testyard.selection.tables import selection_checks
from testyard.suites.suite import Suite
from testyard.triage.catalogue import last_test_id
from testyard.triage.history import intakes_of, steady_failures
from testyard_base.errors import BadInput
from testyard_base.sql import insert_if_new

log = logging.getLogger(__name__)

LOOK_BACK = 86400
MISSES_KEPT = 50


def check_whole_runs(yard: Yard) -> None:
    since, batches = yard.store.now() - LOOK_BACK, batch_view()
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
    for suite, members in filter(None, found):
        _check(yard, suite, members)


def _if_whole(conn: Connection, run: Row[Any, Any, Any]) -> tuple[Suite, list[Batch]] | None:
    """The run's suite and batches, if they have all ended and between them reported on the entire suite."""
    members = counting_batches(conn, run.submission_id, suite=run.suite, branch=run.branch)
    if not all(
        each.state is State.DONE and each.outcome in (Outcome.PASSED, Outcome.FAILED) for each in members
    ):
        return None
    intakes = intakes_of(conn, [each.id for each in members]).values()
    setup = load_setup(conn, members[0].id)
    if (
        setup.requested
        or not setup.spec
        or sum(each.whole and not each.sick for each in intakes) < len(members)
    ):
        return None
    suite = Suite.model_validate(setup.spec)
    return (suite, members) if len(members) == len(suite.cells()) * members[0].shards else None


def _check(yard: Yard, suite: Suite, members: list[Batch]) -> None:
    from testyard.selection.funnel import Funnel  # numpy, which `testyard run` does without
    from testyard.selection.rules import parse_rules
    from testyard.selection.suite_history import batch_ids_of, last_whole_run, learn, load_known

    batch = members[0]
    assert batch.commit
    row = {name: getattr(batch, name) for name in ("submission_id", "project", "suite", "branch", "commit")}
    row.update(at=max(each.finished_at or 0 for each in members))
    with yard.store.read() as conn:
        last = last_whole_run(conn, suite, batch.branch)
        row.update(last_test_id=last_test_id(conn))
        known = load_known(conn, suite, batch.branch)
        red = steady_failures(conn, [each.id for each in members])
        broken = red - steady_failures(conn, batch_ids_of(conn, last)) if last else set()
    funnel = None
    if last and last.submission_id < batch.submission_id and last.commit != batch.commit and known.tests:
        try:
            mirror = repositories.mirror(yard, batch.repository or "", having=batch.commit)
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
