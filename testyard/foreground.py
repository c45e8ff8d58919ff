"""Runs one submission in this process, with no server: what `testyard run` does."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path

from testyard.batches.cancel import cancel_submission
from testyard.batches.queries import pools_of, steps_due
from testyard.batches.states import AdvancedBy, Step
from testyard.batches.submit import Submission, check_secrets, place, prepare
from testyard.core.actor import Actor
from testyard.core.outages import store_is_full
from testyard.core.yard import Yard
from testyard.git.repositories import uncommitted_files
from testyard.machines import reserving
from testyard.pipeline.advance import Advancer, advance
from testyard.suites.files import load_suite

# A quick run is over before the worker's duties, which are slow to import, would have had anything to do.
WORKER_AFTER_SECONDS = 3
FULL_STORE_SECONDS = 5  # how long a run waits for room
REPORT_EVERY_SECONDS = 5  # even with no change, so that a long wait can be explained


class Attendant:
    """Stays with a submission that was placed as `AdvancedBy.CALLER`, and advances its batches."""

    def __init__(self, yard: Yard, actor: Actor, submission_id: int) -> None:
        alone = yard.settings.airflow.model_copy(update={"url": None})
        self.yard = replace(yard, settings=yard.settings.model_copy(update={"airflow": alone}))
        self._actor, self.submission_id = actor, submission_id
        self._steps: dict[int, Step] = {}
        self._reported_at = time.monotonic()
        self._moved = threading.Event()
        self._deliveries: list[threading.Thread] = []
        self._full_since: float | None = None
        self._stopped_by: Exception | None = None
        self.interrupted = False

    def stop_on_signals(self) -> None:
        """The first signal cancels the submission. A second ends the process, and the next run cleans up."""

        def interrupt(number: int, _frame: object) -> None:
            self.interrupted = True
            signal.signal(number, signal.SIG_DFL)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if (
                signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP
            ):  # unless under nohup
                signal.signal(number, interrupt)

    def run(self, on_change: Callable[[], object]) -> None:
        """Returns when every batch has ended and its machines are clean or preserved."""
        advancer, began = Advancer(self._advance), time.monotonic()
        with ExitStack() as beside:
            has_worker = False
            while self._look(on_change):
                if self.interrupted:
                    cancel_submission(self.yard, self._actor, self.submission_id, "interrupted")
                if not has_worker and time.monotonic() > began + WORKER_AFTER_SECONDS:
                    beside.enter_context(self._worker())
                    has_worker = True
                self._admit()
                advancer.start(self._steps)
                tick = min(self.yard.settings.batches.poll / 2, 0.05 + (time.monotonic() - began) / 50)
                self._moved.wait(tick)
                self._moved.clear()
        self._deliver_news()

    def _admit(self) -> None:
        if waiting := [batch_id for batch_id, step in self._steps.items() if step is Step.ADMIT]:
            with self.yard.store.read() as conn:
                pools = pools_of(conn, waiting)
            for pool in pools:
                reserving.admit(self.yard, pool)

    def _worker(self) -> AbstractContextManager[object]:
        """Its deliveries are remembered: one that is under way at the end would die with this process."""
        from testyard.bisection.duties import DUTIES as BISECTING
        from testyard.deliveries import dispatch
        from testyard.worker import DUTIES, working

        def deliver(yard: Yard) -> None:
            self._deliveries = [each for each in self._deliveries if each.is_alive()] + dispatch(yard)

        duties = [duty for duty in DUTIES if duty not in BISECTING]  # their batches would outlast it
        return working(self.yard, [replace(d, run=deliver) if d.run is dispatch else d for d in duties])

    def _advance(self, batch_id: int) -> None:
        try:
            step = advance(self.yard, batch_id, patience=1).step
        except Exception as error:
            if store_is_full(error):
                self._full_since = self._full_since or time.monotonic()
                if time.monotonic() > self._full_since + FULL_STORE_SECONDS:
                    self._stopped_by = error
            raise
        if step != self._steps.get(batch_id):
            self._full_since = None
            self._moved.set()

    def _look(self, on_change: Callable[[], object]) -> bool:
        if self._stopped_by:
            raise self._stopped_by
        with self.yard.store.read() as conn:
            steps = steps_due(conn, self.submission_id)
        if steps != self._steps or time.monotonic() > self._reported_at + REPORT_EVERY_SECONDS:
            self._steps, self._reported_at = steps, time.monotonic()
            on_change()
        return bool(steps)

    def _deliver_news(self) -> None:
        for delivery in self._deliveries:
            delivery.join()
        if self.yard.settings.notifications.model_fields_set:
            from testyard.deliveries import drain

            drain(self.yard)


class Foreground(Attendant):
    """Submits a suite's file, and attends to it."""

    def __init__(self, yard: Yard, actor: Actor, path: Path, request: Submission) -> None:
        suite = load_suite(path)
        order = prepare(yard, suite, request, path)
        check_secrets(yard, suite, path)
        yard.archive.check_writable()
        self.left_out = [] if request.patch else uncommitted_files(suite.repository, order.base, besides=path)
        super().__init__(yard, actor, place(yard, [order], actor, advanced_by=AdvancedBy.CALLER).id)
