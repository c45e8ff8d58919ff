"""The tasks that batches start by themselves."""

from sqlalchemy import Connection, distinct, func, select

from testyard.agent_tasks.states import UNFINISHED
from testyard.agent_tasks.tables import attempts, tasks

_AUTOMATIC = tasks.c.automatic_key.is_not(None)


def diagnosing(conn: Connection, batch_id: int) -> bool:
    """Whether a task that this batch started is unfinished."""
    started = (tasks.c.batch_id == batch_id, _AUTOMATIC)
    return conn.execute(select(tasks.c.id).where(*started, tasks.c.state.in_(UNFINISHED))).first() is not None


def latest_for(conn: Connection, cluster_id: int) -> tuple[int | None, bool]:
    """The cluster's latest, and whether it is unfinished."""
    query = select(tasks.c.id, tasks.c.state).where(tasks.c.cluster_id == cluster_id, _AUTOMATIC)
    task_id, state = conn.execute(query.order_by(tasks.c.id.desc()).limit(1)).first() or (None, None)
    return task_id, state in UNFINISHED


def spent_since(conn: Connection, time: float) -> tuple[int, int]:
    """How many have been created, and the tokens that they used."""
    tokens = func.coalesce(func.sum(attempts.c.input_tokens + attempts.c.output_tokens), 0)
    spent = select(func.count(distinct(tasks.c.id)), tokens).join_from(tasks, attempts)
    count, used = conn.execute(spent.where(_AUTOMATIC, tasks.c.created_at > time)).one()
    return count, int(used)
