"""Score the lines of a log: by the ranker, then by what the caller and the known signatures add."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from failure_analysis.logs import features, line_traits, prefilter
from failure_analysis.logs.columns import Column, shifted, since, until
from failure_analysis.logs.layout import Page, gist
from failure_analysis.logs.ranker import shipped

GAP = 0  # the number of the blank line that stands for lines left out
_DRONE = 60  # repeats, past which a line is background noise however loud
_LATER = 0.6  # a passage's worth against the one before it, whose error it often only follows or repeats


@dataclass(frozen=True)
class Study:
    numbers: Column
    page: Page
    scores: Column  # from 0 to 1


def study(path: Path, baseline: Path | None = None, focus: Iterable[str] = ()) -> Study | None:
    """None for an empty log. The pass over a file is kept until the file changes."""
    log, passing = _Version.of(path), _Version.of(baseline) if baseline else None
    found, terms = _studied(log, passing), _terms(focus)
    if found is None or not terms:
        return found
    mentions = _mentions(found.page, terms)
    sifted = _sifted(log, passing)
    unseen = not sifted.whole and not (mentions * found.page.alarm).any()
    if unseen and (more := prefilter.around(path, [term.encode(errors="replace") for term in terms])):
        found = _ranked(replace(sifted, lines=more | sifted.lines), passing)
        mentions = _mentions(found.page, terms)
    return replace(found, scores=_toward(found, mentions)) if mentions.any() else found


def lay_out(lines: Mapping[int, bytes], usual: frozenset[str] = frozenset()) -> tuple[Column, Page]:
    numbers: list[int] = []
    for number in sorted(lines):
        numbers += [GAP, number] if numbers and number > numbers[-1] + 1 else [number]
    return np.array(numbers), Page([lines.get(number, b"") for number in numbers], usual)


def settle(
    numbers: Column, page: Page, rows: Column, ranked: Column, leads: frozenset[int] = frozenset()
) -> Study:
    """The study, given the ranker's scores for some rows of the page."""
    scores = np.zeros(page.size)
    scores[rows] = np.maximum(ranked, 1e-30)
    scores[page.usual | page.expected] *= 0.03
    scores *= np.where(page.cue["blank"], 1, np.minimum(_DRONE / page.repeats, 1) ** 3)
    scores *= _LATER ** np.minimum(_passages(scores / scores.max()), 3)
    scores = _with_grave_lines(page, scores / scores.max(), leads)
    scores += 0.1 * (shifted(scores, 1) + shifted(scores, -1))  # passages read better than scattered lines
    return Study(numbers, page, scores / scores.max())


class _Version(NamedTuple):
    path: Path
    stamp: object

    @classmethod
    def of(cls, path: Path) -> _Version:
        if not path.is_file():
            return cls(
                path, object()
            )  # a pipe is never the same twice; opening anything else says what is wrong
        status = path.stat()
        return cls(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _usual(passing: _Version | None) -> tuple[frozenset[int], frozenset[str]]:
    if passing is None:
        return frozenset(), frozenset()
    sifted = prefilter.sift(passing.path)
    templates = {line_traits.template(gist(raw)) for raw in sifted.lines.values()}
    return sifted.kinds, frozenset(templates - {"", "Traceback (most recent call last):"})


@lru_cache(maxsize=8)
def _sifted(log: _Version, passing: _Version | None) -> prefilter.Sifted:
    return replace(prefilter.sift(log.path, _usual(passing)[0]), kinds=frozenset())


@lru_cache(maxsize=8)
def _studied(log: _Version, passing: _Version | None) -> Study | None:
    sifted = _sifted(log, passing)
    return _ranked(sifted, passing) if sifted.lines else None


def _ranked(sifted: prefilter.Sifted, passing: _Version | None) -> Study:
    numbers, page = lay_out(sifted.lines, _usual(passing)[1])
    rows = features.candidates(page)
    return settle(numbers, page, rows, shipped().scores(features.matrix(page, rows)), sifted.leads)


def _passages(scores: Column) -> Column:
    """How many passages of strong lines have begun by each line."""
    strong = scores > 0.3
    return np.cumsum(strong & (since(shifted(strong, 1)) > 30))


def _with_grave_lines(page: Page, scores: Column, leads: frozenset[int]) -> Column:
    """Crashes and machine faults are too rare in labelled logs to learn, and too telling to leave out.

    So are a large log's leads, whose rarity the ranker cannot see in the part that was kept.
    """
    grave = page.cue["grave"] & ~page.excused & ~page.in_passed_step & ~page.any_of("code diff")
    grave &= page.repeats <= 20
    if leads:
        lone = np.array([prefilter.kind(raw) in leads for raw in page.raws]) & ~page.excused
        grave = lone if lone.any() and grave.sum() > 4 else grave | lone
    firsts = np.flatnonzero(grave)[np.unique(page.kind[grave], return_index=True)[1]]
    if not len(firsts):
        return scores
    marks = np.isin(np.arange(page.size), np.sort(firsts)[-4:])
    best = scores.argmax()
    convincing = page.alarm[best] >= 3 and page.repeats[best] <= 20 and (not leads or page.cue["sign"][best])
    level = 0.7 if convincing else 1.5
    trail = 0.3 * 0.85 ** since(marks) * (since(marks) <= 12)
    return np.asarray(np.maximum(scores, level * np.where(marks, 1, trail)))


def _terms(focus: Iterable[str]) -> list[str]:
    """What a log would print of a test's id or a failure's text: the bare name, the first and last line."""
    terms = []
    for text in focus:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        for line in lines[:1] + lines[-1:]:
            bare = re.split(r"::|#", line)[-1] if re.match(r"\S+(?:::|#)", line) else line
            terms.append(bare[:80])
    return [term for term in dict.fromkeys(terms) if len(term) >= 4 and "most recent call" not in term][:8]


def _mentions(page: Page, terms: list[str]) -> Column:
    """Each term shares one unit of weight among the lines that hold it, so a common one says little."""
    weight = np.zeros(page.size)
    for term in terms:
        whole = re.compile(re.escape(term) + (r"(?!\w)" if len(term) < 80 else ""))
        holds = np.array([term in text and bool(whole.search(text)) for text in page.texts])
        weight += holds / np.sqrt(max(int(holds.sum()), 1))
    return weight


def _toward(found: Study, mentions: Column) -> Column:
    page = found.page
    pull = mentions * np.where(page.cue["tick"], 0.05, 0.5 + np.minimum(page.alarm, 3) / 6)
    marks = pull > 0
    index = np.arange(page.size)
    after = pull[np.maximum(index - since(marks), 0)] * 0.88 ** since(marks)
    before = pull[np.minimum(index + until(marks), page.size - 1)] * 0.6 ** until(marks)
    near = np.maximum(after, before) / pull.max()
    grave = page.cue["grave"] * found.scores
    scores = near * (0.25 + np.sqrt(found.scores) + (page.alarm > 0) / 4) + 0.08 * found.scores + 0.3 * grave
    return np.asarray(scores / scores.max())
