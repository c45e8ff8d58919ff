"""What commands print. Text from logs, tests and models stays text: no markup, no escape codes."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Cursor = Annotated[int | None, typer.Option(help="Where the previous page ended.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: object) -> str:
    return _CONTROL.sub("", "" if value is None else str(value))


def say(text: object = "", *, colour: str | None = None, bold: bool = False) -> None:
    typer.secho(plain(text), fg=colour, bold=bold or None)


def note(text: object) -> None:
    """Progress and warnings, on standard error."""
    typer.echo(plain(text), err=True)


def print_json(value: object) -> None:
    """One line of JSON. Dataclasses, models, enums and paths are understood."""
    import json

    from pydantic_core import to_jsonable_python

    text = json.dumps(
        to_jsonable_python(value, inf_nan_mode="null"), ensure_ascii=False, separators=(",", ":")
    )
    # A file's name may hold bytes that the locale could not decode.
    typer.echo(text.encode(errors="surrogateescape").decode(errors="replace").encode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    lines = [[" ".join(plain(cell).split()) for cell in row] for row in rows]
    if not lines:
        return say(empty)
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    heading, *body = (
        "  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in (header, *lines)
    )
    say(heading, bold=True)
    return say("\n".join(body))


def say_next(cursor: int | None) -> None:
    if cursor:
        say(f"For more, add --cursor {cursor}")


def when(seconds: float | None) -> str:
    """A stored time, in the local time zone."""
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC).astimezone():%Y-%m-%d %H:%M}"


@contextmanager
def busy(doing: str) -> Iterator[None]:
    """A spinner during long work, when a person is watching."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(plain(doing))):
        yield
