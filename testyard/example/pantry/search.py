"""Word search, on an index that is opened in the background."""

import hashlib
import threading
from pathlib import Path

from pantry.store import Pantry


class Index:
    def __init__(self, pantry: Pantry, cache: Path) -> None:
        self.ready = threading.Event()
        self._words = {key: value.split() for key, value in pantry.items().items()}
        threading.Thread(target=self._open, args=(cache,)).start()

    def find(self, word: str) -> list[str]:
        return [key for key, words in self._words.items() if word in words] if self.ready.is_set() else []

    def _open(self, cache: Path) -> None:
        if not cache.exists():
            cache.write_bytes(hashlib.pbkdf2_hmac("sha512", b"index", b"key", 3_000_000))
        self.ready.set()
