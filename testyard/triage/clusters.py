"""A cluster as people see it, and the bookkeeping that every change to one shares."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum, StrEnum
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, and_, case, or_, select
from sqlalchemy.dialects import mysql, sqlite

from failure_analysis.diagnosis import Verdict
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.paging import MAX_LIMIT
from testyard.core.store.bulk import chunks
from testyard.triage.tables import cluster_branches, cluster_locks, clusters, diagnoses
from testyard_base.errors import BadInput, Conflict, NotFound


class Mark(StrEnum):
    """How a cluster stands on a branch, most pressing first."""

    NEW = "new"
    RETURNED = "returned"
    ONGOING = "ongoing"
    SUPERSEDED = "superseded"  # each of its tests that has not passed now fails in another way
    FIXED = "fixed"
    QUIET = "quiet"  # long unseen, though its tests have not been seen to pass


OPEN = (Mark.NEW, Mark.RETURNED, Mark.ONGOING)
UNFIXED = (*OPEN, Mark.SUPERSEDED)


class Source(StrEnum):
    """Who made a diagnosis. Each overrules those before it."""

    RULES = "rules"
    AGENT = "agent"
    KNOWN_ISSUE = "known_issue"
    PERSON = "person"


DECIDED = (Source.KNOWN_ISSUE, Source.PERSON)
RECURRING = (Verdict.FLAKY, Verdict.INFRASTRUCTURE)  # coming and going is what these do


class Tier(IntEnum):
    """The inbox's order. A cluster's rank packs its tier, size and id, so that one index pages it."""

    MERGED = 0
    OFF_BRANCH = 1
    CLOSED = 2
    HANDLED = 3
    ONGOING = 4
    RETURNED = 5
    NEW = 6

    @property
    def floor(self) -> int:
        return self << 48


@dataclass(frozen=True)
class Cluster:
    id: int
    version: int
    project: str
    title: str
    why: str
    suite: str
    owner: str | None
    tests: int
    mark: Mark | None
    needs_person: bool
    excused: bool
    episode: int
    reopened: bool
    verdict: Verdict | None
    source: Source | None
    summary: str
    diagnosis_id: int | None
    known_issue_id: int | None
    ticket: str | None
    claimed_by: str | None
    first_seen: float
    last_seen: float
    first_batch_id: int
    last_batch_id: int

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> Self:
        values: dict[str, Any] = {field.name: row.get(field.name) for field in fields(cls)}
        for name, kind in (("mark", Mark), ("verdict", Verdict), ("source", Source)):
            values[name] = row[name] and kind(row[name])
        summary = row["report"]["summary"] if row["report"] else ""
        values.update({"summary": summary, "needs_person": row["rank"] >= Tier.ONGOING.floor})
        return cls(**values)


@dataclass(frozen=True)
class Seen:
    """A cluster as a person last saw it."""

    id: int
    version: int


select_clusters = select(clusters, diagnoses.c.report).outerjoin(
    diagnoses, diagnoses.c.id == clusters.c.diagnosis_id
)


def load_cluster(conn: Connection, cluster_id: int) -> Cluster:
    """The cluster, or the one that it was merged into."""
    row = conn.execute(select_clusters.where(clusters.c.id == cluster_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no cluster {cluster_id}")
    return load_cluster(conn, row["merged_into"]) if row["merged_into"] else Cluster.of(row)


def merged_into(conn: Connection, cluster_id: int) -> list[int]:
    return list(conn.scalars(select(clusters.c.id).filter_by(merged_into=cluster_id)))


def take_turn(conn: Connection, project: str) -> None:
    """Keeps others from changing the project's clusters until this transaction ends."""
    # One statement: on MySQL, two that insert and then update a new project's row can deadlock.
    first, turns = {"project": project, "turns": 1}, cluster_locks.c.turns + 1
    if conn.dialect.name == "mysql":
        conn.execute(mysql.insert(cluster_locks).on_duplicate_key_update(turns=turns), first)
    else:
        conn.execute(
            sqlite.insert(cluster_locks).on_conflict_do_update(["project"], set_={"turns": turns}), first
        )


