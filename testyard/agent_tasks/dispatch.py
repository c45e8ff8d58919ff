"""Gives each pending attempt a DAG run. Whichever run claims it first is the only one to start an agent."""

from sqlalchemy import select

from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.attempt import load_attempt, lock_attempt
from testyard.agent_tasks.leases import end
from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts
from testyard.core.airflow_api import Airflow
from testyard.core.concurrency import polling_turns
from testyard.core.yard import Yard

DAG_ID = "agent_run"
RECHECK_SECONDS = 10


def run_id(attempt_id: int, generation: int) -> str:
    return f"attempt-{attempt_id}-{generation}"


def dispatch(yard: Yard, airflow: Airflow) -> None:
    """Triggers each due attempt's run, and replaces one that ended without claiming its attempt."""
    due = select(attempts.c.id, attempts.c.generation).where(
        attempts.c.state == State.PENDING, attempts.c.due_at <= yard.store.now()
    )
    for attempt_id, generation in polling_turns(yard.store, due, attempts.c.dispatched_at, RECHECK_SECONDS):
        if not airflow.ensure_run(DAG_ID, run_id(attempt_id, generation), {"attempt_id": attempt_id}):
            _replace(yard, attempt_id, generation)


def _replace(yard: Yard, attempt_id: int, generation: int) -> None:
    with yard.store.write() as conn:
        lock_attempt(conn, attempt_id)
        if (attempt := load_attempt(conn, attempt_id)).state is not State.PENDING:
            return
        if generation + 1 < yard.settings.agent.max_attempts:
            same = attempts.update().where(attempts.c.id == attempt_id, attempts.c.generation == generation)
            conn.execute(same.values(generation=generation + 1, dispatched_at=None))
        else:
            last_run = run_id(attempt_id, generation)
            summary = f"Its Airflow runs ended without starting it; see the log of {last_run} in {DAG_ID}."
            end(yard, conn, attempt, Ending(reason=Reason.NOT_STARTED, summary=summary))
