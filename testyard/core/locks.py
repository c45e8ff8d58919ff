"""Taking turns between the processes that share a home."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from testyard_base.errors import Outage


class StillLocked(Outage):
    pass


@contextmanager
def locked(folder: Path, seconds: float | None = None) -> Iterator[None]:
    """Waits, for `seconds` at most, for the folder's lock, which goes when its process does."""
    with (folder / ".lock").open("w") as lock:
        if seconds is None:
            fcntl.flock(lock, fcntl.LOCK_EX)
        elif not _take(lock, seconds):
            raise StillLocked(f"another process has been using {folder} for more than {seconds:g} s")
        yield


def _take(lock: IO[str], seconds: float) -> bool:
    began = time.monotonic()
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if (waited := time.monotonic() - began) >= seconds:
                return False
            time.sleep(min(0.01 + waited / 20, 0.25))
        else:
            return True
