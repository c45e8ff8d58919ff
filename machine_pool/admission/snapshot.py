"""One pool at one moment: all that admission is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from machine_pool.admission.durations import History
from machine_pool.admission.fleet import Fleet
from machine_pool.admission.model import Promise, Quota, Request, Reservation


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: float
    fleet: Fleet
    """The machines in service. One that no reservation names is free."""
    waiting: Sequence[Request] = ()
    """Requests with the same `first_wait` are taken to have arrived in this order."""
    reservations: Sequence[Reservation] = ()
    promises: Sequence[Promise] = ()
    """The promises of the last decision. Those of requests that no longer wait are ignored."""
    quotas: Mapping[str, Quota] = field(default_factory=dict)
    history: History = field(default_factory=History)
