"""Reading and writing rows by the thousand."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table

CHUNK = 5_000


def chunks[Item](items: Sequence[Item], size: int = CHUNK) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def where_in(
    conn: Connection, query: Select[*tuple[Any, ...]], column: ColumnElement[Any], values: Collection[Any]
) -> list[Row[*tuple[Any, ...]]]:
    """The rows of `query` whose `column` is one of any number of values."""
    return [
        row for some in chunks(sorted(values)) for row in conn.execute(query.where(column.in_(some))).all()
    ]


def insert_tuples(
    conn: Connection, table: Table, columns: str, rows: Sequence[tuple[object, ...]], **shared: object
) -> None:
    """Inserts plain tuples, many to a statement: several times as fast as SQLAlchemy's dictionaries.

    `shared` are the columns that have one value in all the rows.
    """
    names = ", ".join(map(conn.dialect.identifier_preparer.quote, [*shared, *columns.split()]))
    if conn.dialect.name == "mysql":  # Its driver joins the rows itself, up to the server's packet size.
        statement = (
            f"INSERT INTO {table.name} ({names}) VALUES ({', '.join(['%s'] * (names.count(',') + 1))})"
        )
        for some in chunks(rows):
            conn.exec_driver_sql(statement, [(*shared.values(), *row) for row in some])
        return
    marks = ", ".join([*(f"?{place + 1}" for place in range(len(shared))), *"?" * len(columns.split())])
    for some in chunks(rows, 250):
        statement = f"INSERT INTO {table.name} ({names}) VALUES {', '.join([f'({marks})'] * len(some))}"
        conn.exec_driver_sql(statement, (*shared.values(), *chain.from_iterable(some)))
