"""How selection has fared against whole runs."""

from dataclasses import dataclass, fields

from sqlalchemy import select

from testyard.core.actor import Actor
from testyard.core.paging import Page, page
from testyard.core.yard import Yard
from testyard.selection.tables import selection_checks


@dataclass(frozen=True)
class SelectionCheck:
    id: int
    submission_id: int
    project: str
    suite: str
    branch: str
    at: float
    base: str
    commit: str
    files: int
    selected: int
    total: int
    broken: int  # tests that newly failed
    missed: int  # those of them that selection would not have run
    missed_tests: list[str]  # the first fifty


def list_selection_checks(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    suite: str | None = None,
    cursor: int | None = None,
    limit: int = 50,
) -> Page[SelectionCheck]:
    """What selection would have run and missed in each nightly, newest first."""
    columns = selection_checks.c
    wanted = {name: value for name, value in (("project", project), ("suite", suite)) if value}
    shown = select(*(columns[field.name] for field in fields(SelectionCheck)))
    query = shown.filter_by(**wanted).where(actor.sees(columns.project), columns.base.is_not(None))
    with yard.store.read() as conn:
        return page(conn, query, columns.id, lambda row: SelectionCheck(**row), cursor, limit)
