"""The pool's tables. Times are UTC seconds since the epoch."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)

Id = BigInteger().with_variant(Integer, "sqlite")
Name = String(190)
Word = String(64)
Time = Double[float](asdecimal=False)


def _table(name: str, *items: SchemaItem) -> Table:
    return Table(name, metadata, *items, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


# The row that guards a pool's machines and quotas: every change to them locks it first.
pools = _table(
    "pools",
    Column("name", Name, primary_key=True),
    Column("revision", BigInteger, nullable=False, default=0),
    Column("token", BigInteger, nullable=False, default=0),  # the last fencing token issued
    Column("declared", Word),  # a digest of its configuration; null for a pool that was only imported
    Column("declared_in", Text),  # that configuration's file
    Column("declared_at", Time, nullable=False, default=0),
    Column("resources", JSON(none_as_null=True)),  # how many of each it declares
)

machines = _table(
    "machines",
    Column("name", Name, primary_key=True),
    Column("pool", Name, nullable=False),
    Column("address", Text, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("cpus", Integer, nullable=False),
    Column("imported", Boolean, nullable=False),
    Column("state", Word, nullable=False),
    Column("since", Time, nullable=False),
    Column("version", Integer, nullable=False, default=1),
    Column("leaving", Word),
    Column("fault", Word),
    Column("reason", Text, nullable=False, default=""),
    Column("holder", BigInteger, index=True),  # the reservation that has it, or that left it unclean
    Column("token", BigInteger, nullable=False, default=0),
    Column("loan", Word, index=True),
    Column("lent_address", Text),  # where its provider said it is
    Column("until", Time),  # when it must be free again
    Column("due", Time, nullable=False),  # of its next health check or cleaning; a cleaner's lease
    Column("trusted_since", Time, nullable=False),  # when it joined, or last came out of quarantine
    Index(None, "pool", "state"),
)

reservations = _table(
    "reservations",
    Column("id", BigInteger, primary_key=True, autoincrement=False),  # the caller's: a batch's id
    Column("pool", Name, nullable=False),
    Column("project", Name, nullable=False),
    Column("state", Word, nullable=False),
    Column("needs", JSON, nullable=False),
    Column("time_limit", Time, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("history_keys", JSON, nullable=False),
    Column("avoid", JSON, nullable=False),
    Column("first_wait", Time, nullable=False),
    Column("promised_start", Time),
    Column("note", Text, nullable=False, default=""),  # why it was last rolled back, or refused
    Column("token", BigInteger),
    Column("roles", JSON, nullable=False, default={}),
    Column("granted_at", Time),
    Column("work_until", Time),
    Column("release_by", Time),
    Column("ran_until", Time),  # set only for a run that came to a result
    Column("resources", JSON(none_as_null=True)),  # how many of each it asks for
    Index(None, "pool", "state"),
    Index(None, "pool", "ran_until"),
)

run_durations = _table(
    "run_durations",
    Column("pool", Name, primary_key=True),
    Column("history_key", Name, primary_key=True),
    Column("durations", JSON, nullable=False),  # of its last few runs, the latest first
)

# The units that are in use.
resource_units = _table(
    "resource_units",
    Column("pool", Name, primary_key=True),
    Column("resource", Word, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("holder", BigInteger, nullable=False, index=True),
)

holds = _table(
    "holds",
    Column("id", BigInteger, primary_key=True, autoincrement=False),  # its reservation's
    Column("pool", Name, nullable=False),
    Column("project", Name, nullable=False),
    Column("state", Word, nullable=False),
    Column("asker", Word, nullable=False),
    Column("owner", Name, nullable=False),
    Column("reason", Text, nullable=False),
    Column("cluster", Name, unique=True),
    Column("length", Time),  # null: until noon of the next working day
    Column("expires_at", Time),
    Column("remind_at", Time),
    Column("limited_by", BigInteger),  # the reservation whose promise cut it short
    Column("note", Text, nullable=False, default=""),
    Column("extensions", Integer, nullable=False, default=0),
    Column("version", Integer, nullable=False, default=1),
    Index(None, "state", "id"),
)

# A provider's idempotency key, from before the first acquire call until no call can still be under way.
loans = _table(
    "machine_loans",
    Column("id", Word, primary_key=True),
    Column("pool", Name, nullable=False),
    Column("machine", Name, nullable=False),
    Column("open_calls", Integer, nullable=False, default=0),
    Column("calls_end", Time, nullable=False, default=0),
)

events = _table(
    "machine_events",
    Column("id", Id, primary_key=True),
    Column("pool", Name, nullable=False),
    Column("machine", Name, nullable=False),
    Column("at", Time, nullable=False),
    Column("state", Word, nullable=False),
    Column("holder", BigInteger),
    Column("reason", Text, nullable=False),
    Index(None, "machine", "at"),
    Index(None, "pool", "at"),
)

runs = _table(
    "machine_runs",
    Column("id", Id, primary_key=True),
    Column("pool", Name, nullable=False),
    Column("machine", Name, nullable=False),
    Column("reservation", BigInteger, nullable=False),
    Column("at", Time, nullable=False),
    Column("suite", Name, nullable=False),
    Column("build", Name, nullable=False),
    Column("passed", Boolean, nullable=False),
    Column("sick", Boolean, nullable=False, default=False, index=True),  # as was found out afterwards
    Index(None, "machine", "at"),
    Index(None, "suite", "at"),
    Index(None, "pool", "at"),
)
