"""Weigh the signals into a ranked list of regions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnosis_agent.locate.candidates import candidates, list_files
from diagnosis_agent.locate.paths import prior
from diagnosis_agent.locate.question import parse_question
from diagnosis_agent.locate.signals import Scores, Signals
from testyard_base.errors import BadInput

DEFAULT_LIMIT = 30
_REGIONS_PER_FILE = 6


@dataclass(frozen=True)
class Region:
    path: str
    start: int
    end: int
    name: str
    """The definition that it belongs to, if any."""
    score: float


def locate(root: Path, question: str, limit: int = DEFAULT_LIMIT) -> list[Region]:
    """The regions under `root` that the question is most likely about, best first."""
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    parsed = parse_question(question)
    if not parsed.terms:
        raise BadInput("The question has no word to search for.")
    paths = list_files(root)
    sources = candidates(root, paths, parsed)
    if not sources:
        return []
    signals = Signals(parsed, sources, paths)
    pieces, files = _weigh(signals)
    regions = []
    for number in np.argsort(-files, kind="stable")[:limit]:
        if files[number] > 0:
            regions += _best_of_file(signals, int(number), pieces, files[number] / files.max())
    return sorted(regions, key=lambda region: -region.score)[:limit]


def _weigh(signals: Signals) -> tuple[Scores, Scores]:
    """Scores of the pieces and of the files. The weights are round on purpose: finer ones fit noise."""
    priors = np.array([prior(source.path) for source in signals.sources])
    text, name, defines = _scaled(signals.piece_text()), _scaled(signals.piece_name()), signals.defines()
    named_file, named_line = signals.mentions()
    callers = (text + name / 2 + _scaled(defines) / 2) * priors[signals.file_of]
    pointed_at = 0.5 * (
        name + _scaled(defines, at_least=2) + _scaled(signals.quotes(), at_least=2) + named_line
    ) + 0.3 * _scaled(signals.called_by(callers))
    by_file = np.split(pointed_at + 0.3 * text, signals.first_piece[1:])
    files = (
        np.array([_best_three(scores) for scores in by_file])
        + 0.7 * _scaled(signals.file_text())
        + 0.4 * _scaled(signals.file_name())
        + 0.5 * named_file
    )
    sizes = np.log1p([len(source.text) / 1000 for source in signals.sources])
    return pointed_at + text, (files + 0.2 * _scaled(sizes) * (files > 0)) * priors


def _best_of_file(signals: Signals, number: int, scores: Scores, file_score: float) -> list[Region]:
    places = np.flatnonzero(signals.file_of == number)
    best = places[np.argsort(-scores[places], kind="stable")[:_REGIONS_PER_FILE]]
    shares = scores[best] / scores[best[0]] if scores[best[0]] else [1]
    regions = []
    for place, share in zip(best, shares, strict=False):
        piece = signals.pieces[place]
        name = f"{piece.owner}.{piece.name}".strip(".")
        if share > 0:
            score = round(float(file_score * share**0.5), 4)
            regions.append(Region(signals.sources[number].path, piece.start, piece.end, name, score))
    return regions


def _best_three(scores: Scores) -> float:
    best = np.sort(scores)[::-1]
    return float(best[0] + best[1:3].sum() / 4)


def _scaled(scores: Scores, at_least: float = 1e-9) -> Scores:
    """Scaled so that the best is 1, unless even the best is below `at_least`."""
    return scores / max(float(scores.max()), at_least)
