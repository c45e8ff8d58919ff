"""Paging: by id, which costs the same on the last page as on the first, or else by position."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, Select

from testyard_base.errors import BadInput

MAX_LIMIT = 1000


@dataclass(frozen=True)
class Page[Item]:
    items: list[Item]
    next: int | None  # pass as `cursor` for the following page


def check_limit(limit: int, most: int = MAX_LIMIT) -> None:
    if not 1 <= limit <= most:
        raise BadInput(f"limit: should be from 1 to {most}, not {limit}")


def page[Item](
    conn: Connection,
    query: Select[*tuple[Any, ...]],
    key: ColumnElement[int],
    build: Callable[[RowMapping], Item],
    cursor: int | None,
    limit: int,
    *,
    newest_first: bool = True,
) -> Page[Item]:
    """One page of `query`, which must select `key`."""
    check_limit(limit)
    if cursor is not None:
        query = query.where(key < cursor if newest_first else key > cursor)
    # To join a nearly empty table, MySQL would hash it, lose the key's order, and sort every row.
    query = query.prefix_with("/*+ NO_BNL() */", dialect="mysql")
    rows = conn.execute(query.order_by(key.desc() if newest_first else key).limit(limit + 1)).mappings().all()
    return Page([build(row) for row in rows[:limit]], rows[limit - 1][key] if len(rows) > limit else None)


def page_in_order[Item](
    conn: Connection,
    query: Select[*tuple[Any, ...]],
    build: Callable[[RowMapping], Item],
    cursor: int | None,
    limit: int,
) -> Page[Item]:
    """One page of a query that has an order of its own. The cursor counts the rows before it."""
    check_limit(limit)
    before = max(0, cursor or 0)
    rows = conn.execute(query.offset(before).limit(limit + 1)).mappings().all()
    return Page([build(row) for row in rows[:limit]], before + limit if len(rows) > limit else None)
