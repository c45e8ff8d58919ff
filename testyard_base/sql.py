"""Statements that behave alike on SQLite and MySQL, for the machine pool and the features above it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Column, Connection, Insert, Table, Update, false, or_

from testyard_base.errors import Conflict


def insert_if_new(table: Table) -> Insert:
    """Skips a row whose unique key is taken. MySQL would also cut overlong text, so check lengths first."""
    return table.insert().prefix_with("OR IGNORE", dialect="sqlite").prefix_with("IGNORE", dialect="mysql")


class StateColumn[State]:
    """A column of states, and the states that each may change to."""

    def __init__(self, column: Column[Any], moves: Mapping[State, Collection[State]]) -> None:
        self._column, self._moves = column, moves

    def move(
        self,
        conn: Connection,
        subject: str,
        to: State,
        update: Update,
        *,
        rows: int = 1,
        parameters: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Runs `update` and sets the state. Unless that many rows could move, raises `Conflict`."""
        sources = (self._column == state for state, targets in self._moves.items() if to in targets)
        guarded = update.where(or_(false(), *sources)).values({self._column: to})
        if conn.execute(guarded, parameters).rowcount != rows:
            raise Conflict(f"{subject} cannot become {to} now")
