"""The words in paths and names, and how alike two sets of them are."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
Positions = NDArray[np.intp]

_WORD = re.compile(r"[a-z]+|[A-Z][a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+")
_WORD_OR_END = re.compile(rf"{_WORD.pattern}|\0")
_SAYS_ONLY_TEST = frozenset({"test", "tests", "suite", "spec", "case", "it"})
_STEM_LETTERS = 6  # enough to join Optimizer with optimization
_EXTENSION = re.compile(r"\.[a-z0-9+]{1,6}$")
_DATA = (".json", ".yaml", ".yml", ".xml", ".txt", ".md", ".csv", ".out", ".properties", ".snap")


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


def within(part: str, folder: str) -> bool:
    """Reports leave out parts of a path: `org/app` may well be `core/src/test/java/org/app`."""
    names = iter(folder.split("/"))
    return all(name in names for name in part.split("/") if name)


def could_be(test_path: str, file: str) -> bool:
    """Whether a file of the same name is the one that a report means."""
    if _EXTENSION.search(test_path):
        return f"/{file}".endswith(f"/{test_path}") or test_path.endswith(f"/{file}")
    return not file.endswith(_DATA) and within(folder_and_name(test_path)[0], folder_and_name(file)[0])


class Bags(NamedTuple):
    """The words of some documents: an entry for each word of each."""

    size: int
    document: Positions
    word: Positions

    def of(self, chosen: Positions) -> Bags:
        """The bags of these documents, which may repeat."""
        lengths = np.bincount(self.document, minlength=self.size)
        starts, taken = np.cumsum(lengths) - lengths, lengths[chosen]
        entries = np.repeat(starts[chosen] - np.cumsum(taken) + taken, taken) + np.arange(taken.sum())
        return Bags(len(chosen), np.repeat(np.arange(len(chosen)), taken), self.word[entries])


def numbering() -> dict[str, int]:
    """Gives each new key the next number."""
    return defaultdict(count().__next__)


def numbered(keys: Iterable[str], numbers: dict[str, int]) -> Positions:
    return np.fromiter(map(numbers.__getitem__, keys), np.intp)


def bags(texts: Collection[str], vocabulary: dict[str, int]) -> Bags:
    """`words` of each text, in one scan of them all: a call for each would take most of a ranking's time."""
    spellings = numbering()
    joined = "\0".join([text.replace("\0", " ") for text in texts])
    found = numbered(_WORD_OR_END.findall(joined), spellings)
    stems = [_stem(spelling.strip("\0")) for spelling in spellings]
    kept = np.array(list(map(bool, stems)), bool)[found]
    document = np.cumsum(found == spellings.get("\0", -1))
    return Bags(len(texts), document[kept], numbered(stems, vocabulary)[found[kept]])


class WordIndex:
    """Documents as sets of words, in which a rare word weighs more than a common one."""

    def __init__(self, vocabulary: dict[str, int], *parts: Bags) -> None:
        """Each document is the union of its bags in all the parts."""
        self._size, self._numbers = parts[0].size, dict(vocabulary)
        entries = np.sort(np.concatenate([part.word * self._size + part.document for part in parts]))
        self._word, self._document = np.divmod(entries[np.diff(entries, prepend=-1) > 0], self._size)
        self._uses = np.bincount(self._word, minlength=len(vocabulary))
        self._ends = np.cumsum(self._uses)
        self._weights = np.log((self._size + 1) / (self._uses + 0.5)) ** 2
        self._weight_of = dict(zip(vocabulary, self._weights.tolist(), strict=True))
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
                shared[self._holders(word)] += self._weights[word]
            found, weight = np.concatenate([self._holders(word) for word in known]), self.weight(query)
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

    def _holders(self, word: int) -> Positions:
        return self._document[self._ends[word] - self._uses[word] : self._ends[word]]
