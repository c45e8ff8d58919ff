"""Choose the files to read. A small tree is read whole; in a large one ripgrep looks for the rare words."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from diagnosis_agent.locate.paths import mentioned, prior
from diagnosis_agent.locate.question import Question
from testyard_base.bm25 import word_tokens
from testyard_base.ripgrep import Incomplete, ripgrep

READ_BYTES = 8_000_000
MAX_FILE_BYTES = 2_000_000
_BESIDE_THE_CODE = 40
_SEARCH_SECONDS = 600
_SAMPLE_FILES = 200
_SAMPLE_BYTES = 20_000
_RARE_SHARE, _COMMON_SHARE = 0.03, 0.3  # of the sample's files
_MAX_WORDS, _WEIGHTY_WORDS = 40, 6
_OPTIONS = ("--null", "--no-messages")
_FILTERS = (f"--max-filesize={MAX_FILE_BYTES}", "--glob=!.git", "--glob=!node_modules", "--glob=!.venv")


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    stands_for: float = 1
    """How many files of the tree it represents when a word's rarity is estimated."""


def list_files(root: Path) -> list[str]:
    return sorted(os.fsdecode(name)[2:] for name in _run(root, "--files").split(b"\0") if name)


def candidates(root: Path, paths: list[str], question: Question) -> list[Source]:
    if _fits(root, paths):
        return _read(root, paths)
    step = max(1, len(paths) // _SAMPLE_FILES)
    sample = _read(root, paths[::step], _SAMPLE_BYTES)
    wanted = _shortlist(root, paths, question, sample)
    if _fits(root, (path for path in paths if prior(path) == 1)):
        # The bulk is tests, manuals or translations, so none of the code need be left out.
        wanted = list(
            dict.fromkeys([*(path for path in paths if prior(path) == 1), *wanted[:_BESIDE_THE_CODE]])
        )
    best = _read(root, wanted)
    chosen = {source.path for source in best}
    return [*best, *(Source(s.path, s.text, step) for s in sample if s.path not in chosen)]


def _fits(root: Path, paths: Iterable[str]) -> bool:
    return all(total <= READ_BYTES for total in accumulate((root / path).stat().st_size for path in paths))


def _shortlist(root: Path, paths: list[str], question: Question, sample: list[Source]) -> list[str]:
    """Files by the rare words that they hold and by their names, best first."""
    weights = _rare_words(question, sample)
    holders: dict[str, Counter[str]] = defaultdict(Counter)
    if weights:
        patterns = (f"--regexp={word}" for word in sorted(weights, key=len, reverse=True))
        found = _run(root, "--only-matching", "--fixed-strings", "--ignore-case", "--max-count=30", *patterns)
        for row, count in Counter(found.split(b"\n")).items():
            name, _, word = os.fsdecode(row).partition("\0")
            holders[word.lower()][name[2:]] += count
    scores: dict[str, float] = defaultdict(float)
    for word, weight in weights.items():
        rarity = math.log(1 + len(paths) / (1 + len(holders[word])))
        for path, count in holders[word].items():
            in_name = word in path.rpartition("/")[2].lower()
            scores[path] += weight * rarity * (count / (count + 1) + in_name)
    for path in paths:
        stem = path.rpartition("/")[2].partition(".")[0]
        if stem in question.names or stem.lower() in weights:
            scores[path] += question.names.get(stem, 0) + 1
    named = [path for path, _, _ in mentioned(question, paths)]
    return list(dict.fromkeys([*named, *sorted(scores, key=lambda p: (-scores[p] * prior(p), p))]))


def _rare_words(question: Question, sample: list[Source]) -> dict[str, float]:
    """The words worth a pass over the tree. Common ones say little, and would flood the pipe."""
    weights: dict[str, float] = {}
    for name, weight in question.names.items():
        if (tokens := word_tokens(name)) and 2 < len(name) < 80 and not name.isdigit():
            # A plain word is looked for by its stem, so that "retries" finds "retry".
            word = tokens[0] if re.fullmatch(r"[A-Za-z][a-z]{5,}", name) else name.lower()
            weights[word] = max(weights.get(word, 0), weight + question.terms.get(tokens[-1], 0))
    texts = [source.text.lower() for source in sample]
    strongest = sorted(weights, key=lambda word: -weights[word])[: _MAX_WORDS * 5]
    seen = {word: sum(word in text for text in texts) for word in strongest}
    rare = [word for word in strongest if seen[word] <= _RARE_SHARE * len(texts)][:_MAX_WORDS]
    # Rare words are often the reporter's own, and in no file, so the weightiest of the rest join them.
    weighty = [word for word in strongest if _RARE_SHARE < seen[word] / max(len(texts), 1) <= _COMMON_SHARE]
    chosen = [*rare, *weighty[:_WEIGHTY_WORDS]] or strongest[:2]
    return {word: weights[word] for word in chosen}


def _read(root: Path, paths: Iterable[str], each: int = MAX_FILE_BYTES) -> list[Source]:
    """The text files among `paths`, in order, until the budget is spent."""
    sources = []
    room = READ_BYTES
    for path in paths:
        try:
            with (root / path).open("rb") as file:
                data = file.read(each)
        except OSError:
            continue
        if data.strip() and b"\0" not in data:
            sources.append(Source(path, data.decode("utf-8-sig", errors="replace")))
            if (room := room - len(data)) < 0:
                break
    return sources


def _run(root: Path, *arguments: str) -> bytes:
    rows: list[bytes] = []
    with suppress(Incomplete):
        rows.extend(ripgrep(root, [*_OPTIONS, *_FILTERS, *arguments, "--", "."], _SEARCH_SECONDS))
    return b"".join(rows)
