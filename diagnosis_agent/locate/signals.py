"""The evidence for each piece of code, one array a signal."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from diagnosis_agent.locate.candidates import Source
from diagnosis_agent.locate.outline import pieces
from diagnosis_agent.locate.paths import mentioned
from diagnosis_agent.locate.question import WORD, Question, phrases
from testyard_base.bm25 import word_tokens

Scores = NDArray[np.floating]
_CALLERS = 10
# A transcript in a docstring resembles the question's own example, whatever the question is about.
_EXAMPLE = re.compile(r'>>> .*(?:\n[ \t]*+[^\s"].*)*')
_CALL = re.compile(r"\b\w+(?=\()")


class Signals:
    def __init__(self, question: Question, sources: list[Source], paths: list[str]) -> None:
        self.question = question
        self.sources = sources
        outlines = [list(pieces(source.text)) for source in sources]
        self.pieces = list(chain.from_iterable(outlines))
        self.file_of = np.repeat(np.arange(len(sources)), [len(outline) for outline in outlines])
        self.first_piece = np.searchsorted(self.file_of, np.arange(len(sources)))
        self._stands_for = np.array([source.stands_for for source in sources])
        self._mentions = list(mentioned(question, paths))
        self._words = [WORD.findall(_EXAMPLE.sub("", piece.text)) for piece in self.pieces]
        self._lengths = np.array([len(words) for words in self._words], dtype=float)
        self._columns = {term: column for column, term in enumerate(question.terms)}
        self._counts = self._count(self._words)

    def piece_text(self) -> Scores:
        return self._bm25(self._counts, self._lengths, self._stands_for[self.file_of])

    def file_text(self) -> Scores:
        counts, lengths = (np.add.reduceat(a, self.first_piece) for a in (self._counts, self._lengths))
        return self._bm25(counts, lengths, self._stands_for)

    def piece_name(self) -> Scores:
        """The question's words in the names of a definition and its owner."""
        return self._short_field([[p.name, p.owner] for p in self.pieces], self._stands_for[self.file_of])

    def file_name(self) -> Scores:
        names = [
            WORD.findall(" ".join(source.path.rsplit(".", 1)[0].split("/")[-2:])) for source in self.sources
        ]
        return self._short_field(names, self._stands_for)

    def defines(self) -> Scores:
        """Definitions that the question names, shared out among the files that have one of that name."""
        scores = np.zeros(len(self.pieces))
        for name, places in self._definitions(self.question.names).items():
            files = len(set(self.file_of[places]))
            for place in places:
                exact = (self.pieces[place].owner, name) in self.question.members
                scores[place] = self.question.names[name] / (1 if exact else files)
        return scores

    def quotes(self) -> Scores:
        """Runs of the question's words found as they are: an error message, or a line of a stack trace."""
        places = defaultdict(list)
        for place, words in enumerate(self._words):
            for phrase in phrases(words) & self.question.phrases:
                places[phrase].append(place)
        scores = np.zeros(len(self.pieces))
        for holders in places.values():
            scores[holders] += 1 / len(holders)
        return np.log1p(scores)

    def mentions(self) -> tuple[Scores, Scores]:
        """For files, that the question names them; for pieces, that it names one of their lines."""
        files, lines = np.zeros(len(self.sources)), np.zeros(len(self.pieces))
        numbers = {source.path: number for number, source in enumerate(self.sources)}
        for path, line, weight in self._mentions:
            if (number := numbers.get(path)) is not None:
                files[number] = max(files[number], weight)
                for place in np.flatnonzero(self.file_of == number) if line else ():
                    if self.pieces[place].start <= (line or 0) <= self.pieces[place].end:
                        lines[place] = max(lines[place], weight)
        return files, lines

    def called_by(self, scores: Scores) -> Scores:
        """A question names the entry point, and the fault often lies one call below it."""
        calls: dict[str, float] = {}
        for place in np.argsort(-scores, kind="stable")[:_CALLERS]:
            piece = self.pieces[place]
            for name in set(_CALL.findall(piece.text)) - {piece.name}:
                calls.setdefault(name, scores[place])
        passed = np.zeros(len(self.pieces))
        for name, places in self._definitions(calls).items():
            passed[places] = calls[name] / len(set(self.file_of[places]))
        return passed

    def _definitions(self, names: dict[str, float]) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, piece in enumerate(self.pieces):
            if piece.name in names:
                places[piece.name].append(place)
        return places

    def _count(self, texts: Sequence[list[str]]) -> Scores:
        """How often each of the question's terms occurs in each text."""
        columns = {
            word: [self._columns[token] for token in word_tokens(word) if token in self._columns]
            for word in set(chain.from_iterable(texts))
        }
        counts = np.zeros((len(texts), len(self._columns)), dtype=np.float32)
        for row, words in zip(counts, texts, strict=True):
            if found := list(chain.from_iterable(map(columns.__getitem__, words))):
                row += np.bincount(found, minlength=len(row))
        return counts

    def _short_field(self, texts: list[list[str]], stands_for: Scores) -> Scores:
        lengths = np.array([sum(len(word_tokens(word)) for word in words) for words in texts], dtype=float)
        return self._bm25(self._count(texts), lengths, stands_for)

    def _bm25(self, counts: Scores, lengths: Scores, stands_for: Scores) -> Scores:
        """BM25 with weighted terms, and rarity estimated for the whole tree from the files that were read."""
        rows, columns = np.nonzero(counts)
        holders = np.bincount(columns, stands_for[rows], minlength=counts.shape[1])
        rarity = np.log(1 + (stands_for.sum() - holders + 0.5) / (holders + 0.5))
        weights = rarity * np.array(list(self.question.terms.values()))
        damping = 1.2 * (0.25 + 0.75 * lengths / max(float(lengths.mean()), 1))
        found = counts[rows, columns]
        scores = np.bincount(rows, weights[columns] * found / (found + damping[rows]), minlength=len(counts))
        return scores.astype(np.float64)
