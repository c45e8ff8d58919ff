"""The night's budget for automatic runs. A night is any 24 hours, so no time zone can double it."""

from dataclasses import dataclass

from sqlalchemy import Connection, distinct, func, select

from testyard.agent_tasks.tables import attempts, tasks
from testyard.core.store import clock
from testyard.core.yard import Yard

NIGHT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Budget:
    runs: int
    tokens: int


def budget_left(yard: Yard, conn: Connection) -> Budget:
    tokens = func.coalesce(func.sum(attempts.c.input_tokens + attempts.c.output_tokens), 0)
    spent = select(func.count(distinct(tasks.c.id)), tokens).join_from(tasks, attempts)
    tonight = (tasks.c.automatic_key.is_not(None), tasks.c.created_at > clock(conn) - NIGHT_SECONDS)
    runs, used = conn.execute(spent.where(*tonight)).one()
    settings = yard.settings.agent.diagnosis
    return Budget(settings.nightly_runs - runs, settings.nightly_tokens - int(used))
