"""One installation: its settings, store and archive. Every use case is given one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import exc

from testyard.core.archive import Archive
from testyard.core.settings import Settings
from testyard.core.store import Store

STORE_DOWN = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
VALUE_OUT_OF_RANGE: tuple[type[Exception], ...] = (exc.DataError, OverflowError)


@dataclass(frozen=True, eq=False)
class Yard:
    settings: Settings
    store: Store
    archive: Archive
    # Agent tasks call up through this to the features that define their kinds. Read it with `kind_named`.
    task_kind: Callable[[str], Any]


@dataclass(frozen=True)
class Duty:
    """A recurring job of the worker. Each is idempotent, and safe in any number of replicas."""

    name: str
    every_seconds: float
    run: Callable[[Yard], object]
