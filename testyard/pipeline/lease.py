"""The lease under which one process at a time moves a batch, and the guarded update that moves it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, or_, select

from testyard.batches.batch import Batch
from testyard.batches.progress import BatchProgress, Ending
from testyard.batches.secrets import secrets_of
from testyard.batches.states import ENDED, MOVES, State, Step
from testyard.batches.tables import batches
from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.concurrency import LeaseLost, repeating
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.suites.suite import Role, Suite
from testyard_base.masking import Masker
from testyard_base.sql import StateColumn


class Lease:
    """A batch, as its holder last wrote it. Every write checks that the lease is still this holder's."""

    def __init__(self, yard: Yard, conn: Connection, batch_id: int, token: str, patience: float) -> None:
        self.yard, self._id, self._token = yard, batch_id, token
        self.patience = patience  # how long a step may wait for a job to end before it returns
        self._read(conn)
        self.progress = BatchProgress.model_validate(self.row["progress"])  # every change saves it

    @cached_property
    def suite(self) -> Suite:
        return Suite.model_validate(self.row["spec"])

    @cached_property
    def roles(self) -> dict[str, Role]:
        return self.suite.cast(self.batch.cell)

    @cached_property
    def secrets(self) -> dict[str, str]:
        return secrets_of(self.yard.settings, self.row)

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.secrets.values())

    @property
    def ending(self) -> Ending:
        assert self.progress.ending
        return self.progress.ending

    def guard(self, conn: Connection) -> None:
        """Renews the lease inside a transaction, which then commits only for the rightful holder."""
        self._update(conn, lease_until=clock(conn) + self.yard.settings.batches.lease)

    def confirm(self) -> None:
        """For what a paused holder must not do on waking: a machine's token outlives a lease."""
        with self.yard.store.write() as conn:
            self.guard(conn)

    def save(self) -> None:
        with self.yard.store.write() as conn:
            self.change(conn)

    def change(self, conn: Connection, **values: Any) -> None:
        self._update(conn, progress=self.progress.stored(), **values)
        self._read(conn)

    def move(self, conn: Connection, step: Step, state: State | None = None, **values: Any) -> None:
        before = self.batch.state
        self._update(conn, step=step, progress=self.progress.stored(), **values)
        if state and state is not before:
            ended = _held(self._id, self._token).values(finished_at=clock(conn) if state in ENDED else None)
            StateColumn(batches.c.state, MOVES).move(conn, f"batch {self._id}", state, ended)
        self._read(conn)
        if self.batch.state is not before:
            action, subject = f"batch.{self.batch.state}", f"batch:{self._id}"
            told = {"outcome": self.batch.outcome, "reason": self.batch.reason}
            audit.record(conn, SYSTEM, action, subject, self.batch.project, **told)

    def go(self, step: Step, state: State | None = None, **values: Any) -> None:
        with self.yard.store.write() as conn:
            self.move(conn, step, state, **values)

    def _update(self, conn: Connection, **values: Any) -> None:
        if conn.execute(_held(self._id, self._token).values(**values)).rowcount != 1:
            raise LeaseLost(f"another process has taken over batch {self._id}")

    def _read(self, conn: Connection) -> None:
        self.row = conn.execute(select(batches).where(batches.c.id == self._id)).mappings().one()
        self.batch = Batch.of(self.row)


@contextmanager
def leased(yard: Yard, batch_id: int, patience: float = 0) -> Iterator[Lease | None]:
    """Holds and renews the batch's lease for the block; None while another process has it."""
    token = uuid.uuid4().hex
    with yard.store.write() as conn:
        now = clock(conn)
        this = batches.update().where(batches.c.id == batch_id)
        free = this.where(or_(batches.c.lease_token.is_(None), batches.c.lease_until < now))
        taken = conn.execute(free.values(lease_token=token, lease_until=now + yard.settings.batches.lease))
        lease = Lease(yard, conn, batch_id, token, patience) if taken.rowcount else None
    if lease is None:
        yield None
        return
    try:
        with repeating(lease.confirm, yard.settings.batches.lease / 3):
            yield lease
    finally:
        with yard.store.write() as conn:
            rested = _next_look(lease, clock(conn))
            conn.execute(_held(batch_id, token).values(lease_token=None, lease_until=rested))


def is_unattended(now: float) -> ColumnElement[bool]:
    """Nobody holds the batch or has just looked at it, so more workers do not mean more polling."""
    return or_(batches.c.lease_until.is_(None), batches.c.lease_until < now)


def _next_look(lease: Lease, now: float) -> float:
    """Soon at first, so that a short test is not kept waiting."""
    running_for = now - (lease.batch.started_at or now)
    return now + min(running_for / 4, lease.yard.settings.batches.poll)


def _held(batch_id: int, token: str) -> Update:
    return batches.update().where(batches.c.id == batch_id, batches.c.lease_token == token)
