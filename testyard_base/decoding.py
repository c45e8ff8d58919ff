"""Turn bytes into text."""

from typing import NamedTuple

from charset_normalizer import from_bytes

# With more to choose from, short files are misread.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1", "gb18030", "cp932"]


class Decoded(NamedTuple):
    text: str = ""
    encoding: str | None = None
    """None if the data is not text."""


def decode(data: bytes) -> Decoded:
    # Logs and code look messy, yet are text, and an encoding that they mention need not be their own.
    best = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False).best()
    return Decoded() if best is None else Decoded(str(best), best.encoding)
