"""Gives each batch an Airflow run, and keeps the two in agreement."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from testyard.batches.batch import load_batch
from testyard.batches.cancel import ask_to_cancel
from testyard.batches.queries import counting_batches
from testyard.batches.states import LIVE, UNFINISHED, AdvancedBy, Step
from testyard.batches.submit import Submission, Submitted, airflow_actor, order_for, place
from testyard.batches.tables import batches
from testyard.core.actor import Actor
from testyard.core.airflow_api import RUN_ENDED, Airflow, airflow
from testyard.core.concurrency import polling_turns
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard_base.errors import BadInput

DAG_ID = "regression"
ASK_EVERY_SECONDS = 15
STOPPED = "its run was stopped in Airflow"


def dispatch(yard: Yard, client: Airflow) -> None:
    """Triggers a run for each batch that has none. A repeat names the same run, so it is harmless."""
    unsent = (
        batches.c.state.in_(LIVE),
        batches.c.driver == AdvancedBy.WORKER,
        batches.c.cancelled_by.is_(None),
    )
    for row in _to_ask_about(yard, *unsent):
        run_id = run_name(row.suite, row.id, row.generation)
        if client.ensure_run(DAG_ID, run_id, {"batch_id": row.id}):
            adopt(yard, row.id, DAG_ID, run_id)
        else:  # that run was another batch's: a restored store gives out ids again
            _want_another_run(yard, row)


def run_name(suite: str, batch_id: int, generation: int) -> str:
    """Airflow takes only some characters in a run's id."""
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', suite):.100}_batch_{batch_id}_{generation}"


def is_dispatched(run_id: str, batch_id: int | None) -> bool:
    """Whether the worker made this run for this batch. A run that a person starts has a whole submission."""
    return bool(re.search(rf"(^|_)batch_{batch_id}_\d+$", run_id))


def adopt(yard: Yard, batch_id: int, dag_id: str, run_id: str) -> None:
    """Has the run advance the batch, unless another already does."""
    with yard.store.write() as conn:
        _adopt(conn, batch_id, dag_id, run_id)


def submit_from_run(actor: Actor, yard: Yard, request: Submission, dag_id: str, run_id: str) -> int:
    """Submits for a run started in Airflow, which adopts the first batch before the worker sees it."""

    def adopt_first(conn: Connection, submitted: Submitted) -> None:
        _adopt(conn, submitted.batch_ids[0], dag_id, run_id)

    return place(yard, [order_for(actor, yard, request)], actor, request.key, then=adopt_first).batch_ids[0]


def run_ended(yard: Yard, batch_id: int, run_id: str) -> None:
    """A run that ends before its verdict was stopped by someone, so what it stands for is cancelled."""
    with yard.store.read() as conn:
        batch = load_batch(conn, batch_id)
        whole = not is_dispatched(run_id, batch_id)
        mine = counting_batches(conn, batch.submission_id) if whole else [batch]
    unjudged = [each.id for each in mine if each.step.before(Step.SETTLE) and not each.cancelled_by]
    if batch.dag_run_id == run_id and unjudged:
        actor = stopper(yard, batch.dag_id or DAG_ID, run_id)
        with yard.store.write() as conn:
            for number in unjudged:
                if load_batch(conn, number).step.before(Step.SETTLE):
                    ask_to_cancel(conn, actor, number, STOPPED)


def stopper(yard: Yard, dag_id: str, run_id: str) -> Actor:
    """Airflow, in the name of whoever stopped the run if it can tell."""
    person = None
    with suppress(BadInput):  # this host need not have Airflow's password
        person = client.who_stopped(dag_id, run_id) if (client := airflow(yard)) else None
    return acting_for(yard, person)


def acting_for(yard: Yard, person: str | None) -> Actor:
    """The rights are Airflow's, and the name says which of its users asked."""
    actor = airflow_actor(yard.settings)
    return Actor(f"{actor.name} ({person:.150})", actor.roles) if person else actor


def check_silent_runs(yard: Yard, client: Airflow) -> None:
    """Finds the runs that were stopped or deleted. Airflow can skip a teardown, so this is the guarantee."""
    with yard.store.read() as conn:
        silent = batches.c.driven_at < clock(conn) - yard.settings.batches.abandoned_after / 2
    driven = (batches.c.step.in_(UNFINISHED), batches.c.driver == AdvancedBy.AIRFLOW)
    for row in _to_ask_about(yard, silent, *driven):
        state = client.run_state(row.dag_id, row.dag_run_id)
        if state in RUN_ENDED:
            run_ended(yard, row.id, row.dag_run_id)
        elif state is None:
            _want_another_run(yard, row)


def _to_ask_about(yard: Yard, *conditions: ColumnElement[bool]) -> Iterator[Row[*tuple[Any, ...]]]:
    wanted = select(*batches.c["id", "suite", "generation", "dag_id", "dag_run_id"]).where(*conditions)
    return polling_turns(yard.store, wanted, batches.c.asked_at, ASK_EVERY_SECONDS)


def _want_another_run(yard: Yard, row: Row[*tuple[Any, ...]]) -> None:
    same = batches.update().where(
        batches.c.id == row.id, batches.c.generation == row.generation, batches.c.dag_run_id == row.dag_run_id
    )
    with yard.store.write() as conn:
        conn.execute(
            same.values(
                driver=AdvancedBy.WORKER, dag_run_id=None, generation=row.generation + 1, asked_at=None
            )
        )


def _adopt(conn: Connection, batch_id: int, dag_id: str, run_id: str) -> None:
    orphan = batches.update().where(batches.c.id == batch_id, batches.c.driver == AdvancedBy.WORKER)
    conn.execute(
        orphan.values(driver=AdvancedBy.AIRFLOW, dag_id=dag_id, dag_run_id=run_id, driven_at=clock(conn))
    )
