"""Finds what a missed webhook would have told. GitHub never sends one again."""

import logging
import time
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Row, select

from testyard.core.yard import Yard
from testyard.forges.connect import connect
from testyard.forges.forge import Forge, MergeRequest, RequestState
from testyard.forges.tables import merge_requests
from testyard.merge_requests.receiving import suites_of
from testyard.merge_requests.record import Stage, nudge
from testyard_base.errors import YardError

log = logging.getLogger(__name__)

RECENT_SECONDS = 7 * 86400  # or a new installation would test every request that was ever left open

type Tracked = Row[*tuple[Any, ...]]


class Poller:
    """Polls each forge when the worker starts, and then at the forge's own interval."""

    def __init__(self) -> None:
        self._due: WeakKeyDictionary[Yard, dict[str, float]] = WeakKeyDictionary()

    def __call__(self, yard: Yard) -> None:
        due = self._due.setdefault(yard, {})
        for name, forge in yard.settings.forges.items():
            if forge.suites and due.get(name, 0) <= time.monotonic():
                due[name] = time.monotonic() + forge.poll
                try:
                    poll(yard, name)
                except YardError as error:
                    log.error("cannot read the open requests of %s: %s", name, error)


def poll(yard: Yard, name: str) -> None:
    project = suites_of(yard.settings, name)[0].project
    with yard.store.read() as conn:
        rows = conn.execute(select(merge_requests).filter_by(forge=name, state=RequestState.OPEN)).all()
    tracked = {(row.number, row.queued): row for row in rows}
    for number, queued, news in _changes(connect(yard.settings, name), tracked, yard.store.now()):
        version = row.version if (row := tracked.get((number, queued))) else 0
        with yard.store.write() as conn:
            nudge(conn, name, number, queued, project, f"polled-{name}-{number}-{queued}-{version}-{news}")


def _changes(
    forge: Forge, tracked: dict[tuple[int, bool], Tracked], now: float
) -> Iterator[tuple[int, bool, object]]:
    requests, queue = forge.open_requests(), forge.queue()
    for live in requests:
        row = tracked.get((live.number, False))
        if _has_changed(live, row) if row else live.updated_at > now - RECENT_SECONDS:
            yield live.number, False, f"{live.head}-{live.updated_at}"
    for number, entry in queue.items():
        if not (row := tracked.get((number, True))) or row.head != entry.head:
            yield number, True, entry.head
    still_open = {(live.number, False) for live in requests} | {(number, True) for number in queue}
    for number, queued in tracked.keys() - still_open:
        yield number, queued, "closed"


def _has_changed(live: MergeRequest, row: Tracked) -> bool:
    may_be_approved = row.stage == Stage.NEEDS_APPROVAL  # by a comment
    return may_be_approved or (row.head, row.target_branch) != (live.head, live.target_branch)
