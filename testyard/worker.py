"""The worker: runs every feature's duties, each in its own thread so that a slow one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from testyard.core.duty import Duty
from testyard.core.yard import Yard
from testyard.features import feature_modules
from testyard_base.errors import YardError

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 5
RETELL_SECONDS = 60
# Above the longest time limit of anything that a duty waits for, which is git's.
STUCK_SECONDS = 3600


def all_duties() -> list[Duty]:
    return [duty for module in feature_modules("duties") for duty in module.DUTIES]


@contextmanager
def working(yard: Yard, duties: list[Duty] | None = None) -> Iterator[Callable[[], list[str]]]:
    """Runs the duties while the block does, and gives a function that names those that are stuck.

    Work cut short at the end is picked up when its lease lapses.
    """
    stop = threading.Event()
    began: dict[str, float] = {}  # of the duties that are running now
    threads = [
        threading.Thread(target=_repeat, args=(yard, duty, stop, began), name=duty.name, daemon=True)
        for duty in (all_duties() if duties is None else duties)
    ]
    for thread in threads:
        thread.start()
    try:
        yield lambda: [name for name, at in began.copy().items() if time.monotonic() > at + STUCK_SECONDS]
    finally:
        stop.set()
        for thread in threads:
            thread.join(SHUTDOWN_SECONDS)


def _repeat(yard: Yard, duty: Duty, stop: threading.Event, began: dict[str, float]) -> None:
    told, told_at = "", 0.0
    while not stop.is_set():
        now = began[duty.name] = time.monotonic()
        try:
            duty.run(yard)
        except Exception as error:
            if repr(error) != told or now > told_at + RETELL_SECONDS:  # or an outage would fill the disk
                told, told_at = repr(error), now
                is_outage = isinstance(error, YardError | OperationalError)
                log.error(
                    "duty %r failed, and will be tried again: %s", duty.name, error, exc_info=not is_outage
                )
        del began[duty.name]
        stop.wait(duty.every_seconds)
