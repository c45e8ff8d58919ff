"""Find the few lines of a log that explain a failure."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from failure_analysis.logs.columns import Column, above, below
from failure_analysis.logs.hangs import find_hang
from failure_analysis.logs.lines import Line, clean
from failure_analysis.logs.scoring import GAP, Study, study
from failure_analysis.logs.signatures import Sign
from testyard_base.errors import BadInput

_FIRST_LOOK = 10  # the best lines come within so many of the top
_NEGLIGIBLE = 0.0005


@dataclass(frozen=True)
class Excerpt:
    first: int
    last: int
    lines: tuple[Line, ...]


def find_evidence(
    path: Path, lines: int = 30, *, baseline: Path | None = None, focus: Iterable[str] = ()
) -> list[Excerpt]:
    """Ranges that do not overlap and hold at most `lines` lines in all, best first.

    Lines that the `baseline`, a log of a passing run, has too are discounted. Lines near the
    `focus`, such as a test's name and its failure message, are preferred.
    """
    if lines < 1:
        raise BadInput(f"Evidence needs at least one line, not {lines}")
    found = study(path, baseline, focus)
    return excerpts(found, lines) if found else []


def cause_line(path: Path, *, baseline: Path | None = None) -> Line | None:
    """The line that best names the cause, without its time stamp, or for a hang where it is stuck."""
    found = study(path, baseline)
    if found and (hang := find_hang(found.page)):
        return Line(int(found.numbers[hang.first]), str(hang))
    return headline(found) if found else None


def headline(found: Study) -> Line | None:
    page = found.page
    named = np.array([bool(shown) + (bool(shown) and shown != [Sign.EXCEPTION]) for shown in page.signs])
    weight = (0.1 + np.minimum(page.alarm, 4) / 4 + 2 * named + 3 * page.cue["grave"]) * np.sqrt(found.scores)
    weight[page.any_of("frame code some_failed banner heading gutter") & ~page.any_of("grave checked")] *= 0.2
    weight[page.cue["traced"] & page.cue["diff"]] *= 0.2  # a command that the shell echoed
    weight[page.excused | page.any_of("blank job") | (found.scores < 0.02)] = 0
    if not page.cue["stop"].any():  # without a notice of failure, a calm line may be just the last one
        weight[(page.alarm == 0) & (named == 0)] = 0
    if weight.max() < 0.02:
        return None
    # Of near equals the first is taken: later errors tend to follow from it, and it is the same next time.
    index = int(np.argmax(weight >= 0.6 * weight.max()))
    return Line(int(found.numbers[index]), page.texts[index].strip())


def excerpts(found: Study, lines: int) -> list[Excerpt]:
    scores = found.scores
    if lines > 30:  # a larger allowance goes to the surroundings, which the ranker scores as nothing
        scores = scores + (above(scores, lines // 4) + below(scores, lines // 4)) / lines / 4
    scores = np.where(found.numbers == GAP, 0, scores)
    opening = _opening(scores, min(_FIRST_LOOK, (lines + 2) // 3))
    peak = opening[scores[opening].argmax()]
    wanted = np.where(np.isin(np.arange(len(scores)), opening) & (found.numbers != GAP), np.inf, scores)
    best = np.argsort(-wanted, kind="stable")[:lines]
    chosen = np.sort(best[wanted[best] >= _NEGLIGIBLE * min(1, 30 / lines) ** 2])
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    runs = [run for run in runs if not found.page.cue["blank"][run].all()]
    runs.sort(key=lambda run: (peak not in run, -_stretches(scores[run], _FIRST_LOOK).max()))
    # The lines that lead up to the opening follow it, if they would push it out of the first look.
    if runs and peak in runs[0] and (start := opening[-1] + 1 - _FIRST_LOOK - runs[0][0]) > 0:
        runs[:1] = [runs[0][start:], runs[0][:start]]
    return [_excerpt(found, run) for run in runs]


def _opening(scores: Column, size: int) -> Column:
    """The best stretch of at most `size` lines, with the weak lines inside it but not those at its ends."""
    start = _stretches(scores, size).argmax()
    stretch = scores[start : start + size]
    strong = start + np.flatnonzero(stretch >= 0.02 * stretch.max())
    return np.arange(strong[0], strong[-1] + 1)


def _stretches(scores: Column, size: int) -> Column:
    return np.convolve(scores, np.ones(min(size, len(scores))), "valid")


def _excerpt(found: Study, run: Column) -> Excerpt:
    lines = tuple(Line(int(found.numbers[index]), clean(found.page.raws[index])) for index in run)
    return Excerpt(lines[0].number, lines[-1].number, lines)
