"""The last few days, as someone's calendar counts them."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Row

from testyard.core.store import clock
from testyard_base.errors import BadInput

Rows = Sequence[Row[*tuple[Any, ...]]]

MOST_DAYS = 366


@dataclass(frozen=True)
class Period:
    days: int = 14  # of which today is the last
    timezone: str = "UTC"


@dataclass(frozen=True)
class Daily[Figures]:
    days: dict[str, Figures]  # by ISO date, oldest first, with none left out
    whole: Figures


class Calendar:
    def __init__(self, conn: Connection, period: Period | None) -> None:
        period = period or Period()
        if not 1 <= period.days <= MOST_DAYS:
            raise BadInput(f"days: should be from 1 to {MOST_DAYS}, not {period.days}")
        try:
            zone = ZoneInfo(period.timezone)
        except KeyError, ValueError, OSError:
            raise BadInput(f"timezone: {period.timezone!r:.60} is not a name such as Europe/Paris") from None
        self.now = clock(conn)
        today = datetime.fromtimestamp(self.now, zone).date()
        self.dates: list[date] = [today - timedelta(days=back) for back in reversed(range(period.days))]
        self.midnights = [datetime.combine(day, time(), zone).timestamp() for day in self.dates]
        self.start = self.midnights[0]

    def daily[Figures](self, rows: Rows, summarise: Callable[[Rows], Figures]) -> Daily[Figures]:
        """Each row counts on the day of its `at`."""
        by_day: list[list[Row[*tuple[Any, ...]]]] = [[] for _ in self.dates]
        for row in rows:
            by_day[bisect_right(self.midnights, row.at) - 1].append(row)
        return Daily(dict(zip(map(str, self.dates), map(summarise, by_day), strict=True)), summarise(rows))


def middle(values: Sequence[float]) -> float | None:
    return median(values) if values else None
