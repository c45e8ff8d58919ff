"""One installation: its settings, store and archive. Every use case is given one."""

from dataclasses import dataclass

from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from testyard.core.archive import Archive
from testyard.core.settings import Settings, load_settings
from testyard.core.store import Store
from testyard.core.store.versions import ensure_schema
from testyard_base.errors import BadInput


@dataclass(frozen=True, eq=False)
class Yard:
    settings: Settings
    store: Store
    archive: Archive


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
        ensure_schema(store)
    except DBAPIError as error:
        if settings.store:
            raise BadInput(f"store: cannot open {store.engine.url}: {error.orig}") from error
        raise BadInput(f"{embedded}: {error.orig}; check that TESTYARD_HOME can be written") from error
    return Yard(settings, store, Archive(settings))
