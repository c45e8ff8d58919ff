"""Score many sets of terms against one query."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Places = NDArray[np.intp]


class Index:
    """BM25, in which a term is as rare as the commits that have it are few."""

    def __init__(self, bags: Sequence[Set[str]], commits: Sequence[int]) -> None:
        self._having: dict[str, list[int]] = defaultdict(list)
        for place, bag in enumerate(bags):
            for term in bag:
                self._having[term].append(place)
        self._commits = np.array(commits, np.intp)
        self._postings: dict[str, tuple[Places, float]] = {}
        sizes = np.array([len(bag) for bag in bags], np.float32)
        self._total = len(set(self._commits[sizes > 0].tolist()))
        self._brevity = 2.2 / (1.3 + 0.9 * sizes * np.count_nonzero(sizes) / max(sizes.sum(), 1))

    def posting(self, term: str) -> tuple[Places, float]:
        """Where the term is, and how rare."""
        if term not in self._postings:
            places = np.array(self._having.get(term, ()), np.intp)
            count = len(set(self._commits[places].tolist()))
            self._postings[term] = places, math.log(1 + (self._total - count + 0.5) / (count + 0.5))
        return self._postings[term]

    def scores(self, query: Mapping[str, float]) -> Vector:
        """Below 1, and near it for the best if that is good."""
        terms = sorted(query.keys() & self._having.keys())
        if not terms:
            return np.zeros(len(self._brevity), np.float32)
        places, rarities = zip(*map(self.posting, terms), strict=True)
        weights = np.repeat(np.multiply(rarities, [query[term] for term in terms]), [*map(len, places)])
        found = np.bincount(np.concatenate(places), weights, len(self._brevity)) * self._brevity
        return np.asarray(found / (found.max() + 2), np.float32)
