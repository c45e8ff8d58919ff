"""Grouping a night on which everything breaks. In CPU seconds, from the failures' text to the causes.

    python -m benchmarks.broken_night [FAILURES]

Each kind of night is timed at that size, 100,000 by default, and at a tenth of it.
"""

import sys
import time
from collections.abc import Callable

from benchmarks.suspects_speed import word
from failure_analysis.reports.cases import Case, Counts, Status
from failure_analysis.reports.reading import Reports
from failure_analysis.triage import triage_reports

SITES = 20


def failed(number: int, error: str, *stack: str) -> Case:
    name, file = f"test_{word(number)}_{number}", f"tests/test_{word(number // 200)}.py"
    call = f"{file}:{number % 200 * 5 + 2}: in {name}\n    check(db.{word(number % 97)}())"
    text = "\n".join([call, *stack, f"E   {error}"])
    return Case(file.removesuffix(".py").replace("/", "."), name, Status.FAILED, message=error, text=text)


def raised(number: int, site: int, value: str) -> Case:
    frame = f"db/{word(site)}.py:{site % 900 + 9}: in load_{word(site)}\n    raise StorageError(why)"
    return failed(number, f"StorageError: {word(site * 5)} of the table {value} cannot be read", frame)


def checked(number: int, site: int, value: str) -> Case:
    frame = f"tests/checks.py:{site + 9}: in check\n    assert ok, why"
    return failed(number, f"AssertionError: {word(site)} lacks {word(site * 5 + 99)} named {value}", frame)


NIGHTS: dict[str, Callable[[int], Case]] = {
    "20 raise sites, one word varies": lambda n: raised(n, n % SITES, word(n // SITES % 1000)),
    "20 raise sites, no message repeats": lambda n: raised(n, n % SITES, word(n)),
    "20 checks, no message repeats": lambda n: checked(n, n % SITES, word(n)),
    "a raise site for every 5 failures": lambda n: raised(n, n // 5, word(n // 5)),
}


def measure(night: Callable[[int], Case], size: int) -> tuple[int, float]:
    reports = Reports([night(number) for number in range(size)], [], Counts(failed=size))
    began = time.process_time()
    return len(triage_reports(reports).clusters), time.process_time() - began


def main(size: int) -> None:
    measure(NIGHTS["20 checks, no message repeats"], 10)  # to load the code
    for title, night in NIGHTS.items():
        (fewer, short), (causes, long) = measure(night, size // 10), measure(night, size)
        print(f"{title:36} {causes:6,} causes in {long:5.1f} s; a tenth gives {fewer:,} in {short:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
