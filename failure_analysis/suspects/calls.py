"""Which changed functions a test can reach, going by the names that each function uses."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import numpy as np

from failure_analysis.suspects.history import History
from failure_analysis.suspects.index import Places
from failure_analysis.suspects.tree import Role, role_of

_UNCHANGED = 400  # files that are read for the calls between a test and a change
_DEPTH = 8


class Calls:
    def __init__(self, history: History) -> None:
        changed = [path for path in history.by_path if role_of(path) is Role.PRODUCT]
        folders = {path.rpartition("/")[0] for path in changed}
        others = [path for path in history.tree.product if path not in history.by_path]
        others.sort(key=lambda path: path.rpartition("/")[0] not in folders)
        uses: dict[str, set[str]] = defaultdict(set)
        for path in chain(changed, history.tree.load_some(others[:_UNCHANGED])):
            outline = history.tree.outline(path)
            for block in outline.blocks:
                uses[block.name] |= outline.uses(block.first, block.last)
        self.names = list(uses)
        self._numbers = numbers = {name: number for number, name in enumerate(uses)}
        edges = [(numbers[name], numbers[each]) for name, used in uses.items() for each in used & uses.keys()]
        self._callers, self._callees = np.array(sorted(edges), np.intp).reshape(-1, 2).T.copy()
        functions = [numbers.get(spot.blocks[-1].name, -1) if spot.blocks else -1 for spot in history.spots]
        self._of_spots = np.array(functions, np.intp)

    def reach(self, used: Iterable[str]) -> tuple[Places, Places]:
        """For each spot, how many calls away it is or else 0, and which of `names` the way starts with."""
        steps, starts = np.zeros(len(self.names) + 1, np.intp), np.arange(len(self.names) + 1)
        steps[[self._numbers[name] for name in used if name in self._numbers]] = 1
        for step in range(1, _DEPTH):
            edges = np.flatnonzero((steps == step)[self._callers])
            edges = edges[steps[self._callees[edges]] == 0]
            if not len(edges):
                break
            steps[self._callees[edges]] = step + 1
            starts[self._callees[edges]] = starts[self._callers[edges]]
        return steps[self._of_spots], starts[self._of_spots]
