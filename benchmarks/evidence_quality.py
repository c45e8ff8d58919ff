"""Score evidence at 30 lines, cross-validated by project: python -m benchmarks.evidence_quality DATA_DIR"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

import numpy as np

from benchmarks.labelled_logs import Case, read_cases
from benchmarks.train_ranker import train
from failure_analysis.logs.evidence import excerpts
from failure_analysis.logs.ranker import Ranker
from failure_analysis.logs.scoring import settle

LINES, FOLDS = 30, 5
Ranges = list[tuple[int, int]]


def score(case: Case, ranges: Ranges) -> tuple[float, float, float]:
    """Hit, recall, and whether the first range has a labelled line among its first ten."""
    shown = set(list(dict.fromkeys(n for first, last in ranges for n in range(first, last + 1)))[:LINES])
    top = {n for first, last in ranges[:1] for n in range(first, last + 1)[:10]}
    recall = max(len(gold & shown) / len(gold) for gold in case.golds)
    return recall > 0, recall, any(gold & top for gold in case.golds)


def ranked(case: Case, ranker: Ranker) -> Ranges:
    found = settle(case.numbers, case.page, case.rows, ranker.scores(case.features))
    return [(excerpt.first, excerpt.last) for excerpt in excerpts(found, LINES)]


def grepped(case: Case) -> Ranges:
    trouble = re.compile("error|fail|fatal|exception|traceback|panic", re.IGNORECASE)
    hits = [int(n) for n, text in zip(case.numbers, case.page.texts, strict=True) if trouble.search(text)]
    return [(number - 2, number + 2) for number in reversed(hits)]


def held_out(cases: Sequence[Case]) -> Iterator[tuple[Case, Ranker]]:
    """Each case with a ranker that saw no log of its project."""
    projects = sorted({(case.source, sha256(case.project.encode()).digest(), case.project) for case in cases})
    fold_of = {project: index % FOLDS for index, (_, _, project) in enumerate(projects)}
    for fold in range(FOLDS):
        ranker = train([case for case in cases if fold_of[case.project] != fold])
        yield from ((case, ranker) for case in cases if fold_of[case.project] == fold)


def main(folder: Path) -> None:
    rows = defaultdict(list)
    for case, ranker in held_out(list(read_cases(folder))):
        rows[case.source, "testyard"].append(score(case, ranked(case, ranker)))
        rows[case.source, "grep"].append(score(case, grepped(case)))
    print(f"{'set':12}{'method':22}{'logs':>5}{'hit':>8}{'recall':>8}{'top-1':>8}")
    for (source, method), scores in sorted(rows.items()):
        print(
            f"{source:12}{method:22}{len(scores):5}" + "".join(f"{x:8.3f}" for x in np.mean(scores, axis=0))
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
