"""Look for many patterns in one pass, at gigabytes a second."""

import threading
from collections.abc import Sequence
from contextlib import suppress

import hyperscan


class Scanner:
    """Patterns in Hyperscan's dialect: no look-around and no captures. `^` and `$` match at lines."""

    def __init__(self, patterns: Sequence[bytes], *, once: bool = True) -> None:
        """With `once`, a scan reports only the first match of each pattern."""
        flags = hyperscan.HS_FLAG_MULTILINE | (hyperscan.HS_FLAG_SINGLEMATCH if once else 0)
        self._database = hyperscan.Database()
        self._database.compile(list(patterns), ids=list(range(len(patterns))), flags=flags)
        self._lock = threading.Lock()  # a database has one scratch space

    def scan(self, data: bytes, limit: int | None = None) -> list[tuple[int, int]]:
        """Up to `limit` matches, each as the index of its pattern and the offset of its end."""
        found: list[tuple[int, int]] = []

        def note(pattern: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            found.append((pattern, end))
            return len(found) == limit

        with self._lock, suppress(hyperscan.ScanTerminated):
            self._database.scan(data, note)
        return found
