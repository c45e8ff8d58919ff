"""Gives each batch an Airflow run, and keeps the two in agreement."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from testyard.batches.batch import load_batch
from testyard.batches.cancel import ask_to_cancel
from testyard.batches.states import LIVE, UNFINISHED, AdvancedBy, Step
from testyard.batches.submit import Submission, Submitted, order_for, place
from testyard.batches.tables import batches
from testyard.core.actor import Actor
from testyard.core.airflow_api import RUN_ENDED, Airflow
from testyard.core.concurrency import polling_turns
from testyard.core.store import clock
from testyard.core.yard import Yard

DAG_ID = "regression"
ASK_EVERY_SECONDS = 15
_AIRFLOW = Actor("service:airflow", {})


def dispatch(yard: Yard, airflow: Airflow) -> None:
    """Triggers a run for each batch that has none. A repeat names the same run, so it is harmless."""
    unsent = (
        batches.c.state.in_(LIVE),
        batches.c.driver == AdvancedBy.WORKER,
        batches.c.cancelled_by.is_(None),
    )
    for row in _to_ask_about(yard, *unsent):
        run_id = f"batch_{row.id}_{row.generation}"
        if airflow.ensure_run(DAG_ID, run_id, {"batch_id": row.id}):
            adopt(yard, row.id, DAG_ID, run_id)
        else:  # that run was another batch's: a restored store gives out ids again
            _want_another_run(yard, row)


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
    """A batch's run that ends before its verdict was stopped by someone, so the batch is cancelled."""
    with yard.store.write() as conn:
        batch = load_batch(conn, batch_id)
        if batch.dag_run_id == run_id and batch.step.before(Step.SETTLE):
            ask_to_cancel(conn, _AIRFLOW, batch_id, "its run was stopped in Airflow")


def check_silent_runs(yard: Yard, airflow: Airflow) -> None:
    """Finds the runs that were stopped or deleted. Airflow can skip a teardown, so this is the guarantee."""
    with yard.store.read() as conn:
        silent = batches.c.driven_at < clock(conn) - yard.settings.batches.abandoned_after / 2
    driven = (batches.c.step.in_(UNFINISHED), batches.c.driver == AdvancedBy.AIRFLOW)
    for row in _to_ask_about(yard, silent, *driven):
        state = airflow.run_state(row.dag_id, row.dag_run_id)
        if state in RUN_ENDED:
            run_ended(yard, row.id, row.dag_run_id)
        elif state is None:
            _want_another_run(yard, row)


def _to_ask_about(yard: Yard, *conditions: ColumnElement[bool]) -> Iterator[Row[*tuple[Any, ...]]]:
    wanted = select(*batches.c["id", "generation", "dag_id", "dag_run_id"]).where(*conditions)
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
