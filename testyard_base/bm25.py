"""Rank texts for a query, with a tokenizer that understands identifiers."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import bm25s
import numpy as np
from numpy.typing import NDArray

_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")
_STOPWORDS = frozenset(bm25s.stopwords.STOPWORDS_EN_PLUS)


def tokenize(text: str) -> list[str]:
    """Split text into lower-case stems. `parseHeaders` gives `pars`, `header` and `parseheaders`."""
    return [token for word in _WORD.findall(text) for token in word_tokens(word)]


@lru_cache(maxsize=200_000)
def word_tokens(word: str) -> tuple[str, ...]:
    """The stems of an identifier's parts, then the whole of it if it has several."""
    # Chinese, Japanese and Korean words cannot be told by spaces; pairs of characters stand in for them.
    pairs = [run[i : i + 2] for run in _UNSPACED.findall(word) for i in range(max(1, len(run) - 1))]
    pieces = _UNSPACED.sub("_", word).split("_")
    parts = [p.lower() for piece in pieces for p in (_PART.findall(piece) if piece.isascii() else [piece])]
    stems = [_ENDING.sub("", part) for part in parts if len(part) > 1 and part not in _STOPWORDS]
    whole = ["".join(parts)] if len(parts) > 1 else []
    return (*stems, *whole, *pairs)


class Index:
    """BM25 over a fixed list of texts. Build it once to ask many queries."""

    def __init__(self, texts: Iterable[str]) -> None:
        documents = [tokenize(text) for text in texts]
        self._size = len(documents)
        self._bm25 = None
        if any(documents):
            self._bm25 = bm25s.BM25(k1=1.2)
            self._bm25.index(documents, show_progress=False)

    def scores(self, query: str) -> NDArray[np.float64]:
        """One score a text, in the texts' order; zero where they share no word."""
        tokens = tokenize(query)
        if self._bm25 is None or not tokens:
            return np.zeros(self._size)
        return np.asarray(self._bm25.get_scores(tokens), dtype=np.float64)

    def rank(self, query: str, limit: int | None = None) -> list[tuple[int, float]]:
        """(position, score) of the texts that share a word with the query, best first."""
        scores = self.scores(query)
        best = np.argsort(-scores, kind="stable")[:limit]
        return [(int(position), float(scores[position])) for position in best if scores[position] > 0]


def rank(query: str, texts: Sequence[str], limit: int | None = None) -> list[tuple[int, float]]:
    """Rank `texts` for one query."""
    return Index(texts).rank(query, limit)
