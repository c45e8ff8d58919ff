"""How far a file can be masked, judged by its start."""

import json
import re
from enum import Enum, auto
from pathlib import Path

from testyard_base.text_files import open_log

_HEAD_BYTES = 8000
# ELF, zip, gzip, bzip2, xz, Zstandard, LZ4 and 7z.
_PACKED = re.compile(
    rb"\x7fELF|PK\x03\x04|\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|7z\xbc\xaf"
)
_CONTROL = re.compile(r"[\x01-\x06\x10-\x1a\x1c-\x1f]")
_MOST_CONTROLS = 0.04  # half of what random bytes have


class Contents(Enum):
    TEXT = auto()
    PADDED = auto()
    """Text among NULs, as in a tar file. It can be masked in place, but may hold what masking cannot read."""
    BINARY = auto()
    PACKED = auto()
    """A compressed file, a program or a core, which is no log whatever it is called."""


def contents_of(path: Path) -> Contents:
    """Of a gzipped file, what is inside."""
    with open_log(path) as file:
        head = file.read(_HEAD_BYTES)
    if _PACKED.match(head):
        return Contents.PACKED
    encoding = json.detect_encoding(head)
    text = head.decode(encoding, "replace")
    # Random bytes read as UTF-16 have few control characters, but many halves of surrogate pairs.
    is_broken = not encoding.startswith("utf-8") and "\ufffd" in text[:-1]
    if is_broken or len(_CONTROL.findall(text)) > max(_MOST_CONTROLS * (len(text) - text.count("\0")), 2):
        return Contents.BINARY
    return Contents.PADDED if "\0" in text else Contents.TEXT
