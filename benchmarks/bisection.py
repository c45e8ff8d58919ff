"""Bisection of 64 commits with a simulated flaky test, beside a plain one: python -m benchmarks.bisection"""

import random
from collections import Counter
from collections.abc import Callable

from testyard.bisection.record import Result
from testyard.bisection.search import decide

COMMITS, SEARCHES = 64, 500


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


def main() -> None:
    for before, after, width in ((0, 1, 1), (0, 1, 7), (0.1, 1, 1), (0.3, 1, 1), (0, 0.6, 1), (0.2, 0.7, 1)):
        totals = measure(before, after, width)
        shares = ", ".join(f"{key} {totals[key] / SEARCHES:.1%}" for key in ("right", "wrong", "plain wrong"))
        cost = ", ".join(f"{totals[key] / SEARCHES:.1f} {key}" for key in ("runs", "rounds"))
        print(f"fails {before:.0%} before, {after:.0%} after, {width} at once: {shares}; {cost}")


if __name__ == "__main__":
    main()
