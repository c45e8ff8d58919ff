"""Reading and writing rows by the thousand."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Table

Item = TypeVar("Item")

CHUNK = 5_000


def chunks(items: Sequence[Item], size: int = CHUNK) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def where_in(
    conn: Connection, query: Select[*tuple[Any, ...]], column: ColumnElement[Any], values: Collection[Any]
) -> list[Row[*tuple[Any, ...]]]:
    """The rows of `query` whose `column` is one of any number of values."""
    return [
        row for some in chunks(sorted(values)) for row in conn.execute(query.where(column.in_(some))).all()
    ]


def insert_tuples(conn: Connection, table: Table, columns: str, rows: Sequence[tuple[object, ...]]) -> None:
    """Hands plain tuples to the driver, in a quarter of the time that SQLAlchemy takes over dictionaries."""
    names = [conn.dialect.identifier_preparer.quote(name) for name in columns.split()]
    marks = ["?" if conn.dialect.paramstyle == "qmark" else "%s"] * len(names)
    if rows:
        conn.exec_driver_sql(
            f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({', '.join(marks)})", list(rows)
        )
