"""The worker: runs every feature's duties, each in its own thread so that a slow one delays no other."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from testyard.duty import Duty
from testyard.features import feature_modules
from testyard.yard import Yard

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 5


def all_duties() -> list[Duty]:
    return [duty for module in feature_modules("duties") for duty in module.DUTIES]


@contextmanager
def working(yard: Yard, duties: list[Duty] | None = None) -> Iterator[None]:
    """Runs the duties while the block does. Work cut short at the end is picked up when its lease lapses."""
    stop = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(yard, duty, stop), name=duty.name, daemon=True)
        for duty in (all_duties() if duties is None else duties)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(SHUTDOWN_SECONDS)


def _repeat(yard: Yard, duty: Duty, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            duty.run(yard)
        except Exception:
            log.exception("duty %r failed, and runs again in %g s", duty.name, duty.every_seconds)
        stop.wait(duty.every_seconds)
