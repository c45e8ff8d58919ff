"""Runners copy a test's output into their XML without making it fit."""

import re
from collections.abc import Iterator
from typing import IO

_CHUNK = 1 << 16
_MAX_LINE = 1 << 24
_COLOUR = r"(?:\x1b|&#0*27;|&#x0*1[bB];)\[[\d;]*[A-Za-z]"
_FORBIDDEN = re.compile(
    rf"{_COLOUR}|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|6553[45]);"
    r"|&#x0*(?i:[0-8bcef]|1[\da-f]|d[89a-f][\da-f]{2}|fff[ef]);"
)
_STRAY = re.compile(
    rb"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:lt|gt|amp|quot|apos|#\d+|#x[\da-fA-F]+);)"
    rb"|<(?!!--|\?xml|/?(?:\w+:)?(?:test(?:suites?|case)|failure|error|skipped|system-(?:out|err)"
    rb"|propert(?:y|ies)|(?:flaky|rerun)\w*|stackTrace)[\s/>])",
    re.DOTALL,
)


def cleaned(text: IO[str]) -> Iterator[bytes]:
    """As UTF-8, without the control characters that XML forbids."""
    chunk = text.read(_CHUNK).lstrip()
    while chunk:
        yield _FORBIDDEN.sub("", chunk + text.readline(_MAX_LINE)).encode()
        chunk = text.read(_CHUNK)


def escaped(chunk: bytes) -> bytes:
    """Makes text of each & and < that starts no part of a report. It is a guess, good only for salvage."""
    return _STRAY.sub(lambda found: found[1] or (b"&amp;" if found[0] == b"&" else b"&lt;"), chunk)
