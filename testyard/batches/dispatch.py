"""Gives each batch an Airflow run, and keeps the two in agreement."""

from sqlalchemy import Connection, select

from testyard.access.actor import Actor
from testyard.batches.batch import load_batch
from testyard.batches.cancel import ask_to_cancel
from testyard.batches.states import LIVE, Driver, Step
from testyard.batches.submit import Submission, Submitted, order_for, place
from testyard.batches.tables import batches
from testyard.orchestrator import Airflow
from testyard.store import clock
from testyard.yard import Yard

DAG_ID = "regression"
_AIRFLOW = Actor("service:airflow", {})


def dispatch(yard: Yard, airflow: Airflow) -> None:
    """Triggers a run for each batch that has none. A repeat names the same run, so it is harmless."""
    unsent = select(batches.c.id, batches.c.generation).where(
        batches.c.state.in_(LIVE),
        batches.c.driver == Driver.WORKER,
        batches.c.cancelled_by.is_(None),
    )
    with yard.store.read() as conn:
        rows = conn.execute(unsent.order_by(batches.c.id).limit(200)).all()
    for row in rows:
        run_id = f"batch_{row.id}_{row.generation}"
        is_new = airflow.trigger(DAG_ID, run_id, {"batch_id": row.id})
        if is_new or airflow.run_state(DAG_ID, run_id) not in ("success", "failed"):
            adopt(yard, row.id, DAG_ID, run_id)
            continue
        # That run was another batch's: a restored store gives out ids again.
        same = (batches.c.id == row.id, batches.c.generation == row.generation)
        with yard.store.write() as conn:
            conn.execute(batches.update().where(*same).values(generation=row.generation + 1))


def adopt(yard: Yard, batch_id: int, dag_id: str, run_id: str) -> None:
    """Makes the run the batch's driver, unless it has one."""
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


def check_run(yard: Yard, airflow: Airflow, batch_id: int) -> None:
    """For a batch whose run has fallen silent: Airflow can skip a teardown, so this is the guarantee."""
    with yard.store.read() as conn:
        batch = load_batch(conn, batch_id)
    if not (batch.dag_id and batch.dag_run_id):
        return
    state = airflow.run_state(batch.dag_id, batch.dag_run_id)
    if state in ("success", "failed"):
        run_ended(yard, batch_id, batch.dag_run_id)
    elif state is None:
        lost = batches.update().where(batches.c.id == batch_id, batches.c.dag_run_id == batch.dag_run_id)
        with yard.store.write() as conn:
            conn.execute(
                lost.values(driver=Driver.WORKER, dag_run_id=None, generation=batches.c.generation + 1)
            )


def _adopt(conn: Connection, batch_id: int, dag_id: str, run_id: str) -> None:
    orphan = batches.update().where(batches.c.id == batch_id, batches.c.driver == Driver.WORKER)
    conn.execute(
        orphan.values(driver=Driver.AIRFLOW, dag_id=dag_id, dag_run_id=run_id, driven_at=clock(conn))
    )
