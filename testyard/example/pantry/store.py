"""The store: a list of records, in which the last one for a key wins."""

import threading
from pathlib import Path

from pantry import codec


class Pantry:
    def __init__(self, journal: Path | None = None) -> None:
        self.records: list[bytes] = []
        self._journal = journal
        self._lock = threading.Lock()

    def put(self, key: str, value: str) -> None:
        with self._lock:
            self.records.append(codec.encode(key, value))
            if self._journal:
                with self._journal.open("ab") as journal:
                    journal.write(self.records[-1])

    def get(self, key: str) -> str | None:
        return self.items().get(key)

    def items(self) -> dict[str, str]:
        with self._lock:
            return dict(map(codec.decode, self.records))

    def scan(self, prefix: str) -> list[str]:
        return sorted(key for key in self.items() if key.startswith(prefix))

    def compact(self) -> None:
        with self._lock:
            if len(self.records) > 1:
                self.records = [codec.encode(*item) for item in self.items().items()]
