"""Bisection with a simulated test: python -m benchmarks.bisection [RANKINGS.json]

Alone, it searches 64 commits beside a plain bisection. Given the held-out rankings that
`benchmarks.train_suspects` saves, it searches those nights with and without what is known at the start.
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from testyard.bisection.record import Result
from testyard.bisection.search import Hints, decide
from testyard.triage.onsets import RECORD_LENGTH

COMMITS, SEARCHES = 64, 500
REPEATS = 20  # of each night's search, where chance plays a part


def plain(fails: Callable[[int], bool]) -> int:
    """As `git bisect run` does it: halve the range, and believe each run."""
    good, bad = 0, COMMITS
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    return bad


def measure(before: float, after: float, width: int) -> Counter[str]:
    dice, totals = random.Random(7), Counter[str]()
    for _ in range(SEARCHES):
        culprit = dice.randint(1, COMMITS)

        def fails(at: int, culprit: int = culprit) -> bool:
            return dice.random() < (after if at >= culprit else before)

        runs: list[tuple[int, Result]] = []
        while isinstance(decision := decide(COMMITS + 1, runs, width), list):
            runs += [(at, Result.FAILED if fails(at) else Result.PASSED) for at in decision]
            totals["rounds"] += 1
        totals["runs"] += len(runs)
        totals[
            "right" if culprit in decision.suspects else "wrong" if decision.suspects else "no answer"
        ] += 1
        totals["plain wrong"] += plain(fails) != culprit
    return totals


def on_nights(
    nights: list[dict], before: float, after: float, record: int | None, *, useless: bool = False
) -> str:
    """`record` is the number of earlier runs, of which the last passed. With None, nothing is known."""
    dice, totals = random.Random(7), Counter[str]()
    nights = nights * (REPEATS if useless or (before, after) != (0, 1) else 1)
    for night in nights:
        commits = list(night["chances"])
        culprit = dice.randint(1, len(commits)) if useless else commits.index(night["culprit"]) + 1
        fails = sum(dice.random() < before for _ in range(1, record or 0))
        hints = Hints(list(night["chances"].values()), record - fails, fails) if record else None
        runs: list[tuple[int, Result]] = []
        while isinstance(decision := decide(len(commits) + 1, runs, 1, hints), list):
            failed = dice.random() < (after if decision[0] >= culprit else before)
            runs.append((decision[0], Result.FAILED if failed else Result.PASSED))
        totals.update(runs=len(runs), right=culprit in decision.suspects, named=bool(decision.suspects))
    right, wrong = totals["right"], totals["named"] - totals["right"]
    return f"{totals['runs'] / len(nights):5.2f} runs, {right} right and {wrong} wrong of {len(nights)}"


def seeded(rankings: str) -> None:
    nights = json.loads(Path(rankings).read_text())
    for record in (None, 1, 5, RECORD_LENGTH):
        known = f"ranked, {record} earlier runs" if record else "nothing known"
        print(f"steady, {known}: {on_nights(nights, 0, 1, record)}")
        if record in (1, RECORD_LENGTH):
            print(f"steady, uselessly {known}: {on_nights(nights, 0, 1, record, useless=True)}")
    for before, after in ((0.1, 1), (0.3, 1), (0, 0.6), (0.2, 0.7)):
        plain, known = (on_nights(nights, before, after, record) for record in (None, RECORD_LENGTH))
        print(f"fails {before:.0%} before, {after:.0%} after: {plain}; ranked: {known}", flush=True)


def main() -> None:
    for before, after, width in ((0, 1, 1), (0, 1, 7), (0.1, 1, 1), (0.3, 1, 1), (0, 0.6, 1), (0.2, 0.7, 1)):
        totals = measure(before, after, width)
        shares = ", ".join(f"{key} {totals[key] / SEARCHES:.1%}" for key in ("right", "wrong", "plain wrong"))
        cost = ", ".join(f"{totals[key] / SEARCHES:.1f} {key}" for key in ("runs", "rounds"))
        print(f"fails {before:.0%} before, {after:.0%} after, {width} at once: {shares}; {cost}")


if __name__ == "__main__":
    seeded(sys.argv[1]) if sys.argv[1:] else main()
