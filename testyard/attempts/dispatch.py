"""Gives each pending attempt a DAG run. Whichever run claims it first is the only one to start an agent."""

from sqlalchemy import select

from diagnosis_agent.protocol import Ending, Reason
from testyard.attempts.attempt import load_attempt, lock_attempt
from testyard.attempts.leases import end
from testyard.attempts.states import State
from testyard.attempts.tables import attempts
from testyard.orchestrator import airflow
from testyard.store import clock
from testyard.yard import Yard

DAG_ID = "agent_run"
RECHECK_SECONDS = 10


def run_id(attempt_id: int, generation: int) -> str:
    return f"attempt-{attempt_id}-{generation}"


def dispatch(yard: Yard, attempt_id: int) -> None:
    """Triggers the attempt's run, and replaces one that ended without claiming it."""
    client = airflow(yard)
    pending = (attempts.c.id == attempt_id, attempts.c.state == State.PENDING)
    with yard.store.read() as conn:
        row = conn.execute(select(*attempts.c["generation", "dispatched_at"]).where(*pending)).first()
        now = clock(conn)
    if not client or not row or now < (row.dispatched_at or 0) + RECHECK_SECONDS:
        return
    generation = row.generation
    if row.dispatched_at and client.run_state(DAG_ID, run_id(attempt_id, generation)) in (
        "success",
        "failed",
    ):
        generation += 1
    if generation >= yard.settings.agent.max_attempts:
        _abandon(yard, attempt_id, run_id(attempt_id, row.generation))
        return
    client.trigger(DAG_ID, run_id(attempt_id, generation), {"attempt_id": attempt_id})
    with yard.store.write() as conn:
        unchanged = attempts.update().where(*pending, attempts.c.generation == row.generation)
        conn.execute(unchanged.values(generation=generation, dispatched_at=now))


def _abandon(yard: Yard, attempt_id: int, last_run: str) -> None:
    summary = f"Its Airflow runs ended without starting it; see the log of {last_run} in {DAG_ID}."
    with yard.store.write() as conn:
        lock_attempt(conn, attempt_id)
        if (attempt := load_attempt(conn, attempt_id)).state is State.PENDING:
            end(yard, conn, attempt, Ending(reason=Reason.NOT_STARTED, summary=summary))
