"""How well the commit behind each failure is named, and how well failures are grouped with its help.

    python -m benchmarks.suspects HISTORY_NIGHTS_DIR

The folder is one that `benchmarks.clusters` reads, whose rows also give a git `bundle` and the `good` and
`bad` commits, and whose faults give their `file` and `line`. This scores the shipped weights.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.clusters import Night, load_nights, score
from failure_analysis.grouping.grouping import Group, group
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.judging import by_changes
from failure_analysis.suspects.ranker import Ranking, rank_suspects
from testyard_base.git import git


@dataclass(frozen=True)
class Fault:
    commit: str
    file: str
    line: int
    tests: set[str]


@dataclass(frozen=True, eq=False)
class History:
    id: str
    night: Night
    changes: Changes
    faults: list[Fault]


type Outcome = tuple[list[Group], list[Ranking]]


def load_histories(folder: Path, scratch: Path) -> Iterator[History]:
    rows = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    for row, night in zip(rows, load_nights([str(folder)]), strict=True):
        if not (repo := scratch / row["project"]).exists():
            git(scratch, "clone", "--bare", str(folder.resolve() / row["bundle"]), repo.name)
        faults = [
            Fault(each["commit"], each["file"], each["line"], set(each["tests"])) for each in row["faults"]
        ]
        yield History(row["id"], night, Changes(repo, row["good"], row["bad"]), faults)


def ranking_of(fault: Fault, outcome: Outcome) -> Ranking:
    """That of the group which has most of the fault's tests."""
    shares = [len(fault.tests & {member.case.id for member in each.members}) for each in outcome[0]]
    return outcome[1][shares.index(max(shares))]


def report(title: str, outcomes: dict[History, Outcome]) -> None:
    groupings, ranks, clear = defaultdict(list), defaultdict(list), []
    for history, outcome in outcomes.items():
        for fault in history.faults:
            ranking = ranking_of(fault, outcome)
            commits = [each.commit for each in ranking.suspects]
            rank = commits.index(fault.commit) + 1 if fault.commit in commits else float("inf")
            clear += [rank == 1] * ranking.stands_out
            for name in (history.night.title, "all"):
                ranks[name].append(rank)
        for name in (history.night.title, "all"):
            groupings[name].append(score(history.night, outcome[0])[2:])
    for name in sorted(ranks, reverse=True):
        f1, hidden = map(mean, zip(*groupings[name], strict=True))
        first, three = (mean(rank <= most for rank in ranks[name]) for most in (1, 3))
        figures = f"top-1 {first:.3f}  top-3 {three:.3f}  F1 {f1:.3f}  hidden {hidden:.3f}"
        print(f"{title:18} {name:20} {len(ranks[name]):3} faults  {figures}")
    print(f"{title:18} a commit stands out for {len(clear)} faults, and is the culprit of {sum(clear)}")


def triage(history: History, judge: Callable = by_changes, rank: Callable = rank_suspects) -> Outcome:
    groups = group(history.night.failures, judge=judge(history.changes))
    return groups, rank(history.changes, [each.members for each in groups])


def main(folder: str) -> None:
    with TemporaryDirectory() as scratch:
        report(
            "shipped weights", {each: triage(each) for each in load_histories(Path(folder), Path(scratch))}
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
