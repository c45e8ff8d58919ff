"""What people type after a command, or save in a file for it."""

import sys
from enum import StrEnum
from pathlib import Path

from testyard_base.errors import BadInput

MAX_BYTES = 10_000_000


def choice[Choice: StrEnum](kind: type[Choice], text: str, option: str) -> Choice:
    try:
        return kind("_".join(text.lower().replace("-", " ").split()))
    except ValueError:
        names = ", ".join(each.replace("_", "-") for each in kind)
        raise BadInput(f"{option}: {text!r} will not do; use one of {names}") from None


def seconds(duration: str, option: str) -> float:
    from testyard.core.fields import parse_duration

    try:
        return parse_duration(duration)
    except ValueError as error:
        raise BadInput(f"{option}: {error}") from None


def text_or_file(text: str | None, file: Path | None, what: str) -> str:
    from testyard_base.decoding import decode

    if (text is None) == (file is None):
        raise BadInput(f"give the {what} either as an argument or with --{what}-file")
    if file is None:
        return text or ""
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{file}: larger than the limit of {MAX_BYTES // 1_000_000} MB for a {what}")
    text, encoding = decode(data)
    if not encoding or "\0" in text:
        raise BadInput(f"{file}: not text; save the {what} as UTF-8")
    if not any(map(str.isalnum, text)):
        raise BadInput(f"{file}: holds no {what}")
    return text


def repository(named: str) -> str:
    """A folder becomes absolute, since the worker has another working folder. An address stays as it is."""
    return str(Path(named).resolve()) if Path(named).is_dir() else named
