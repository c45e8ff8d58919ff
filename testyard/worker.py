"""The worker: runs every feature's duties, each in its own thread so that a slow one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from testyard.access.idempotency import forget_old_keys
from testyard.agent_tasks import duties as agent_tasks
from testyard.bisection import duties as bisection
from testyard.code_tasks import duties as code_tasks
from testyard.core.outages import RETELL_SECONDS, outage_in
from testyard.core.scratch import sweep_scratch
from testyard.core.yard import Duty, Yard
from testyard.deliveries import dispatch
from testyard.machines import duties as machines
from testyard.merge_requests import duties as merge_requests
from testyard.outbox import duties as outbox
from testyard.pipeline import duties as pipeline
from testyard.pipeline.deadlines import warn_of_late_plans
from testyard.selection.nightly import check_whole_runs
from testyard.triage import duties as triage
from testyard_base.errors import YardError

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 5
# Above the longest time limit of anything that a duty waits for, which is git's.
STUCK_SECONDS = 3600

DUTIES = (
    *agent_tasks.DUTIES,
    *bisection.DUTIES,
    *code_tasks.DUTIES,
    *machines.DUTIES,
    *merge_requests.DUTIES,
    *outbox.DUTIES,
    *pipeline.DUTIES,
    *triage.DUTIES,
    Duty("deliver events", 1, dispatch),
    Duty("forget old idempotency keys", 3600, forget_old_keys),
    Duty("measure selection", 30, check_whole_runs),
    Duty("remove what killed uploads left", 60, sweep_scratch),
    Duty("warn of late plans", 60, warn_of_late_plans),
)


@contextmanager
def working(yard: Yard, duties: Sequence[Duty] = DUTIES) -> Iterator[Callable[[], list[str]]]:
    """Runs the duties while the block does, and gives a function that names those that are stuck.

    Work cut short at the end is picked up when its lease lapses.
    """
    stop = threading.Event()
    began: dict[str, float] = {}  # of the duties that are running now
    threads = [
        threading.Thread(target=_repeat, args=(yard, duty, stop, began), name=duty.name, daemon=True)
        for duty in duties
    ]
    for thread in threads:
        thread.start()
    try:
        yield lambda: [name for name, at in began.copy().items() if time.monotonic() > at + STUCK_SECONDS]
    finally:
        stop.set()
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())


def _repeat(yard: Yard, duty: Duty, stop: threading.Event, began: dict[str, float]) -> None:
    told, told_at = "", 0.0
    while not stop.is_set():
        now = began[duty.name] = time.monotonic()
        try:
            duty.run(yard)
        except Exception as error:
            if repr(error) != told or now > told_at + RETELL_SECONDS:  # or an outage would fill the disk
                told, told_at = repr(error), now
                cause = outage_in(error) or error
                is_bug = cause is error and not isinstance(error, YardError)
                log.error("duty %r failed, and will be tried again: %s", duty.name, cause, exc_info=is_bug)
        del began[duty.name]
        stop.wait(duty.every_seconds)
