"""Open a log as people save it, and read it a block at a time."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from testyard_base.decoding import decode
from testyard_base.errors import BadInput

BLOCK_BYTES = 256 << 10  # small enough to stay in the processor's cache between passes
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()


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
        count, size = self._gzip.readinto1(buffer), self._gzip.tell()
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


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == MAGIC


@contextmanager
def open_log(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a plain or gzipped file."""
    try:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
            except OSError as error:
                raise BadInput(f"{path}: {error.strerror}") from error
            yield log_bytes(file)
    except GzipBomb as error:
        raise BadInput(f"{path}: {error}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadInput(f"{path}: the gzip data is truncated or damaged ({error})") from error


def create_like(source: Path, target: Path) -> IO[bytes]:
    """Open `target` for writing, gzipped if `source` is."""
    if is_gzipped(source):
        return cast(IO[bytes], gzip.GzipFile(target, "wb", compresslevel=1, mtime=0))
    return target.open("wb")


def is_utf16(start: bytes) -> bool:
    """Only a log's mark is asked about: a log is read as bytes, as any part of it may be no text at all."""
    return decode(start[:2]).encoding == "utf_16"


def as_utf8(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return map(str.encode, codecs.iterdecode(pieces, "utf-16", "replace"))


def chunks(path: Path) -> Iterator[bytes]:
    """The log's bytes, without a byte-order mark. UTF-16, which PowerShell writes, comes as UTF-8."""
    with open_log(path) as file:
        start = file.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        pieces = chain([start], iter(partial(file.read, BLOCK_BYTES), b""))
        yield from as_utf8(pieces) if is_utf16(start) else pieces


def has_cr_lines(start: bytes) -> bool:
    """Whether a log that starts so ends its lines with CR alone. In any other, CR redraws a line."""
    inner = start.strip(b"\r\n")
    return b"\n" not in inner and b"\r" in inner


def _with_line_feeds(source: Iterator[bytes]) -> Iterator[bytes]:
    start = next(source, b"")
    if not has_cr_lines(start):
        yield from chain([start], source)
        return
    after_cr = False
    for chunk in chain([start], source):
        yield chunk.removeprefix(b"\n" * after_cr).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        after_cr = chunk.endswith(b"\r")


def with_plain_spaces(block: bytes) -> bytes:
    """A log copied from a web page has no-break spaces. One byte is far quicker to rule out than two."""
    return block.replace(_NO_BREAK_SPACE, b" ") if _NO_BREAK_SPACE[0] in block else block


def blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines, each with the number of its first line.

    A line longer than a block comes in pieces, which share its number.
    """
    number, held = 1, b""
    for chunk in _with_line_feeds(chunks(path)):
        cut = chunk.rfind(b"\n") + 1 or len(chunk)
        block, held = held + memoryview(chunk)[:cut], chunk[cut:]
        if not block.endswith(b"\n") and len(block) < BLOCK_BYTES:
            held = block
            continue
        yield number, with_plain_spaces(block)
        number += count_newlines(block)
    if held:
        yield number, with_plain_spaces(held)


def count_newlines(data: bytes | memoryview) -> int:
    import numpy as np  # several times faster than bytes.count, but masking must not pay for the import

    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
