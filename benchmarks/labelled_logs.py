"""A folder of CI logs whose explaining lines are labelled, made ready for the evidence ranker.

`cases.jsonl` has a row for each log: `source`, `project`, `log` (a path) and `gold`, a list of
`[first, last]`. Where the labelled text occurs again, `gold_alternatives` lists those places.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from failure_analysis.logs import features
from failure_analysis.logs.columns import Column
from failure_analysis.logs.layout import Page
from failure_analysis.logs.prefilter import sift
from failure_analysis.logs.scoring import lay_out


@dataclass(frozen=True)
class Case:
    source: str
    project: str
    golds: list[set[int]]  # each is a whole answer
    numbers: Column
    page: Page
    rows: Column
    features: Column

    @property
    def labels(self) -> Column:
        return np.isin(self.numbers[self.rows], list(set().union(*self.golds)))


def read_cases(folder: Path) -> Iterator[Case]:
    for row in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        answers = [row["gold"], *row.get("gold_alternatives", [])]
        golds = [{line for first, last in gold for line in range(first, last + 1)} for gold in answers]
        numbers, page = lay_out(sift(folder / row["log"]).lines)
        rows = features.candidates(page)
        described = features.matrix(page, rows).astype(np.float16)
        yield Case(row["source"], row["project"], golds, numbers, page, rows, described)
