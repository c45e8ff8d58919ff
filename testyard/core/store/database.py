"""Connections and transactions, with the same guarantees on SQLite and MySQL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from testyard_base.errors import BadInput

# MySQL then drops the connection and its locks. Otherwise one frozen process, or one whose host has
# vanished, would stop a whole pool for hours. Those who wait for the locks give up after 50 seconds.
SILENT_WRITER_SECONDS = 40
SILENT_READER_SECONDS = 8 * 3600

_NOW = {
    "sqlite": "SELECT (julianday('now') - 2440587.5) * 86400.0",
    "mysql": "SELECT UNIX_TIMESTAMP(NOW(6))",
}


def clock(conn: Connection) -> float:
    """The database's time, so that workers with different clocks agree on leases."""
    return float(conn.exec_driver_sql(_NOW[conn.dialect.name]).scalar_one())


class Store:
    def __init__(self, url: str) -> None:
        self.engine = _engine(url)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits unless it raises. Keep it short: on SQLite it stops other writers."""
        with self._transaction("BEGIN IMMEDIATE", SILENT_WRITER_SECONDS) as conn:
            yield conn
            conn.commit()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._transaction("BEGIN", SILENT_READER_SECONDS) as conn:
            yield conn

    def now(self) -> float:
        with self.read() as conn:
            return clock(conn)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, sqlite_begin: str, silence: int) -> Iterator[Connection]:
        with self.engine.connect() as conn:
            if conn.dialect.name == "sqlite":
                conn.exec_driver_sql(sqlite_begin)
            elif conn.info.get("silence") != silence:
                conn.exec_driver_sql(f"SET wait_timeout = {silence}")
                conn.info["silence"] = silence
            yield conn


def _engine(url: str) -> Engine:
    try:
        backend = make_url(url).get_backend_name()
    except ArgumentError, ValueError:
        backend = None
    if backend == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 60, "isolation_level": None}, max_overflow=-1)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if backend != "mysql":
        raise BadInput("store: write sqlite:///PATH or mysql://USER:PASSWORD@HOST/DATABASE")
    try:
        return create_engine(
            url,
            isolation_level="READ COMMITTED",  # no gap locks, and each statement sees the latest commit
            pool_pre_ping=True,
            pool_size=15,  # the overflow pays for a new connection in each transaction
            max_overflow=30,
            connect_args={
                "charset": "utf8mb4",
                "connect_timeout": 10,
                "init_command": "SET time_zone='+00:00'",
            },
        )
    except ImportError:
        raise BadInput("store: MySQL needs its driver; install Testyard with the `mysql` extra") from None


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA cache_size=-64000")  # 64 MB: a large report's indexes outgrow the usual 2
    # Switching a new file to WAL does not wait for other connections as other statements do.
    for pause in (0.01, 0.05, 0.2, 1, 3):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except connection.OperationalError:
            time.sleep(pause)
    connection.execute("PRAGMA journal_mode=WAL")
