"""The store: SQLite or MySQL, the only truth about batches and the only message bus."""

from testyard.core.store.database import Store, clock

__all__ = ["Store", "clock"]
