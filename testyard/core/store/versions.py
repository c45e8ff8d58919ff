"""Brings a store to this release's schema. Alembic is slow to import, so only an upgrade loads it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from testyard.core.store.database import Store
from testyard_base.errors import BadInput

log = logging.getLogger(__name__)

REVISION = "0008"
MIGRATIONS = Path(__file__).with_name("migrations")

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def ensure_schema(store: Store, all_metadata: Callable[[], list[MetaData]]) -> None:
    with store.read() as conn:
        if _revision(conn) == REVISION:
            return
    with store.write() as conn, _alone(conn):
        found = _revision(conn)
        if found is None:
            for tables in (*all_metadata(), _version.metadata):
                tables.create_all(conn, checkfirst=conn.dialect.name != "sqlite")  # MySQL may be half made
            conn.execute(_version.insert().values(version_num=REVISION))
        elif found > REVISION:
            raise BadInput(
                f"the store has format {found}, newer than this release's {REVISION}; upgrade Testyard"
            )
        elif found < REVISION:
            migrate(conn)
        conn.commit()


def migrate(conn: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(MIGRATIONS))
    command.upgrade(config, "head")


def _revision(conn: Connection) -> str | None:
    return conn.scalar(select(_version)) if inspect(conn).has_table(_version.name) else None


@contextmanager
def _alone(conn: Connection) -> Iterator[None]:
    """MySQL commits each DDL statement, so there a named lock keeps other processes out."""
    if conn.dialect.name != "mysql":
        yield
        return
    # MariaDB has no timeout that means "for ever": it answers -1 with NULL, and takes no lock.
    while not conn.exec_driver_sql("SELECT GET_LOCK(DATABASE(), 30)").scalar():
        log.info("waiting for another process to finish upgrading the store")
    try:
        yield
    finally:
        conn.exec_driver_sql("SELECT RELEASE_LOCK(DATABASE())")
