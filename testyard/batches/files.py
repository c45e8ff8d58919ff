"""A batch's files: archived ones, and the output of jobs that are still running."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import RowMapping, select

from failure_analysis.logs.lines import Line
from failure_analysis.logs.reading import count_lines, read_range
from failure_analysis.logs.searching import Matches, search
from testyard.batches.queries import get_batch
from testyard.batches.tables import artifacts
from testyard.core.actor import Actor
from testyard.core.paging import Page, page
from testyard.core.yard import Yard
from testyard_base.errors import BadInput, NotFound

MAX_LINES = 2000


@dataclass(frozen=True)
class File:
    id: int
    batch_id: int
    machine: str
    role: str
    kind: str
    name: str
    key: str | None  # None: too large or unreadable, so it was listed and not copied
    size: int
    is_main: bool


@dataclass(frozen=True)
class LogPage:
    lines: list[Line]
    total_lines: int


def list_files(
    yard: Yard,
    actor: Actor,
    batch_id: int,
    kind: str | None = None,
    cursor: int | None = None,
    limit: int = 200,
) -> Page[File]:
    """A batch's logs, reports and artifacts."""
    get_batch(yard, actor, batch_id)
    query = select(artifacts).where(
        artifacts.c.batch_id == batch_id, *([artifacts.c.kind == kind] if kind else [])
    )
    with yard.store.read() as conn:
        return page(conn, query, artifacts.c.id, _file, cursor, limit, newest_first=False)


def get_file(yard: Yard, actor: Actor, batch_id: int, name: str) -> File:
    """A file that is in the archive."""
    get_batch(yard, actor, batch_id)
    with yard.store.read() as conn:
        query = select(artifacts).where(artifacts.c.batch_id == batch_id, artifacts.c.name == name)
        row = conn.execute(query).mappings().first()
    if row is None:
        raise NotFound(f"batch {batch_id} has no file {name}")
    if row["key"] is None:
        raise NotFound(f"{name} ({row['size']:,} bytes) was not copied; see max_artifact_size in the suite")
    return _file(row)


def read_log(yard: Yard, actor: Actor, batch_id: int, name: str, first: int = 1, count: int = 200) -> LogPage:
    """Lines of an archived log. A negative `first` counts from the end."""
    path = _path(yard, get_file(yard, actor, batch_id, name))
    if not 1 <= count <= MAX_LINES:
        raise BadInput(f"count: should be from 1 to {MAX_LINES}, not {count}")
    total = count_lines(path)
    first = max(1, total + first + 1 if first < 0 else first)
    return LogPage(read_range(path, first, first + count - 1), total)


def search_log(
    yard: Yard, actor: Actor, batch_id: int, name: str, pattern: str, regex: bool = False
) -> Matches:
    """The first lines of an archived log that hold the pattern, in any letter case."""
    return search(_path(yard, get_file(yard, actor, batch_id, name)), pattern, regex=regex)


def _path(yard: Yard, file: File) -> Path:
    assert file.key
    return yard.archive.local(file.key)


def _file(row: RowMapping) -> File:
    return File(**row)
