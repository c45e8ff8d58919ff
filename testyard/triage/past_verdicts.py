"""Search what people decided about earlier clusters, by BM25."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, Row, select

from failure_analysis.diagnosis import Verdict
from testyard.core.actor import Actor, Role
from testyard.core.paging import check_limit
from testyard.core.yard import Yard
from testyard.triage.clusters import Source
from testyard.triage.tables import clusters, diagnoses

_SEARCHED = 10_000  # the latest


@dataclass(frozen=True)
class PastVerdict:
    cluster_id: int
    project: str
    title: str
    verdict: Verdict
    summary: str
    ticket: str | None
    by: str
    at: float


@dataclass(frozen=True)
class _Shelf:
    rows: list[tuple[int, str]]  # diagnosis, project
    rank: Callable[[str], list[tuple[int, float]]]


_shelves: WeakKeyDictionary[Engine, tuple[int, _Shelf]] = WeakKeyDictionary()


def search_verdicts(yard: Yard, actor: Actor, query: str, limit: int = 10) -> list[PastVerdict]:
    """People's verdicts on clusters like the query, best first."""
    actor.require_any()
    check_limit(limit, 100)
    with yard.store.read() as conn:
        return _search(conn, query, limit, lambda project: actor.can(Role.VIEWER, project))


def similar_verdicts(conn: Connection, project: str, query: str, limit: int = 5) -> list[PastVerdict]:
    """The same within one project."""
    return _search(conn, query, limit, lambda other: other == project)


def _search(conn: Connection, query: str, limit: int, allowed: Callable[[str], bool]) -> list[PastVerdict]:
    shelf = _shelf(conn)
    if shelf is None:
        return []
    hits = (shelf.rows[position] for position, _ in shelf.rank(query[:4000]))
    best = list(islice((key for key, project in hits if allowed(project)), limit))
    found = {
        row.id: PastVerdict(
            row.cluster_id,
            row.project,
            row.title,
            Verdict(row.verdict),
            row.report["summary"],
            row.ticket,
            row.author,
            row.at,
        )
        for row in conn.execute(_VERDICTS.where(diagnoses.c.id.in_(best)))
    }
    return [found[key] for key in best]


_VERDICTS = (
    select(diagnoses, clusters.c.title, clusters.c.ticket)
    .join(clusters, clusters.c.id == diagnoses.c.cluster_id)
    .where(diagnoses.c.source == Source.PERSON)
    .order_by(diagnoses.c.id.desc())
)


def _shelf(conn: Connection) -> _Shelf | None:
    """Each cluster's latest verdict, indexed again only when a verdict has been added."""
    newest = conn.execute(_VERDICTS.with_only_columns(diagnoses.c.id).limit(1)).scalar()
    if newest is None:
        return None
    if (cached := _shelves.get(conn.engine)) and cached[0] == newest:
        return cached[1]
    from testyard_base.bm25 import Index

    rows = list(
        {row.cluster_id: row for row in reversed(conn.execute(_VERDICTS.limit(_SEARCHED)).all())}.values()
    )
    index = Index(f"{row.title} {row.report['summary']} {row.report['root_cause']}" for row in rows)
    shelf = _Shelf([(row.id, row.project) for row in rows], index.rank)
    _shelves[conn.engine] = (newest, shelf)
    return shelf


def latest_verdicts(
    conn: Connection, project: str, limit: int, before: Row[*tuple[Any, ...]] | None = None
) -> list[Row[*tuple[Any, ...]]]:
    """Each cluster's latest, newest first. With `before`, a diagnosis: other clusters', as they were then."""
    query = select(diagnoses, clusters.c.title).join(clusters, clusters.c.id == diagnoses.c.cluster_id)
    query = query.where(diagnoses.c.source == Source.PERSON, diagnoses.c.project == project)
    if before:
        query = query.where(diagnoses.c.id < before.id, diagnoses.c.cluster_id != before.cluster_id)
    latest: dict[int, Row[*tuple[Any, ...]]] = {}
    with conn.execute(query.order_by(diagnoses.c.id.desc())) as rows:
        for row in rows:
            latest.setdefault(row.cluster_id, row)
            if len(latest) == limit:
                break
    return list(latest.values())
