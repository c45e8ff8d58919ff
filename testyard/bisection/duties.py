"""Starts the bisections that suites ask for, and carries every bisection on."""

import logging

from sqlalchemy import exists, select

from testyard.batches.queries import specs_of
from testyard.bisection.actions import begin
from testyard.bisection.record import Bisection, Progress
from testyard.bisection.tables import bisections
from testyard.core.actor import SYSTEM
from testyard.core.yard import Duty, Yard
from testyard.triage.onsets import open_onsets
from testyard_base.errors import Conflict, YardError

log = logging.getLogger(__name__)

LOOK_BACK = 86400
AT_A_TIME = 3  # of a project: a night of many new clusters must not fill the queue


def start_asked_for(yard: Yard) -> None:
    onset = open_onsets(yard.store.now() - LOOK_BACK).c
    tried = exists().where(
        bisections.c.cluster_id == onset.cluster_id, bisections.c.bad == onset.first_bad_commit
    )
    due = select(onset.cluster_id, onset.first_bad_batch_id, onset.last_good_commit, onset.project)
    with yard.store.read() as conn:
        found = conn.execute(due.where(~tried).order_by(onset.tests.desc())).all()
        specs = specs_of(conn, {row.first_bad_batch_id for row in found})
    for cluster_id, batch_id, good, project in found:
        if not (specs[batch_id] or {}).get("bisect"):
            continue
        with yard.store.write() as conn:
            running = select(bisections.c.id).filter_by(project=project, state=Progress.RUNNING)
            if len(conn.scalars(running).all()) < AT_A_TIME:
                begin(conn, SYSTEM, cluster_id, batch_id, good)


def carry_all_on(yard: Yard) -> None:
    with yard.store.read() as conn:
        running = conn.execute(select(bisections).filter_by(state=Progress.RUNNING)).mappings().all()
    for row in running:
        from testyard.bisection.rounds import carry_on  # numpy, which `testyard run` does without

        try:
            carry_on(yard, Bisection.of(row))
        except Conflict:
            continue
        except YardError as error:
            log.warning("bisection %s is held up: %s", row["id"], error)


DUTIES = [Duty("start bisections", 10, start_asked_for), Duty("bisect", 1, carry_all_on)]
