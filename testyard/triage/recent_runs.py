"""How tests did lately, read for a page of them at once and at a cost that their history does not raise."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import batched

from sqlalchemy import Connection, case, func, or_, select

from failure_analysis.reports.cases import RED, Status
from testyard.triage.flakes import Rerun
from testyard.triage.tables import RESULT_OF_FAILURE, failures, intakes, results, tests

RECENT = 50
_RANGES_AT_ONCE = 200  # SQLite allows 1000 terms in a condition


@dataclass(frozen=True)
class Lately:
    """Of a test's latest results, those from sound machines. A skip is no run."""

    runs: int = 0
    failures: int = 0
    flakes: int = 0
    last_status: Status | None = None
    last_batch_id: int | None = None


_LATEST = (
    select(results.c.batch_id).where(results.c.test_id == tests.c.id).order_by(results.c.batch_id.desc())
)
_SOUND = (intakes.c.batch_id == results.c.batch_id) & ~intakes.c.sick
_LAST = _LATEST.join(intakes, _SOUND).limit(1)
_WINDOWS = select(
    tests.c.id,
    _LATEST.limit(1).offset(RECENT - 1).label("since"),
    _LAST.with_only_columns(results.c.status).label("status"),
)
_FLAKED = select(1).where(RESULT_OF_FAILURE, failures.c.rerun == Rerun.PASSED).exists()
_COUNTS = (
    select(
        results.c.test_id,
        func.count(case((results.c.status != Status.SKIPPED, 1))),
        func.count(case((results.c.status.in_(RED), 1))),
        func.count(case((results.c.status == Status.PASSED, None), (_FLAKED, 1))),
        func.max(results.c.batch_id),
    )
    .join(intakes, _SOUND)
    .group_by(results.c.test_id)
)


def lately(conn: Connection, test_ids: Collection[int]) -> dict[int, Lately]:
    found = dict.fromkeys(test_ids, Lately())
    windows, last = defaultdict(list), {}
    for test_id, since, status in conn.execute(_WINDOWS.where(tests.c.id.in_(test_ids))):
        windows[since or 0].append(test_id)
        last[test_id] = status and Status(status)
    ranges = [results.c.test_id.in_(ids) & (results.c.batch_id >= since) for since, ids in windows.items()]
    for some in batched(ranges, _RANGES_AT_ONCE, strict=False):
        for test_id, runs, red, flakes, batch_id in conn.execute(_COUNTS.where(or_(*some))):
            found[test_id] = Lately(runs, red, flakes, last[test_id], batch_id)
    return found
