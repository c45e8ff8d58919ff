"""Turn bytes into text."""

import re
from contextlib import suppress
from typing import NamedTuple

from charset_normalizer import from_bytes

# With more to choose from, short files are misread.
_WESTERN = ["utf_8", "utf_16", "cp1252", "latin_1"]
# An accented letter is also a character in these, so they are offered only for a run of such bytes.
_EASTERN = ["gb18030", "cp932"]
_EASTERN_WORD = re.compile(rb"[\x81-\xfe]{4}|(?:[\x81-\x9f][\x40-\xfc]){3}")


class Decoded(NamedTuple):
    text: str = ""
    encoding: str | None = None
    """None if the data is not text."""


def decode(data: bytes) -> Decoded:
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):  # What is valid UTF-8 is never guessed at.
            return Decoded(data.decode("utf-8-sig"), "utf_8")
    encodings = _WESTERN + _EASTERN if _EASTERN_WORD.search(data) else _WESTERN
    # Logs and code look messy, yet are text, and an encoding that they mention need not be their own.
    best = from_bytes(data, cp_isolation=encodings, threshold=1, preemptive_behaviour=False).best()
    return Decoded() if best is None else Decoded(str(best), best.encoding)
