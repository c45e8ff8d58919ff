"""Gives each pending attempt a DAG run. Whichever run claims it first is the only one to start an agent."""

from sqlalchemy import func, select

from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.attempt import load_attempt, lock_attempt
from testyard.agent_tasks.leases import end
from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts
from testyard.core.airflow_api import airflow
from testyard.core.store import clock
from testyard.core.yard import Yard

DAG_ID = "agent_run"
RECHECK_SECONDS = 10


def run_id(attempt_id: int, generation: int) -> str:
    return f"attempt-{attempt_id}-{generation}"


def dispatch(yard: Yard, attempt_id: int) -> None:
    """Triggers the attempt's run, and replaces one that ended without claiming it."""
    client = airflow(yard)
    if not client or (generation := _take_turn(yard, attempt_id)) is None:
        return
    state = client.run_state(DAG_ID, run_id(attempt_id, generation))
    if state is None:
        client.trigger(DAG_ID, run_id(attempt_id, generation), {"attempt_id": attempt_id})
    elif state in ("success", "failed"):
        _replace(yard, attempt_id, generation)


def _take_turn(yard: Yard, attempt_id: int) -> int | None:
    """The generation of the attempt's run, unless some worker has only just asked Airflow about it."""
    with yard.store.read() as conn:
        stale = func.coalesce(attempts.c.dispatched_at, 0) <= clock(conn) - RECHECK_SECONDS
        due = (attempts.c.id == attempt_id, attempts.c.state == State.PENDING, stale)
        generation: int | None = conn.scalar(select(attempts.c.generation).where(*due))
    if generation is None:
        return None
    with yard.store.write() as conn:
        turn = attempts.update().where(*due, attempts.c.generation == generation)
        return generation if conn.execute(turn.values(dispatched_at=clock(conn))).rowcount else None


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
