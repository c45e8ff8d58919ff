"""The things that admission reasons about. Times are epoch seconds and lengths are seconds."""

from dataclasses import dataclass, field

NAMED = "named "
"""Before a machine's name, it makes a label that only that machine has. No other label has a space."""

Amounts = tuple[tuple[str, int], ...]
"""How many units of each resource."""


@dataclass(frozen=True, slots=True)
class Machine:
    name: str
    labels: frozenset[str] = frozenset()
    cpus: int = 1


@dataclass(frozen=True, slots=True)
class Need:
    """One role: `count` machines, each with all of `labels` and at least `cpus` CPUs."""

    role: str = "main"
    count: int = 1
    labels: frozenset[str] = frozenset()
    cpus: int = 0


@dataclass(frozen=True, slots=True)
class Request:
    """A waiting batch. Started at `now`, it must give its machines back by `now + limit`."""

    id: str
    project: str
    first_wait: float
    limit: float
    needs: tuple[Need, ...]
    priority: int = 0
    keys: tuple[str, ...] = ()
    """Names under which similar runs are in the history, the most specific first."""
    avoid: frozenset[str] = frozenset()
    """Machines that it must not get, unless the pool could never serve it without them."""
    resources: Amounts = ()
    width: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", sum(need.count for need in self.needs))


@dataclass(frozen=True, slots=True)
class Reservation:
    """Machines and units of resources that are not free, and the time by which they must be.

    The project is empty when no quota is charged, as for a machine that is being cleaned.
    """

    owner: str
    project: str
    machines: frozenset[str]
    start: float
    until: float
    hold: bool = False
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Quota:
    """The most that a project may have at once, unless it may borrow what is idle. None is no limit."""

    machines: int | None = None
    cpus: int | None = None
    borrow: bool = False


@dataclass(frozen=True, slots=True)
class Promise:
    request: str
    start_by: float
