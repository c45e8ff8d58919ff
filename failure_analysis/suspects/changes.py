"""What changed between a good revision and a bad one, ready to be matched against failures."""

import math
from collections.abc import Sequence
from functools import cached_property

from failure_analysis.grouping.signatures import Signature
from failure_analysis.suspects.clues import Clues, gather
from failure_analysis.suspects.history import History
from failure_analysis.suspects.signals import Signals

_EACH, _IN_ALL = 12, 600  # failures that are looked at


class Changes(History):
    """Read it once for a range. The repository may be bare. An unusable range raises `BadInput`."""

    @cached_property
    def signals(self) -> Signals:
        return Signals(self)

    def clues(self, clusters: Sequence[Sequence[Signature]]) -> list[list[Clues]]:
        """Of a sample of each cluster."""
        most = max(1, min(_EACH, _IN_ALL // max(len(clusters), 1)))
        samples = [members[:: math.ceil(len(members) / most) or 1] for members in clusters]
        found = iter(gather([failure for sample in samples for failure in sample], self))
        return [[next(found) for _ in sample] for sample in samples]
