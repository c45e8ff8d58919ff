"""Sets of machines as bit masks, and the matching of roles to machines."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from machine_pool.admission.model import NAMED, Amounts, Machine, Need, Request

Placement = list[int]
"""The machines of each role, in the order of the request's needs, and last any units of resources."""


class Fleet:
    """A pool's machines, indexed. Low bits are the plainest machines, which are handed out first.

    Above them, each unit of a resource has a bit too. It suits no role and costs no quota, but is otherwise
    reserved, promised and held as a machine is.
    """

    def __init__(self, machines: Iterable[Machine], units: Mapping[str, Sequence[str]] | None = None) -> None:
        self.machines = sorted(machines, key=lambda m: (m.cpus, len(m.labels), m.name))
        self._names = [machine.name for machine in self.machines]
        self.all_machines = (1 << len(self._names)) - 1
        self.units: dict[str, int] = defaultdict(int)
        for resource, names in (units or {}).items():
            self.units[resource] = ((1 << len(names)) - 1) << len(self._names)
            self._names += names
        self.everything = (1 << len(self._names)) - 1
        self._index = {name: index for index, name in enumerate(self._names)}
        self._with_label: dict[str, int] = defaultdict(int)
        self.with_cpus: dict[int, int] = defaultdict(int)
        for index, machine in enumerate(self.machines):
            self.with_cpus[machine.cpus] |= 1 << index
            for label in machine.labels:
                self._with_label[label] |= 1 << index
        self.mask = lru_cache(maxsize=4096)(self._mask)
        self.suited = lru_cache(maxsize=None)(self._suited)

    def _mask(self, names: frozenset[str]) -> int:
        return sum(1 << self._index[name] for name in names if name in self._index)

    def _suited(self, labels: frozenset[str], cpus: int) -> int:
        mask = sum(machines for size, machines in self.with_cpus.items() if size >= cpus)
        for label in labels:
            if label.startswith(NAMED):
                mask &= self.mask(frozenset({label.removeprefix(NAMED)}))
            else:
                mask &= self._with_label.get(label, 0)
        return mask

    def names(self, mask: int) -> tuple[str, ...]:
        bits = f"{mask:b}"[::-1]
        runs = (self._names[run.start() : run.end()] for run in re.finditer("1+", bits))
        return tuple(name for run in runs for name in run)

    def cpus(self, mask: int) -> int:
        return sum(size * (mask & machines).bit_count() for size, machines in self.with_cpus.items())

    def wanted(self, request: Request) -> int:
        """All that the request could use. Two requests compete when these overlap."""
        mask = 0
        for need in request.needs:
            mask |= self.suited(need.labels, need.cpus)
        if request.avoid and self.place(request.needs, [rest := mask & ~self.mask(request.avoid)]):
            mask = rest
        if request.resources:
            mask |= sum(self.units[resource] for resource, _ in request.resources)
        return mask

    def pick(self, amounts: Amounts, among: int, prefer: int) -> int | None:
        """Units of each resource, or None if there are too few."""
        picked = 0
        for resource, count in amounts:
            if (units := among & self.units[resource]).bit_count() < count:
                return None
            first = _lowest(units & prefer, count)
            picked |= first | _lowest(units & ~prefer, count - first.bit_count())
        return picked

    def place(self, needs: Sequence[Need], tiers: Iterable[int]) -> Placement | None:
        """Fill every role from disjoint `tiers`, using as few of the later tiers as possible.

        This is a maximum matching, so None means that no placement exists.
        """
        suited = [self.suited(need.labels, need.cpus) for need in needs]
        placed = [0] * len(needs)
        missing = [need.count for need in needs]
        for tier in tiers:
            for role in range(len(needs)):
                while missing[role] and (taken := _augment(role, missing[role], tier, suited, placed)):
                    tier ^= taken
                    missing[role] -= taken.bit_count()
            if not any(missing):
                return placed
        return None


def _augment(role: int, count: int, spare: int, suited: list[int], placed: Placement) -> int:
    """Give `role` up to `count` more machines, and return those that were taken from `spare`.

    When nothing spare suits the role, it takes from another role, which is repaid in the same way.
    """
    chains = [([role], count)]
    seen = {role}
    for chain, amount in chains:
        last = chain[-1]
        if taken := _lowest(suited[last] & spare, amount):
            placed[last] |= taken
            for giver, taker in zip(chain[:0:-1], chain[-2::-1], strict=True):
                moved = _lowest(placed[giver] & suited[taker], taken.bit_count())
                placed[giver] ^= moved
                placed[taker] |= moved
            return taken
        for other, machines in enumerate(placed):
            if other not in seen and (usable := machines & suited[last]):
                seen.add(other)
                chains.append(([*chain, other], min(amount, usable.bit_count())))
    return 0


def _lowest(mask: int, count: int) -> int:
    """The `count` lowest machines of `mask`, or all of them if it has fewer."""
    surplus = mask.bit_count() - count
    if surplus <= 0:
        return mask
    low, high = count, mask.bit_length()
    while low < high:
        middle = (low + high) // 2
        if (mask >> middle).bit_count() > surplus:
            low = middle + 1
        else:
            high = middle
    return mask & ((1 << low) - 1)
