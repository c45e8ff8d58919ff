"""What waiting costs each request, and what starting one is likely to cost the others.

All of this rests on forecasts. It chooses among the starts that the promises allow, and guarantees nothing.
Costs are in slowdown per second. The constants are ratios, so the policy has no time scale of its own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from machine_pool.admission.durations import Forecast, PastReservation, Workload
from machine_pool.admission.ledger import Ledger, Release, Timeline
from machine_pool.admission.model import Request, Reservation

PATIENCE = 0.8
"""Age starts to count after about this many times what the whole pool needs for a typical large run."""
AGEING_POWER = 4
DELAY_WEIGHT = 0.25
"""How much of a forecast delay to another request is believed."""
HEADROOM = 0.08
"""The share of machines that long work leaves for short work that has yet to arrive."""
HEADROOM_WEIGHT = 0.5


@dataclass(frozen=True, slots=True)
class ExpectedStart:
    """When a request that does not fit is likely to start, and the machines that it is counting on."""

    request: Request
    at: float
    machines: int


class Outlook:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._history = ledger, ledger.pool.history
        self._workload = self._history.workload() or Workload.of(
            [
                PastReservation((), request.limit, request.limit, request.width)
                for request in ledger.pool.waiting
            ]
        )
        self._releases: list[Release] = []
        self._timeline: Timeline | None = None
        self._costs: dict[str, float] = {}

    def forecast(self, request: Request) -> Forecast:
        return self._history.forecast(request.keys, request.limit)

    def ranked(self, waiting: Iterable[Request]) -> list[Request]:
        """By priority, then by the cost of waiting per machine-second of work (Smith's rule)."""
        return sorted(waiting, key=lambda r: (-r.priority, -self.cost(r) / (r.width * self.forecast(r).mean)))

    def cost(self, request: Request) -> float:
        """What it costs to keep the request waiting: its urgency, until its age swamps that."""
        if (cost := self._costs.get(request.id)) is None:
            size = max(1, self._suited(request).bit_count())
            patience = PATIENCE * self._workload.area / size
            # A wide request ages faster, because its machines take longer to drain.
            age = (self._ledger.now - request.first_wait) / patience * (request.width / size) ** (1 / 3)
            cost = self.forecast(request).urgency + max(0.0, age) ** AGEING_POWER / self._workload.length
            self._costs[request.id] = cost
        return cost

    def likely_end(self, reservation: Reservation) -> float:
        if reservation.hold or not reservation.keys:
            return reservation.until
        forecast = self._history.forecast(reservation.keys, reservation.until - reservation.start)
        return reservation.start + forecast.having_lasted(self._ledger.now - reservation.start)

    def plan(self, request: Request) -> ExpectedStart | None:
        ledger = self._ledger
        if self._timeline is None or len(self._releases) < len(ledger.taken):
            self._releases += [(self.likely_end(r), mask) for r, mask in ledger.taken[len(self._releases) :]]
            self._timeline = Timeline(ledger.now, ledger.free, self._releases)
        at = ledger.earliest(request, self._timeline)
        return (
            None
            if at is None
            else ExpectedStart(request, at, ledger.set_aside(request, self._timeline, at) or 0)
        )

    def harm(self, request: Request, machines: int, plans: Sequence[ExpectedStart]) -> float:
        """What starting now costs the plans and later arrivals, per second of waiting that it saves."""
        harm = sum(self._delay(request, plan) for plan in plans if plan.machines & machines)
        return harm if request.priority > 0 else harm + self._crowding(request)

    def _delay(self, request: Request, plan: ExpectedStart) -> float:
        forecast, other = self.forecast(request), plan.request
        gap = plan.at - self._ledger.now
        if request.priority != other.priority:
            return float("inf") if request.priority < other.priority and forecast.mean > gap else 0
        return DELAY_WEIGHT * self.cost(other) * forecast.overrun(gap) / (gap + self.forecast(other).mean)

    def _crowding(self, request: Request) -> float:
        """The price of the last few free machines, which rises as they go."""
        wanted = self._suited(request)
        headroom, free = int(HEADROOM * wanted.bit_count()), (wanted & self._ledger.free).bit_count()
        if free - request.width >= headroom:
            return 0
        before, after = (max(0, 1 - left / headroom) ** 2 for left in (free, free - request.width))
        length = self.forecast(request).mean / self._workload.length
        return HEADROOM_WEIGHT * self._workload.urgency * length * (after - before)

    def _suited(self, request: Request) -> int:
        fleet = self._ledger.fleet
        return fleet.wanted(request) & fleet.all_machines
