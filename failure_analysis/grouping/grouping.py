"""Turn failures into groups that each have one cause.

Failures with one signature are one group by definition. Likeness then joins groups, since one fault shows in
many ways. It never joins a crash or a hang to anything.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import TYPE_CHECKING

from failure_analysis.grouping.explanation import explain
from failure_analysis.grouping.signatures import Signature, steady, unquoted

if TYPE_CHECKING:
    from failure_analysis.grouping.likeness import Network

# Comparing costs the square of the number of signatures, and the network has seen no larger night than this.
_AT_ONCE = 400
_SURE = 0.9
_WORDED = re.compile(r"(?!assert|expect|DID NOT)[a-z]+ [a-z]+ [a-z]+", re.IGNORECASE)


@dataclass(frozen=True)
class Settled:
    """An existing cluster that new failures may join."""

    id: int
    samples: list[Signature]
    same_run: bool  # it broke together with them, so they need be no likelier than within one batch


@dataclass
class Group:
    members: list[Signature]
    joins: int | None = None

    @cached_property
    def lead(self) -> Signature:
        """The member that names the group: a crash says more than a failed check, then the commonest."""
        counts = Counter(member.key for member in self.members)
        return min(self.members, key=lambda member: (member.is_check, -counts[member.key], member.key))

    @property
    def why(self) -> str:
        return explain(self.lead, self.members)


def group(
    failures: Sequence[Signature], settled: Sequence[Settled] = (), network: Network | None = None
) -> list[Group]:
    """Largest first. The order of the failures makes no difference."""
    crashes = by_key((each for each in failures if each.crash), lambda failure: failure.key)
    failures = [each for each in failures if not each.crash]
    groups = by_key(failures, lambda failure: failure.key)
    if len(groups) > _AT_ONCE:
        groups = by_key(failures, _plainly_alike)
    elif len(groups) > 1:
        groups = _join(groups, network)
    groups.sort(key=_largest_first)
    settled = [each for each in settled if not any(sample.crash for sample in each.samples)]
    if settled and groups:
        _settle(groups[:_AT_ONCE], settled)
    return sorted(groups + crashes, key=_largest_first)


def _largest_first(each: Group) -> tuple[int, str]:
    return -len(each.members), each.lead.key


def by_key(failures: Iterable[Signature], key: Callable[[Signature], str]) -> list[Group]:
    groups: dict[str, Group] = {}
    for failure in sorted(failures, key=lambda failure: (failure.case.id, failure.key)):
        groups.setdefault(key(failure), Group([])).members.append(failure)
    return list(groups.values())


def _plainly_alike(failure: Signature) -> str:
    """A key that joins checks across tests if they fail on the same call, or in the same words."""
    error, site = failure.error, failure.site
    if not failure.is_check:
        return failure.family if site else failure.key
    shape = f"{error.kind} {unquoted(steady(error.message))}"
    if site and "(" in (line := error.frames[-1].source):
        return f"{shape} {unquoted(steady(line))}"
    return shape if _WORDED.match(error.message) else f"{shape} {failure.case.classname}"


def _join(groups: list[Group], network: Network | None) -> list[Group]:
    from failure_analysis.grouping.likeness import likeness, link

    sizes = [len(each.members) for each in groups]
    linked = link(likeness([each.lead for each in groups], sizes, network), sizes)
    return [Group([member for index in indices for member in groups[index].members]) for indices in linked]


def _settle(groups: list[Group], settled: Sequence[Settled]) -> None:
    from failure_analysis.grouping.likeness import likeness, needed

    share = max(1, _AT_ONCE // len(groups))
    sides = [*(each.members for each in groups), *(each.samples for each in settled)]
    samples = [by_key(side, lambda failure: failure.key)[:share] for side in sides]
    units = [unit for side in samples for unit in side]
    chances = likeness([unit.lead for unit in units], [len(unit.members) for unit in units])
    spans = list(starmap(slice, pairwise(accumulate(map(len, samples), initial=0))))
    for each, mine in zip(groups, spans, strict=False):
        toward = chances[mine].mean(axis=0)
        best = 0.0
        for cluster, theirs in zip(settled, spans[len(groups) :], strict=True):
            chance = float(toward[theirs].mean())
            enough = needed(min(len(each.members), len(cluster.samples))) if cluster.same_run else _SURE
            if chance > enough and chance > best:
                each.joins, best = cluster.id, chance
