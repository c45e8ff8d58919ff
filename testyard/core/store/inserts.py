"""An insert that repeats harmlessly, on both databases."""

from sqlalchemy import Insert, Table


def insert_if_new(table: Table) -> Insert:
    """Skips a row whose unique key is taken. MySQL would also cut overlong text, so check lengths first."""
    return table.insert().prefix_with("OR IGNORE", dialect="sqlite").prefix_with("IGNORE", dialect="mysql")
