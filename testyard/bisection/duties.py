"""Starts a bisection for each cluster that has just broken, and carries every bisection on."""

import logging
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from testyard.batches.batch import batch_view
from testyard.batches.queries import specs_of
from testyard.batches.states import LIVE
from testyard.bisection.actions import begin
from testyard.bisection.allowance import NIGHT, rents_machines
from testyard.bisection.parties import LARGEST_PARTY, ground_of, running_parties
from testyard.bisection.tables import bisections
from testyard.core.actor import SYSTEM
from testyard.core.yard import Duty, Yard
from testyard.suites.suite import Suite
from testyard.triage.clusters import RECURRING
from testyard.triage.onsets import open_onsets
from testyard_base.errors import Conflict, YardError

log = logging.getLogger(__name__)

AT_A_TIME = 3  # parties of a project: a night of many new clusters must not fill the queue

type Onset = Row[*tuple[Any, ...]]


def start_due(yard: Yard) -> None:
    onsets, batch = open_onsets(yard.store.now() - NIGHT), batch_view().c
    onset = onsets.c
    tried = exists().where(
        bisections.c.cluster_id == onset.cluster_id, bisections.c.bad == onset.first_bad_commit
    )
    # Once its whole submission has ended, all the clusters that could share its runs are known.
    unfinished = exists().where(batch.submission_id == onset.submission_id, batch.state.in_(LIVE))
    due = select(onsets, unfinished.label("unfinished")).where(~tried)
    with yard.store.read() as conn:
        found = conn.execute(due.order_by(onset.tests.desc(), onset.cluster_id)).all()
        specs = specs_of(conn, {row.bad_batch_id for row in found})
    suites = {id: Suite.model_validate(spec) for id, spec in specs.items() if spec}
    wanted = [(row, suites[row.bad_batch_id]) for row in found if row.bad_batch_id in suites]
    if wanted := [(row, suite) for row, suite in wanted if _is_wanted(yard, row, suite)]:
        with yard.store.write() as conn:
            _start(conn, wanted)


def _is_wanted(yard: Yard, onset: Onset, suite: Suite) -> bool:
    if suite.bisect is not None:
        return suite.bisect
    pointless = onset.verdict in RECURRING or onset.known_issue_id
    return yard.settings.selection.prove and not (
        pointless or onset.unfinished or rents_machines(yard, suite)
    )


def _start(conn: Connection, wanted: list[tuple[Onset, Suite]]) -> None:
    sizes: dict[tuple[str, bool], dict[object, int]] = {}
    for onset, suite in wanted:
        project, on_budget = kind = onset.project, suite.bisect is None
        if kind not in sizes:
            parties = running_parties(conn, project=project, on_budget=on_budget)
            sizes[kind] = {ground_of(conn, each[0].batch_id, each[0].good): len(each) for each in parties}
        there, ground = sizes[kind], ground_of(conn, onset.bad_batch_id, onset.good)
        if there[ground] < LARGEST_PARTY if ground in there else len(there) < AT_A_TIME:
            begin(conn, SYSTEM, onset.cluster_id, onset.bad_batch_id, onset.good, on_budget=on_budget)
            there[ground] = there.get(ground, 0) + 1


def carry_all_on(yard: Yard, **only: object) -> None:
    with yard.store.read() as conn:
        parties = running_parties(conn, **only)
    for party in parties:
        from testyard.bisection.rounds import carry_on  # numpy, which an idle worker does without

        try:
            carry_on(yard, party)
        except Conflict:
            continue
        except YardError as error:
            log.warning("bisection %s is held up: %s", party[0].id, error)


DUTIES = [Duty("start bisections", 10, start_due), Duty("bisect", 1, carry_all_on)]
