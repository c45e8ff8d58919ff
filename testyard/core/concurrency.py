"""How processes and people share the store: leases, polling turns and version checks."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Column, Connection, Row, Select, Update, func

from testyard.core.store import Store, clock
from testyard_base.errors import Conflict

log = logging.getLogger(__name__)

TURNS_AT_A_TIME = 200


class LeaseLost(Conflict):
    """The token is wrong, its lease has lapsed, or the work has ended."""


class Outdated(Conflict):
    def __init__(self, subject: str) -> None:
        super().__init__(f"{subject} has changed since you looked at it; look again")


def check_version(subject: str, seen: int | None, current: int) -> None:
    """A caller that names no version acts on the thing as it is now."""
    if seen not in (None, current):
        raise Outdated(subject)


def update_version(conn: Connection, subject: str, seen: int, update: Update) -> None:
    """Runs `update` and raises the row's version, unless someone else has changed the row."""
    if not conn.execute(update.filter_by(version=seen).values(version=seen + 1)).rowcount:
        raise Outdated(subject)


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Repeats an action, such as renewing a lease, until the block ends or the lease is lost."""
    done = threading.Event()

    def repeat() -> None:
        pause = seconds
        while not done.wait(pause):
            try:
                action()
                pause = seconds
            except LeaseLost:
                return
            except Exception:  # the store may be back before the lease lapses
                log.exception("a repeated action failed, and is tried again")
                pause = 1

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def polling_turns(
    store: Store, query: Select[*tuple[Any, ...]], asked_at: Column[Any], seconds: float
) -> Iterator[Row[*tuple[Any, ...]]]:
    """Gives each of the query's rows to one worker every so many seconds, so more workers poll no more."""
    (key,) = asked_at.table.primary_key
    with store.read() as conn:
        due = func.coalesce(asked_at, 0) < clock(conn) - seconds
        keys = query.with_only_columns(key).where(due).order_by(asked_at, key).limit(TURNS_AT_A_TIME)
        found = conn.scalars(keys).all()
    for each in found:
        with store.write() as conn:
            turn = asked_at.table.update().where(key == each, due).values({asked_at: clock(conn)})
            row = conn.execute(query.where(key == each)).first() if conn.execute(turn).rowcount else None
        if row:
            yield row
