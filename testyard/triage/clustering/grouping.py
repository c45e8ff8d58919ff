"""Turn failures into groups that each have one cause."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from testyard.triage.clustering.signatures import Signature


@dataclass(frozen=True)
class Settled:
    """An existing cluster that new failures may join."""

    id: int
    samples: list[Signature]
    same_run: bool


@dataclass
class Group:
    members: list[Signature]
    joins: int | None = None

    @property
    def lead(self) -> Signature:
        """The member that names the group: a crash says more than a failed check, then the commonest."""
        counts = Counter(member.key for member in self.members)
        return min(self.members, key=lambda member: (member.is_check, -counts[member.key], member.key))

    @property
    def why(self) -> str:
        return "The batches ended in the same way." if self.lead.of_batch else "The same primary error."


def group(failures: Sequence[Signature], settled: Sequence[Settled] = ()) -> list[Group]:
    groups: dict[str, Group] = {}
    for failure in failures:
        groups.setdefault(failure.key, Group([])).members.append(failure)
    return sorted(groups.values(), key=lambda each: -len(each.members))
