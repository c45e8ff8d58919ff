"""`advance` does a batch's due steps. Airflow's tasks, the worker and `testyard run` all call it."""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial
from queue import SimpleQueue

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as NoConnectionFree

from machine_pool import reservations
from testyard.batches.batch import Batch, load_batch
from testyard.batches.states import LIVE, State, Step
from testyard.batches.tables import batches
from testyard.core.concurrency import LeaseLost
from testyard.core.outages import is_exiting
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.pipeline import step_errors
from testyard.pipeline.lease import Lease, leased
from testyard.pipeline.steps import (
    acquire,
    admit,
    build,
    clean,
    collect,
    diagnose,
    launch,
    settle,
    triage,
    watch,
)

log = logging.getLogger(__name__)

STEPS: dict[Step, Callable[[Lease], bool]] = {
    Step.BUILD: build.await_build,
    Step.ADMIT: admit.admit,
    Step.ACQUIRE: acquire.acquire,
    Step.LAUNCH: launch.launch,
    Step.WATCH: watch.watch,
    Step.COLLECT: collect.collect,
    Step.TRIAGE: triage.triage,
    Step.DIAGNOSE: diagnose.diagnose,
    Step.SETTLE: settle.settle,
    Step.CLEAN: clean.clean,
}


def advance(
    yard: Yard,
    batch_id: int,
    until: Step = Step.FINISHED,
    *,
    will_call_again: bool = True,
    patience: float = 0,
) -> Batch:
    """Does steps until `until` is due or there is something to wait for. Any process may call it.

    A caller `will_call_again` promises to call again, so the worker leaves the batch alone.
    """
    with yard.store.read() as conn:
        batch = load_batch(conn, batch_id)
        facts = select(batches.c.driven_at, is_queued()).where(batches.c.id == batch_id)
        driven_at, queued = conn.execute(facts).one()
        now = clock(conn)
    if will_call_again and (driven_at or 0) < now - yard.settings.batches.abandoned_after / 4:
        with yard.store.write() as conn:
            conn.execute(batches.update().where(batches.c.id == batch_id).values(driven_at=now))
    if queued or not batch.step.before(until):
        return batch
    with leased(yard, batch_id, patience) as lease:
        try:
            while lease and lease.batch.step.before(until) and _step(lease):
                pass
        except LeaseLost as error:
            log.warning("%s", error)
        return lease.batch if lease else batch


def reaches(yard: Yard, batch_id: int, step: Step) -> bool:
    """Advances the batch, and tells whether all the steps before this one are done."""
    return not advance(yard, batch_id, step).step.before(step)


@cache  # aliasing so wide a table costs more than running the query
def is_queued() -> ColumnElement[bool]:
    """True for a batch that can only wait, for its build or its turn, so that it need not be leased."""
    builds = batches.alias()
    building = exists().where(builds.c.id == batches.c.build_id, builds.c.state.in_(LIVE))
    in_line = reservations.is_waiting(batches.c.id)
    waits = ((batches.c.step == Step.BUILD) & building) | ((batches.c.step == Step.ADMIT) & in_line)
    return waits & batches.c.cancelled_by.is_(None)


def _step(lease: Lease) -> bool:
    try:
        if lease.batch.cancelled_by and not lease.batch.ended:
            return _cancel(lease)
        moved = STEPS[lease.batch.step](lease)
    except LeaseLost, OperationalError, InterfaceError, NoConnectionFree:
        raise  # without the store, nothing can be decided
    except Exception as error:
        if is_exiting():
            raise
        return step_errors.endure(lease, error)
    step_errors.forget(lease)
    return moved


def _cancel(lease: Lease) -> bool:
    if lease.batch.state is State.RUNNING:
        collect.stop(lease)
    with lease.yard.store.write() as conn:
        settle.finish(lease, conn, State.CANCELLED, reason=lease.row["cancel_reason"])
    return True


class Advancer:
    """Advances many batches at once, each in at most one thread, so that a slow machine delays no other."""

    MAX_THREADS = 48
    NEW_BATCH_THREADS = 2  # thousands that have only to join the queue must not keep admitted ones waiting

    def __init__(self, act: Callable[[int], object]) -> None:
        self._act = act
        self._busy: set[int] = set()
        self._new, self._admitted = _Lane(self.NEW_BATCH_THREADS), _Lane(self.MAX_THREADS)

    def start(self, steps: Mapping[int, Step]) -> None:
        """`steps` has what is due next, by batch."""
        for batch_id, step in steps.items():
            if batch_id not in self._busy:
                self._busy.add(batch_id)
                (self._new if step == Step.BUILD else self._admitted).add(partial(self._advance, batch_id))

    def _advance(self, batch_id: int) -> None:
        try:
            self._act(batch_id)
        except Exception:
            log.exception("batch %d could not be advanced; it will be tried again", batch_id)
        self._busy.discard(batch_id)


class _Lane:
    """Its threads are daemons, since every step can be repeated: stopping never waits for a long copy."""

    def __init__(self, most_threads: int) -> None:
        self._todo: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle, self._unstarted = threading.Semaphore(0), most_threads

    def add(self, work: Callable[[], None]) -> None:
        self._todo.put(work)
        if not self._idle.acquire(blocking=False) and self._unstarted:
            self._unstarted -= 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            self._todo.get()()
            self._idle.release()
