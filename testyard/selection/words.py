"""The words in paths and names, and how alike two sets of them are."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
Positions = NDArray[np.intp]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_SAYS_ONLY_TEST = frozenset({"test", "tests", "suite", "spec", "case", "it"})
_STEM_LETTERS = 6  # enough to join Optimizer with optimization
_EXTENSION = re.compile(r"\.[a-z0-9+]{1,6}$")


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    word = word.lower()
    return "" if word in _SAYS_ONLY_TEST else word.rstrip("s")[:_STEM_LETTERS] or word


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """`HTTPMatchersTest` and `test_http_matcher` both give (http, matche)."""
    return tuple(filter(None, map(_stem, _WORD.findall(text))))


def folder_and_name(path: str) -> tuple[str, str]:
    """The name loses its extensions. A dotted class name, `org.app.CartTest`, is read as a path."""
    folder, slash, file = path.rpartition("/")
    if not slash and not _EXTENSION.search(file):
        folder, _, file = file.replace(".", "/").rpartition("/")
    return folder, file.partition(".")[0] or file


class WordIndex:
    """Documents as sets of words, in which a rare word weighs more than a common one."""

    def __init__(self, documents: Sequence[Collection[str]]) -> None:
        self._size = len(documents)
        numbering: dict[str, int] = defaultdict(count().__next__)
        # One entry for each word of each document.
        self._word = np.fromiter(map(numbering.__getitem__, chain.from_iterable(documents)), np.intp)
        self._document = np.repeat(np.arange(self._size), np.fromiter(map(len, documents), np.intp))
        self._numbers = dict(numbering)
        self._uses = np.bincount(self._word, minlength=len(numbering))
        self._weights = np.log((self._size + 1) / (self._uses + 0.5)) ** 2
        self._weight_of = dict(zip(numbering, self._weights.tolist(), strict=True))
        self._unknown_weight = math.log((self._size + 1) / 0.5) ** 2
        self._lengths = np.sqrt(self._sum(self._weights)) + 1e-9

    def weight(self, query: Iterable[str]) -> float:
        return math.fsum([self._weight_of.get(word, self._unknown_weight) for word in query]) + 1e-9

    def mean_likeness(self, queries: Collection[Collection[str]]) -> Scores:
        """Each document's cosine with the queries, averaged."""
        asked = np.zeros(len(self._weights))
        for query in queries:
            asked[self._known(query)] += 1 / math.sqrt(self.weight(query)) / len(queries)
        return self._sum(asked * self._weights) / self._lengths

    def best_likeness(self, queries: Iterable[Collection[str]]) -> tuple[Scores, Scores]:
        """Each document's best cosine with a query, and the largest share of a query that it holds."""
        shared, cosine, held = np.zeros((3, self._size))
        for query in queries:
            if not (known := self._known(query)):
                continue
            for word in known:
                shared[self._holders[word]] += self._weights[word]
            found, weight = np.concatenate([self._holders[word] for word in known]), self.weight(query)
            cosine[found] = np.maximum(cosine[found], shared[found] / math.sqrt(weight))
            held[found] = np.maximum(held[found], shared[found] / weight)
            shared[found] = 0
        return cosine / self._lengths, held

    def lift(self, values: Scores, doubt: int = 5) -> Scores:
        """How many times the average are the values of the documents that share this one's best word."""
        mean = values.mean() + 1e-9
        totals = np.bincount(self._word, values[self._document], len(self._uses))
        by_word = (totals / mean + doubt) / (self._uses + doubt)
        best = np.ones(self._size)
        np.maximum.at(best, self._document, by_word[self._word])
        return best

    def _known(self, query: Iterable[str]) -> list[int]:
        return sorted(self._numbers[word] for word in query if word in self._numbers)

    def _sum(self, by_word: Scores) -> Scores:
        return np.bincount(self._document, by_word[self._word], self._size).astype(float, copy=False)

    @cached_property
    def _holders(self) -> list[Positions]:
        return np.split(self._document[np.argsort(self._word)], np.cumsum(self._uses)[:-1])
