"""How well failures are grouped by their true cause.

    python -m benchmarks.clusters NIGHTS_DIR...

A folder holds JUnit files and `truth.jsonl`, whose rows give each night's package and each failure's cause.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import harmonic_mean, mean

from failure_analysis.grouping.grouping import Group, by_key, group
from failure_analysis.grouping.signatures import Signature, signatures
from failure_analysis.reports.reading import read_reports


@dataclass(frozen=True)
class Night:
    folder: str
    package: str
    failures: list[Signature]
    causes: dict[str, str]


def load_nights(folders: Iterable[str]) -> list[Night]:
    nights = []
    for folder in map(Path, folders):
        for row in map(json.loads, (folder / "truth.jsonl").read_text().splitlines()):
            red = [case for case in read_reports([folder / row["night"]]).cases if case.red]
            nights.append(Night(folder.name, row["package"], signatures(red), row["causes"]))
    return nights


def score(night: Night, groups: list[Group]) -> tuple[float, float, float, float]:
    """B-cubed precision, recall and F1, and the share of causes that lead no group."""
    totals = Counter(night.causes.values())
    mixes = [
        Counter(night.causes[test] for test in sorted({m.case.id for m in each.members})) for each in groups
    ]
    precision = sum(n * n / mix.total() for mix in mixes for n in mix.values()) / totals.total()
    recall = sum(n * n / totals[cause] for mix in mixes for cause, n in mix.items()) / totals.total()
    shown = {mix.most_common(1)[0][0] for mix in mixes}
    return precision, recall, harmonic_mean([precision, recall]), 1 - len(shown) / len(totals)


def report(title: str, nights: list[Night], grouping: Callable[[Night], list[Group]]) -> None:
    scores = defaultdict(list)
    for night in nights:
        scores[night.folder].append(score(night, grouping(night)))
    for folder, rows in scores.items():
        precision, recall, f1, hidden = map(mean, zip(*rows, strict=True))
        figures = f"precision {precision:.3f}  recall {recall:.3f}  F1 {f1:.3f}  hidden {hidden:.3f}"
        print(f"{title:16} {folder:12} {len(rows):4} nights  {figures}")


def main(folders: list[str]) -> None:
    nights = load_nights(folders)
    report("exact message", nights, lambda night: by_key(night.failures, lambda each: each.case.message))
    report("signature alone", nights, lambda night: by_key(night.failures, lambda each: each.key))
    report("testyard", nights, lambda night: group(night.failures))


if __name__ == "__main__":
    main(sys.argv[1:])
