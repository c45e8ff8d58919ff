"""Removes files that are past their retention. Results, clusters and diagnoses stay."""

import os
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from testyard.batches.states import ENDED, Step
from testyard.batches.tables import batches
from testyard.core.yard import Yard

CACHE_SECONDS = 2 * 86400


def expire(yard: Yard) -> int:
    """Returns how many batches lost their files."""
    limit = yard.store.now() - yard.settings.archive.retention
    old = select(batches.c.id).where(~batches.c.expired, batches.c.finished_at < limit)
    needed = select(batches.c.build_id).where(batches.c.state.not_in(ENDED), batches.c.build_id.is_not(None))
    with yard.store.read() as conn:
        expired = set(conn.scalars(old.where(batches.c.step == Step.FINISHED))) - set(conn.scalars(needed))
    for batch_id in sorted(expired):
        this = batches.update().where(batches.c.id == batch_id)
        with yard.store.write() as conn:
            conn.execute(this.values(build_key=None))  # so that nothing adopts a build while it goes
        yard.archive.remove(f"batches/{batch_id}")
        with yard.store.write() as conn:
            conn.execute(this.values(expired=True))
    for folder in ("archive", "checkouts"):
        _expire_cache(yard.settings.home / "cache" / folder)
    return len(expired)


def _expire_cache(folder: Path) -> None:
    """A checkout may be in the making here, so files come and go, and a link is as old as it is itself."""
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if not name.endswith(".lock")):
            with suppress(FileNotFoundError):
                if path.lstat().st_mtime < time.time() - CACHE_SECONDS:
                    path.unlink()
