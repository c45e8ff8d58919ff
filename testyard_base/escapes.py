"""Search text as its reader will see it, with the escapes undone, and say where the finds were written."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

Span = tuple[int, int]
Search = Callable[[bytes], list[Span]]

_TELLING = 6  # characters
_WIDE = rb"\0[^\0]\0"


@dataclass(frozen=True)
class Escape:
    lead: bytes  # far quicker to rule out than the pattern
    pattern: bytes
    meaning: Callable[[bytes], bytes] | None = None
    """None if it stands for nothing."""

    def found_behind(self, data: bytes, search: Search) -> list[Span]:
        if self.lead not in data:
            return []
        meaning = self.meaning
        plain, count = re.subn(self.pattern, (lambda match: meaning(match[0])) if meaning else b"", data)
        if not count or not (spans := search(plain)):
            return []
        # After each escape, the plain text lags the data by so many bytes.
        starts, ends, lags = [], [], [0]
        for match in re.finditer(self.pattern, data):
            starts.append(match.start() - lags[-1])
            ends.append(starts[-1] + (len(meaning(match[0])) if meaning else 0))
            lags.append(match.end() - ends[-1])
        return [(a + lags[bisect_right(ends, a)], b + lags[bisect_left(starts, b)]) for a, b in spans]


@lru_cache(maxsize=1024)
def _entity(written: bytes) -> bytes:
    return html.unescape(written.decode()).encode()


@lru_cache(maxsize=1024)
def _backslashed(written: bytes) -> bytes:
    if written[1:2] == b"u":
        return chr(int(written[2:], 16)).encode(errors="replace")
    return bytes.fromhex(written[2:].decode()) if written[1:2] == b"x" else written[1:]


_CDATA_SEAM = rb"\]\]><!\[CDATA\["
_NEEDLESS_ENTITY = rb"&#(?:4[89]|5[0-7]|6[5-9]|[7-9]\d|1[0-2]\d|[xX](?:3\d|[4-7]\w));"  # a letter or digit
_COLOUR = rb"\x1b\[[0-9;]*[mK]"
ESCAPES = (
    Escape(b"&", rb"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|amp|lt|gt|quot|apos);", _entity),
    Escape(b"!", _CDATA_SEAM),
    Escape(b"%", rb"%(?:25)?[0-9a-fA-F]{2}", lambda written: bytes.fromhex(written[-2:].decode())),
    Escape(b"\\", rb'\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[^\w"\\\r\n])', _backslashed),
    Escape(b"\x1b", _COLOUR),
)


def signs_of_escaped(value: str) -> Iterator[bytes]:
    """Patterns of which one matches if the value is behind escapes. Undoing them all is slow."""
    characters = [_however_written(character) for character in value]
    yield from (_CDATA_SEAM, _NEEDLESS_ENTITY, b"".join(characters[-_TELLING:]))
    yield "".join(f"%(?i:{byte:02x})" for byte in value.encode(errors="replace")[-_TELLING:]).encode()
    for at in range(max(len(value) - _TELLING, 0) + 1, len(value)):
        yield b"%s(?:%s)+%s" % (b"".join(characters[max(at - 3, 0) : at]), _COLOUR, characters[at])


def _however_written(character: str) -> bytes:
    if (raw := character.encode(errors="surrogateescape")).isalnum():
        return raw
    literal = b"".join(b"\\x%02x" % byte for byte in raw)
    return rb"\\*(?:%s|\+|(?:&#?\w+;|%%\w\w\w?\w?|\\[ux]\w+)+)" % literal


def found_between_nuls(data: bytes, search: Search) -> list[Span]:
    """In UTF-16 and UTF-32, which need have no byte-order mark, and may be only a part of a file."""
    if not re.search(_WIDE, data) or not (spans := search(data.translate(None, b"\0"))):
        return []
    import numpy as np

    places = np.flatnonzero(np.frombuffer(data, np.uint8))
    found = [(int(places[start]), int(places[end - 1]) + 1) for start, end in spans if start < end]
    # More NULs than a character has are padding, after which something else begins.
    return [(start, end if (gap := data.find(b"\0" * 4, start, end)) < 0 else gap) for start, end in found]
