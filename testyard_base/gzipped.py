"""Reads a file that may be gzipped, and refuses a gzip bomb."""

import gzip
import io
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAGIC = b"\x1f\x8b"
UNCHECKED_BYTES = 32 << 20
# Gzip reaches about 1,030 to 1 on one repeated byte, and 300 to 700 on a log stuck on one line.
LOG_RATIO = 800
# Records differ at least in their names: identical long failures reach about 150 to 1.
RECORD_RATIO = 250


class GzipBomb(OSError):
    pass


class _Unpacked(io.RawIOBase):
    def __init__(self, packed: io.BufferedReader, ratio: int) -> None:
        self._packed, self._ratio = packed, ratio
        self._gzip = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._packed.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._gzip.seek(offset, whence)

    def readinto(self, buffer: WriteableBuffer) -> int:
        count, size = self._gzip.readinto(buffer), self._gzip.tell()
        if size > UNCHECKED_BYTES and self.seekable() and size > self._ratio * self._packed.tell():
            raise GzipBomb(
                f"it unpacks to over {self._ratio} times its size, like a gzip bomb; "
                "if it is sound, unpack it first"
            )
        return count


def log_bytes(file: io.BufferedReader) -> IO[bytes]:
    return io.BufferedReader(_Unpacked(file, LOG_RATIO)) if _is_gzip(file) else file


def record_bytes(file: io.BufferedReader) -> IO[bytes]:
    """Parsing is far slower than unpacking, so this reads ahead, to meet a bomb before the parser does."""
    return io.BufferedReader(_Unpacked(file, RECORD_RATIO), UNCHECKED_BYTES + 1) if _is_gzip(file) else file


def _is_gzip(file: io.BufferedReader) -> bool:
    return file.peek(2).startswith(MAGIC)
