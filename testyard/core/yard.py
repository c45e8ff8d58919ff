"""One installation: its settings, store and archive. Every use case is given one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from testyard.core.archive import Archive
from testyard.core.settings import Settings
from testyard.core.store import Store


@dataclass(frozen=True, eq=False)
class Yard:
    settings: Settings
    store: Store
    archive: Archive
    # Agent tasks call up through this to the features that define their kinds. Read it with `kind_named`.
    task_kind: Callable[[str], Any]
