"""A test keeps its history when the name under which it is stored changes."""

from sqlalchemy import Connection

from testyard.core.store.bulk import chunks
from testyard.triage.flakes import count_flakes
from testyard.triage.tables import tests


def rename(conn: Connection, test_id: int, old: str, new: str) -> bool:
    """False if another batch has meanwhile given the row to a namesake."""
    mine = (tests.c.id == test_id) & tests.c.name.in_((old, new))
    return bool(conn.execute(tests.update().where(mine).values(name=new)).rowcount)


def merge(conn: Connection, test_id: int, others: list[int]) -> None:
    """Gives a test all that is stored of `others`, which were the same test under other names."""
    for some in chunks(others):
        for table in tests.metadata.tables.values():
            if "test_id" in table.c:
                theirs = table.c.test_id.in_(some)
                # Where a table has one row for each test, the test's own row stays.
                move = table.update().prefix_with("OR IGNORE", dialect="sqlite")
                conn.execute(
                    move.prefix_with("IGNORE", dialect="mysql").where(theirs).values(test_id=test_id)
                )
                conn.execute(table.delete().where(theirs))
        conn.execute(tests.delete().where(tests.c.id.in_(some)))
    count_flakes(conn, {test_id})