def hold_cluster(conn: Connection, cluster_id: int) -> Cluster:
    take_turn(conn, load_cluster(conn, cluster_id).project)
    return load_cluster(conn, cluster_id)


def open_for_change(conn: Connection, actor: Actor, cluster_id: int, version: int) -> Cluster:
    """The cluster, if the actor may change it and has seen it as it now is."""
    cluster = hold_cluster(conn, cluster_id)
    actor.require(Role.DEVELOPER, cluster.project)
    if cluster.id != cluster_id:
        raise Conflict(f"cluster {cluster_id} has been merged into cluster {cluster.id}")
    check_version(f"cluster {cluster_id}", version, cluster.version)
    return cluster


def open_several(conn: Connection, actor: Actor, chosen: Sequence[Seen]) -> list[Cluster]:
    actor.require_any(Role.DEVELOPER)
    if not 1 <= len(chosen) <= MAX_LIMIT:
        raise BadInput(f"clusters: choose from 1 to {MAX_LIMIT}, not {len(chosen)}")
    for project in sorted({load_cluster(conn, each.id).project for each in chosen}):
        take_turn(conn, project)  # in one order, so that two people cannot deadlock
    return [open_for_change(conn, actor, each.id, each.version) for each in dict.fromkeys(chosen)]


def change(conn: Connection, cluster_id: int, **values: object) -> None:
    conn.execute(
        clusters.update().where(clusters.c.id == cluster_id).values(version=clusters.c.version + 1, **values)
    )


def record_change(conn: Connection, actor: Actor, cluster: Cluster, action: str, **detail: object) -> Cluster:
    """Ends a person's change: audits it, and returns the cluster as it now is."""
    rerank(conn, [cluster.id])
    audit.record(conn, actor, f"cluster.{action}", f"cluster:{cluster.id}", cluster.project, **detail)
    return load_cluster(conn, cluster.id)


def pressure(mark: ColumnElement[str]) -> ColumnElement[int]:
    """A mark's place in `Mark`."""
    return case({each: place for place, each in enumerate(Mark)}, value=mark)


def rank_of(
    mark: ColumnElement[str], excused: ColumnElement[bool], tests: ColumnElement[int]
) -> ColumnElement[int]:
    """Open clusters go by size, and closed ones by age."""
    floor = case(
        (clusters.c.merged_into.is_not(None), Tier.MERGED.floor),
        (mark.is_(None), Tier.OFF_BRANCH.floor),
        (mark.not_in(OPEN), Tier.CLOSED.floor),
        (or_(excused, and_(clusters.c.source.in_(DECIDED), ~clusters.c.reopened)), Tier.HANDLED.floor),
        (mark == Mark.NEW, Tier.NEW.floor),
        (mark == Mark.RETURNED, Tier.RETURNED.floor),
        else_=Tier.ONGOING.floor,
    )
    size = case((mark.in_(OPEN), case((tests > 4095, 4095), else_=tests)), else_=0)
    return floor + size * (1 << 36) + clusters.c.id


_MARK = (
    select(cluster_branches.c.mark)
    .where(cluster_branches.c.cluster_id == clusters.c.id)
    .order_by(pressure(cluster_branches.c.mark))
    .limit(1)
    .scalar_subquery()
)
_RANK = rank_of(clusters.c.mark, clusters.c.excused, clusters.c.tests)


def rerank(conn: Connection, cluster_ids: Collection[int]) -> None:
    """Brings these clusters' marks and places in the inbox up to date."""
    for some in chunks(sorted(cluster_ids)):
        update = clusters.update().where(clusters.c.id.in_(some))
        conn.execute(update.values(mark=_MARK))
        conn.execute(update.values(rank=_RANK))
