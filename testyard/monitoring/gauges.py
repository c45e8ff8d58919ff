"""The present state in numbers. Only unfinished work is counted, so history does not slow it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, func, select, true

from machine_pool.tables import machines
from testyard.agent_tasks.states import UNFINISHED
from testyard.agent_tasks.tables import attempts
from testyard.batches.states import LIVE, State
from testyard.batches.tables import batches
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.outbox.events import EventState
from testyard.outbox.tables import outbox_events as events


@dataclass(frozen=True)
class Sample:
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class Gauge:
    name: str
    meaning: str
    samples: list[Sample]


def read_gauges(yard: Yard, actor: Actor) -> list[Gauge]:
    """What `/metrics` reports."""
    actor.require(Role.VIEWER, EVERY_PROJECT)
    undelivered = events.c.state.in_([EventState.PENDING, EventState.DEAD])
    with yard.store.read() as conn:
        return [
            Gauge(
                "batches",
                "Unfinished batches",
                _counts(conn, batches.c.state.in_(LIVE), batches.c.project, batches.c.state),
            ),
            Gauge(
                "longest_wait_seconds",
                "How long the longest-waiting batch has waited",
                _age(conn, batches.c.state == State.WAITING, batches.c.first_wait),
            ),
            Gauge("machines", "Machines", _counts(conn, true(), machines.c.pool, machines.c.state)),
            Gauge(
                "attempts",
                "Unfinished runs of the agent",
                _counts(conn, attempts.c.state.in_(UNFINISHED), attempts.c.state),
            ),
            Gauge("outbox_events", "Undelivered notifications", _counts(conn, undelivered, events.c.state)),
            Gauge(
                "outbox_lag_seconds",
                "How long the most overdue notification has been due",
                _age(conn, events.c.state == EventState.PENDING, events.c.due_at),
            ),
            Gauge(
                "archive_full", "1 while admission waits for room", [Sample({}, int(yard.archive.is_full()))]
            ),
        ]


def _counts(conn: Connection, which: ColumnElement[bool], *labels: Column[Any]) -> list[Sample]:
    rows = conn.execute(select(func.count(), *labels).where(which).group_by(*labels))
    names = [label.name for label in labels]
    return [Sample(dict(zip(names, values, strict=True)), count) for count, *values in rows]


def _age(conn: Connection, which: ColumnElement[bool], since: Column[Any]) -> list[Sample]:
    earliest = conn.scalar(select(func.min(since)).where(which))
    return [Sample({}, 0 if earliest is None else max(0, clock(conn) - earliest))]
