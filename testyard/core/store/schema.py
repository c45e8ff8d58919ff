"""What every table is built from. Each feature keeps its own tables in its `tables.py`."""

import json
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.schema import SchemaItem

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

NAME_LENGTH = 190

Id = BigInteger().with_variant(Integer, "sqlite")  # only INTEGER keys count up by themselves in SQLite
Name = String(NAME_LENGTH)  # four of these fit in one MySQL index
Word = String(64)  # states, kinds, hashes, tokens
LongText = Text().with_variant(LONGTEXT, "mysql")  # MySQL's TEXT stops at 64 KB
Time = Double[float](asdecimal=False)  # UTC seconds since the epoch, from the database's clock


class OrderedJson(TypeDecorator[Any]):
    """JSON whose keys keep their order, which MySQL's own JSON type would sort."""

    impl = LongText
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


def table(name: str, *items: SchemaItem) -> Table:
    """A table whose text compares the same way, by letter case and accent, on both databases."""
    return Table(name, metadata, *items, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


def id_column() -> Column[int]:
    return Column("id", Id, primary_key=True)
