"""A batch's files: archived ones, and the output of jobs that are still running."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile

from sqlalchemy import Connection, RowMapping, select

from failure_analysis.logs.lines import Line
from failure_analysis.logs.reading import count_lines, read_range
from failure_analysis.logs.searching import Matches, search
from testyard.batches.queries import get_batch
from testyard.batches.tables import artifacts, batches
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, page
from testyard.core.yard import Yard
from testyard_base.errors import BadInput, Forbidden, NotFound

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
    masked: bool  # false for a core or another file that may hold secrets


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
    """A file that is in the archive. One that could not be masked is not for viewers."""
    batch = get_batch(yard, actor, batch_id)
    with yard.store.read() as conn:
        file = next(iter(files_of(conn, batch_id, name=name)), None)
    if file is None:
        raise NotFound(f"batch {batch_id} has no file {name}")
    if file.key is None:
        raise NotFound(f"{name} ({file.size:,} bytes) was not copied; see max_artifact_size in the suite")
    if not actor.can(role := role_for(yard, file), batch.project):
        raise Forbidden(
            f"{name} cannot be masked, so {actor.name} needs the {role} role in project {batch.project}"
        )
    return file


def role_for(yard: Yard, file: File) -> Role:
    """The least role that may read a file."""
    if file.masked:
        return Role.VIEWER
    with yard.store.read() as conn:
        suite = conn.scalar(select(batches.c.spec).where(batches.c.id == file.batch_id)) or {}
    return Role.MAINTAINER if suite.get("secrets") else Role.DEVELOPER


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


def files_of(conn: Connection, batch_id: int, **fields: object) -> list[File]:
    """Those with these fields. The deciding job's log comes first."""
    query = select(artifacts).filter_by(batch_id=batch_id, **fields)
    return list(map(_file, conn.execute(query.order_by(artifacts.c.is_main.desc(), "id")).mappings()))


def machines_of(conn: Connection, batch_ids: Collection[int]) -> list[tuple[int, str]]:
    """Each batch with each machine that it left files on."""
    query = select(artifacts.c.batch_id, artifacts.c.machine).where(artifacts.c.batch_id.in_(batch_ids))
    return [(batch_id, machine) for batch_id, machine in conn.execute(query.distinct())]


def replace_files(conn: Connection, batch_id: int, rows: list[dict[str, object]]) -> None:
    conn.execute(artifacts.delete().where(artifacts.c.batch_id == batch_id))
    conn.execute(artifacts.insert().values(batch_id=batch_id), rows)


def is_kept(yard: Yard, batch_id: int, name: str) -> bool:
    with yard.store.read() as conn:
        return bool(files_of(conn, batch_id, name=name))


def keep_text(yard: Yard, batch_id: int, name: str, text: str, **columns: str) -> None:
    """Adds a file to a batch's archive. Of two with one name the first stands, since it may be cited."""
    path = PurePosixPath(name)
    key = f"batches/{batch_id}/{path.with_stem(f'{path.stem}.{secrets.token_hex(4)}')}"
    with NamedTemporaryFile() as file:
        file.write(text.encode(errors="replace"))
        file.flush()
        size = yard.archive.put(key, Path(file.name))
    with yard.store.write() as conn:
        conn.execute(select(batches.c.id).where(batches.c.id == batch_id).with_for_update())
        if not files_of(conn, batch_id, name=name):
            row = {"batch_id": batch_id, "name": name, "key": key, "size": size, **columns}
            conn.execute(artifacts.insert(), row)


def _path(yard: Yard, file: File) -> Path:
    assert file.key
    return yard.archive.local(file.key)


def _file(row: RowMapping) -> File:
    return File(**row)
