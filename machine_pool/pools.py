"""A pool's rules, and the row that puts all changes to one pool in order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from pathlib import Path

from sqlalchemy import Connection, Insert, select

from machine_pool.admission import Quota
from machine_pool.tables import pools
from testyard_base.sandbox import Sandbox

LOCAL = "local"
"""The address of a machine that is a folder on this host."""


@dataclass(frozen=True)
class SshOptions:
    user: str | None = None
    port: int | None = None
    key_file: Path | None = None
    known_hosts: Path | None = None
    config: Path | None = None
    jump_host: str | None = None
    verify_host_keys: bool | None = None
    connect_timeout: float = 15
    root: str = "/var/tmp/testyard"


@dataclass(frozen=True)
class Provider:
    """A site's commands, run on this host, that borrow a machine from elsewhere and give it back."""

    acquire: str
    release: str
    folder: Path = Path()
    retry_after: float = 30


@dataclass(frozen=True)
class HoldRules:
    share: float = 0.5
    longest: float = 7 * 86400
    extensions: int = 2
    remind_before: float = 3600
    time_zone: tzinfo = UTC
    working_days: frozenset[int] = frozenset(range(5))


@dataclass(frozen=True)
class HealthRules:
    command: str | None = None
    every: float = 300
    rest: float = 600
    failures: int = 3
    share: float = 0.25


@dataclass(frozen=True)
class Pool:
    name: str
    folder: Path = Path()
    """Where its local machines keep their files."""
    sandbox: Sandbox = field(default_factory=Sandbox)
    ssh: SshOptions = field(default_factory=SshOptions)
    provider: Provider | None = None
    quotas: Mapping[str, Quota] = field(default_factory=dict)
    holds: HoldRules = field(default_factory=HoldRules)
    health: HealthRules = field(default_factory=HealthRules)
    reset: str | None = None
    acquire_timeout: float = 120
    clean_timeout: float = 300


def lock(conn: Connection, pool: str) -> None:
    """Keep other writers out of the pool until the transaction ends, and outdate what they have read."""
    bump = pools.update().where(pools.c.name == pool).values(revision=pools.c.revision + 1)
    if not conn.execute(bump).rowcount:
        # Not INSERT IGNORE: on MySQL its losers share a lock on the row, then deadlock on the update.
        conn.execute(_upsert(conn), {"name": pool, "revision": 1})


def _upsert(conn: Connection) -> Insert:
    if conn.dialect.name != "mysql":
        return pools.insert()
    from sqlalchemy.dialects.mysql import insert

    return insert(pools).on_duplicate_key_update(revision=pools.c.revision + 1)


def revision(conn: Connection, pool: str) -> int:
    return conn.scalar(select(pools.c.revision).where(pools.c.name == pool)) or 0


def next_token(conn: Connection, pool: str, now: float) -> int:
    """A fencing token for a locked pool. Following the clock, it also outranks those of an earlier store."""
    last: int = conn.execute(select(pools.c.token).where(pools.c.name == pool)).scalar_one()
    token = max(last + 1, int(now * 1000))
    conn.execute(pools.update().where(pools.c.name == pool).values(token=token))
    return token
