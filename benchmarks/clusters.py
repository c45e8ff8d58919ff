"""How well failures are grouped by their true cause.

    python -m benchmarks.clusters NIGHTS_DIR...

A folder holds test reports and one of two indexes. A row of `truth.jsonl` gives a report (`night`), its
`package` and each failure's cause (`causes`). A row of `cases.jsonl` gives a `report`, its `project`, its
`language` and its `faults`, each with a `commit` and the `tests` that it broke.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import harmonic_mean, mean

from failure_analysis.grouping.grouping import Group, by_key, group
from failure_analysis.grouping.signatures import Signature, signatures
from failure_analysis.reports.reading import read_reports


@dataclass(frozen=True)
class Night:
    title: str  # of the row that reports it
    project: str
    failures: list[Signature]
    causes: dict[str, str]  # by test; a failure with no single cause is grouped but not scored


def load_nights(folders: Iterable[str]) -> list[Night]:
    return [night for folder in folders for night in _nights(Path(folder))]


def _nights(folder: Path) -> Iterator[Night]:
    def failures(report: str) -> list[Signature]:
        return signatures([case for case in read_reports([folder / report]).cases if case.red])

    if (index := folder / "truth.jsonl").exists():
        for row in map(json.loads, index.read_text().splitlines()):
            yield Night(folder.name, row["package"], failures(row["night"]), row["causes"])
        return
    for row in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        causes = {test: fault["commit"] for fault in row["faults"] for test in fault["tests"]}
        yield Night(f"{folder.name}, {row['language']}", row["project"], failures(row["report"]), causes)


def score(night: Night, groups: list[Group]) -> tuple[float, float, float, float]:
    """B-cubed precision, recall and F1, and the share of causes that lead no group."""
    totals, unplaced = Counter(night.causes.values()), dict(night.causes)
    mixes = []
    for each in groups:
        # A report may repeat a test, which then counts in the first group that has it.
        if tests := sorted({member.case.id for member in each.members} & unplaced.keys()):
            mixes.append(Counter(map(unplaced.pop, tests)))
    precision = sum(n * n / mix.total() for mix in mixes for n in mix.values()) / totals.total()
    recall = sum(n * n / totals[cause] for mix in mixes for cause, n in mix.items()) / totals.total()
    shown = {mix.most_common(1)[0][0] for mix in mixes}
    return precision, recall, harmonic_mean([precision, recall]), 1 - len(shown) / len(totals)


def report(title: str, nights: list[Night], grouping: Callable[[Night], list[Group]]) -> None:
    scores = defaultdict(list)
    for night in nights:
        scores[night.title].append(score(night, grouping(night)))
    for name, rows in [*scores.items(), ("all", [*chain(*scores.values())])]:
        precision, recall, f1, hidden = map(mean, zip(*rows, strict=True))
        figures = f"precision {precision:.3f}  recall {recall:.3f}  F1 {f1:.3f}  hidden {hidden:.3f}"
        print(f"{title:16} {name:22} {len(rows):4} nights  {figures}")


def main(folders: list[str]) -> None:
    nights = load_nights(folders)
    report("exact message", nights, lambda night: by_key(night.failures, lambda each: each.case.message))
    report("signature alone", nights, lambda night: by_key(night.failures, lambda each: each.key))
    report("testyard", nights, lambda night: group(night.failures))


if __name__ == "__main__":
    main(sys.argv[1:])
