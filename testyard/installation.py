"""Opens an installation. It lists the features' tables and kinds of task, and imports them when needed."""

from typing import TYPE_CHECKING

from sqlalchemy import URL, MetaData
from sqlalchemy.exc import DBAPIError

from testyard.core.archive import Archive
from testyard.core.settings import Settings, load_settings
from testyard.core.store import Store
from testyard.core.store.versions import ensure_schema
from testyard.core.yard import Yard
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from testyard.agent_tasks.kinds import Kind


def open_yard(settings: Settings | None = None) -> Yard:
    """Opens the installation, and creates or upgrades its store if need be."""
    settings = settings or load_settings()
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{settings.home}: {error.strerror}; set TESTYARD_HOME to a writable folder") from None
    embedded = settings.home / "testyard.db"
    store = Store(settings.store or URL.create("sqlite", database=str(embedded)).render_as_string())
    try:
        ensure_schema(store, all_metadata)
    except DBAPIError as error:
        if settings.store:
            raise BadInput(f"store: cannot open {store.engine.url}: {error.orig}") from error
        raise BadInput(f"{embedded}: {error.orig}; check that TESTYARD_HOME can be written") from error
    return Yard(settings, store, Archive(settings), _task_kind)


def all_metadata() -> list[MetaData]:
    """Importing a module of tables adds them to the metadata."""
    import machine_pool.tables
    import testyard.access.tables
    import testyard.agent_tasks.tables
    import testyard.batches.tables
    import testyard.bisection.tables
    import testyard.code_tasks.tables
    import testyard.core.audit
    import testyard.diagnoses.tables
    import testyard.forges.tables
    import testyard.knowledge.tables
    import testyard.outbox.tables
    import testyard.selection.tables
    import testyard.triage.tables

    return [machine_pool.tables.metadata, testyard.core.store.schema.metadata]


def _task_kind(name: str) -> Kind:
    kind: Kind
    match name:
        case "diagnosis":
            from testyard.diagnoses.kind import KIND as kind
        case "code":
            from testyard.code_tasks.code_kind import KIND as kind
        case "codemap":
            from testyard.code_tasks.codemap_kind import KIND as kind
        case "eval-codemap":
            from testyard.evaluation.kinds import EXPLORATION as kind
        case "eval-diagnosis":
            from testyard.evaluation.kinds import REPLAY as kind
        case _:
            raise BadInput(f"this release knows no {name!r} task")
    return kind
