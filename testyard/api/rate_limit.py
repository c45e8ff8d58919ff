"""Keeps one runaway script from crowding everyone else out."""

import math
import threading
import time
from collections import Counter

from fastapi import HTTPException


class RateLimit:
    """Counts each identity's requests in windows of a minute."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._window_ends = 0.0

    def count(self, name: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now >= self._window_ends:
                self._counts, self._window_ends = Counter(), now + 60
            self._counts[name] += 1
            if self._counts[name] > self._per_minute:
                raise HTTPException(
                    429,
                    f"{name} is past the limit of {self._per_minute} requests a minute",
                    {"Retry-After": str(math.ceil(self._window_ends - now))},
                )
