"""Writing an event, in the transaction that caused it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection

from testyard.core.store import clock
from testyard.core.store.schema import NAME_LENGTH
from testyard.core.yard import Yard
from testyard.outbox.tables import DESTINATION_LENGTH, outbox_events
from testyard_base.sql import insert_if_new


class EventState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    DEAD = "dead"


@dataclass(frozen=True)
class Key:
    """What an event is about: `Key("batch", 12, 1, "batch.finished")`. A retried step makes the same key."""

    source: str
    record: int | str
    attempt: int | str
    kind: str

    def __str__(self) -> str:
        record = str(self.record)
        if len(record) > NAME_LENGTH:
            record = hashlib.sha256(record.encode()).hexdigest()
        return f"{self.source}:{record}:{self.attempt}:{self.kind}"


@dataclass(frozen=True)
class Event:
    id: int
    key: str
    destination: str
    kind: str
    project: str
    payload: dict[str, Any]
    state: EventState
    created_at: float
    due_at: float
    tries: int
    error: str | None
    version: int

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> Event:
        values = dict(row)
        return cls(key=values.pop("event_key"), state=EventState(values.pop("state")), **values)


def publish(
    conn: Connection,
    key: Key,
    project: str,
    payload: Mapping[str, object],
    destinations: Iterable[str],
    *,
    due_at: float | None = None,
) -> None:
    """Queues the event for each `CHANNEL:ADDRESS` that has not been sent this key before."""
    names = sorted(set(destinations))
    if not names:
        return
    if any(len(name) > DESTINATION_LENGTH for name in names):
        raise ValueError(f"a destination of {key} is longer than {DESTINATION_LENGTH} characters")
    now = clock(conn)
    event = {
        "event_key": str(key),
        "kind": key.kind,
        "project": project,
        "payload": dict(payload),
        "state": EventState.PENDING,
        "created_at": now,
        "due_at": due_at or now,
    }
    conn.execute(insert_if_new(outbox_events), [{**event, "destination": name} for name in names])


@dataclass(frozen=True)
class Channel:
    """Delivers to the destinations named `NAME:ADDRESS`.

    `deliver` gets the address and one event, or all that are due if they go `together`. It runs outside any
    transaction and may be called again with the same events. Any exception is a failure, to be retried.
    """

    deliver: Callable[[Yard, str, Sequence[Event]], None]
    together: bool = False


class DeliveryFailed(Exception):
    """A failure whose text people will read, so it holds no secret."""

    def __init__(self, reason: str, *, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Undeliverable(DeliveryFailed):
    """Trying again cannot help, so the event is parked at once."""
