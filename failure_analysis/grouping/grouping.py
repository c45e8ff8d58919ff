"""Turn failures into groups that each have one cause.

Failures with one signature are one group by definition. A crowd of signatures that are plainly alike is one
too. Likeness then joins groups, since one fault shows in many ways. It never joins a crash or a hang
to anything.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING

from failure_analysis.grouping.explanation import explain
from failure_analysis.grouping.kin import kin_of
from failure_analysis.grouping.signatures import Signature

if TYPE_CHECKING:
    from failure_analysis.grouping.features import Matrix
    from failure_analysis.grouping.likeness import Network

# Comparing costs the square of the number of signatures, and the network has seen no larger night than this.
_AT_ONCE = 400
_NEIGHBOURS = 100  # that are compared with each other when there are more
_WAYS = 3  # in which one fixture must fail
_SURE = 0.9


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
        sites = Counter(member.site for member in self.members)
        return min(self.members, key=lambda one: (one.is_check, -counts[one.key], -sites[one.site], one.key))

    @property
    def why(self) -> str:
        return explain(self.lead, self.members)


type Judge = Callable[[Sequence[Group]], Matrix]
"""For each pair, the chance that they have one cause, or minus infinity if no group may hold both."""


def group(
    failures: Sequence[Signature],
    settled: Sequence[Settled] = (),
    network: Network | None = None,
    judge: Judge | None = None,
) -> list[Group]:
    """Largest first. The order of the failures makes no difference.

    Where the changes since the last pass are known, `suspects.judging.by_changes` is the better judge.
    """
    by_looks = partial(_by_looks, network=network)
    crashes = by_key((each for each in failures if each.crash), lambda failure: failure.key)
    groups = _fold(by_key((each for each in failures if not each.crash), lambda failure: failure.key))
    groups = groups if judge else _by_fixture(groups)
    if len(groups) > _AT_ONCE:
        groups = sorted(_join_neighbours(groups, by_looks), key=_largest_first)
    groups = sorted(_join(groups[:_AT_ONCE], judge or by_looks) + groups[_AT_ONCE:], key=_largest_first)
    settled = [each for each in settled if not any(sample.crash for sample in each.samples)]
    if settled and groups:
        _settle(groups[:_AT_ONCE], settled, judge, by_looks)
    return sorted(groups + crashes, key=_largest_first)


def _by_fixture(groups: list[Group]) -> list[Group]:
    """Joins the failed checks of one C++ fixture, if it fails in several ways.

    They have no stack and no listing to compare. But a fixture tests one component, and it is far more likely
    that one fault broke it than several at once.
    """
    fixtures: dict[str, list[Group]] = {}
    for each in groups:
        names = set(map(_fixture, each.members))
        fixtures.setdefault(names.pop() if len(names) == 1 else "", []).append(each)
    joined = fixtures.pop("", [])
    for alike in fixtures.values():
        joined += [_merged(alike)] if len(alike) >= _WAYS else alike
    return joined


def _fixture(failure: Signature) -> str:
    site, case = failure.site, failure.case
    if not (failure.is_check and site and site.path.endswith((".cc", ".cpp", ".cxx"))):
        return ""
    # CTest gives a test's whole name as its class.
    return f"{site.file} {case.name.partition('.')[0] if case.classname == case.name else case.classname}"


def _largest_first(each: Group) -> tuple[int, str]:
    return -len(each.members), each.lead.key


def by_key(failures: Iterable[Signature], key: Callable[[Signature], str]) -> list[Group]:
    groups: dict[str, list[Signature]] = defaultdict(list)
    for failure in sorted(failures, key=lambda failure: (failure.case.id, failure.key)):
        groups[key(failure)].append(failure)
    return [Group(members) for members in groups.values()]


def _merged(groups: Sequence[Group]) -> Group:
    return groups[0] if len(groups) == 1 else Group([member for each in groups for member in each.members])


def _fold(groups: list[Group]) -> list[Group]:
    """Makes one group of each crowd of kin, and leaves the rest next to their like."""
    families = defaultdict(list)
    for each, kin in zip(groups, kin_of([each.members[0] for each in groups]), strict=True):
        families[kin].append(each)
    return [
        each
        for kin, family in sorted(families.items())
        for each in ([_merged(family)] if len(family) >= kin.crowd else family)
    ]


def _join_neighbours(groups: list[Group], judge: Judge) -> list[Group]:
    """Compares each group with those next to it only, and again for as long as that leaves far fewer."""
    while True:
        size = math.ceil(len(groups) / math.ceil(len(groups) / _NEIGHBOURS))
        before = len(groups)
        groups = [each for some in batched(groups, size, strict=False) for each in _join(some, judge, size)]
        if len(groups) <= _AT_ONCE or len(groups) * 2 > before:
            return groups


def _join(groups: Sequence[Group], judge: Judge, most: int = _AT_ONCE) -> list[Group]:
    if len(groups) < 2:
        return list(groups)
    from failure_analysis.grouping.likeness import link

    chances = _between([each.members for each in groups], most // len(groups), judge)
    linked = link(chances, [len(each.members) for each in groups])
    return [_merged([groups[index] for index in indices]) for indices in linked]


def _between(sides: Sequence[Sequence[Signature]], share: int, judge: Judge) -> Matrix:
    """The mean chance between each two sides, judged on up to `share` signatures of each."""
    from failure_analysis.grouping.likeness import averaged

    units = [by_key(side, lambda failure: failure.key) for side in sides]
    samples = [each[:: math.ceil(len(each) / max(share, 1))] for each in units]
    return averaged(judge([unit for side in samples for unit in side]), [*map(len, samples)])


def _by_looks(groups: Sequence[Group], network: Network | None) -> Matrix:
    from failure_analysis.grouping.likeness import likeness

    return likeness([each.lead for each in groups], [len(each.members) for each in groups], network)


def _settle(groups: list[Group], settled: Sequence[Settled], judge: Judge | None, by_looks: Judge) -> None:
    """The changes can explain only the clusters of this run."""
    from failure_analysis.grouping.likeness import needed

    def toward(clusters: Sequence[Settled], by: Judge) -> Matrix:
        sides = [*(each.members for each in groups), *(each.samples for each in clusters)]
        return _between(sides, _AT_ONCE // len(groups), by)[: len(groups), len(groups) :]

    chances = toward(settled, by_looks)
    if judge and (together := [place for place, each in enumerate(settled) if each.same_run]):
        chances[:, together] = toward([settled[place] for place in together], judge)
    for each, row in zip(groups, chances.tolist(), strict=True):
        best = 0.0
        for cluster, chance in zip(settled, row, strict=True):
            enough = needed(min(len(each.members), len(cluster.samples))) if cluster.same_run else _SURE
            if chance > enough and chance > best:
                each.joins, best = cluster.id, chance
