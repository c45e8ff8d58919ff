"""Reading, clustering and storing a large report, against junitparser loading it. In CPU seconds.

python -m benchmarks.intake [RESULTS]
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from junitparser import JUnitXml

from failure_analysis.reports.reading import read_reports
from tests.support.nights import add_batch, clusters_of
from testyard.installation import open_yard
from testyard.triage.intake import take_in

CAUSES = 60
WORDS = [
    "page",
    "index",
    "table",
    "row",
    "lock",
    "log",
    "cursor",
    "vacuum",
    "commit",
    "replica",
    "cache",
    "plan",
    "join",
    "sort",
    "hash",
    "tree",
]


def failure(name: str, module: str, cause: int, rng: random.Random) -> str:
    """A crash in the product or, for one cause in six, a failed check that is the test's own."""
    part = f"{WORDS[cause % 16]}_{WORDS[cause // 16]}"
    listing = "".join(
        f"        {rng.choice(WORDS)} = db.{rng.choice(WORDS)}({rng.randrange(99)})\n" for _ in range(8)
    )
    text = f"self = <Suite object at {rng.getrandbits(48):#x}>\n\n    def {name}(self, db):\n{listing}"
    if cause % 6 == 0:
        message = f"assert {rng.randrange(999)} == {rng.randrange(999)}"
        text += f">       assert db.{part}() == rows\nE       {message}\n\n"
        text += f"{module}.py:{rng.randrange(999)}: AssertionError"
    else:
        message = f"StorageError: {part} {rng.randrange(10**6)} is missing at {rng.getrandbits(48):#x}"
        stack = "".join(f"db/{word}.py:{cause}: in {word}\n    return self.{part}()\n" for word in WORDS[:6])
        text += f">       db.{part}()\n\n{module}.py:{rng.randrange(999)}: \n_ _ _ _\n{stack}_ _ _ _\n\n"
        text += f"    def {part}(self):\n>       raise StorageError(why)\n"
        text += f"E       {message}\n\ndb/{part}.py:9: StorageError"
    return f"<failure message={quoteattr(message)}>{escape(text)}</failure>"


def write_report(path: Path, results: int) -> None:
    rng = random.Random(0)
    with path.open("w") as out:
        out.write('<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest">')
        for number in range(results):
            module, name = (
                f"tests/test_{WORDS[number // 200 % 16]}_{number // 200}",
                f"test_{rng.choice(WORDS)}_{number}",
            )
            body = failure(name, module, rng.randrange(CAUSES), rng) if number % 20 == 0 else ""
            classname = f"{module.replace('/', '.')}.Suite"
            out.write(
                f'<testcase classname="{classname}" name="{name}" time="{rng.random():.3f}">{body}</testcase>'
            )
        out.write("</testsuite></testsuites>")


def junitparser(report: Path) -> float:
    start = time.process_time()
    for suite in JUnitXml.fromfile(str(report)):
        for case in suite:
            _ = case.name, case.time, [result.text for result in case.result]
    return time.process_time() - start


def testyard(report: Path, nights: int = 1) -> float:
    """The time that the last of so many nights takes, starting from an empty store."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["TESTYARD_HOME"] = home
        yard = open_yard()
        for _ in range(nights):
            start = time.process_time()
            batch_id = add_batch(yard)
            take_in(yard, batch_id, read_reports([report]).cases)
            spent = time.process_time() - start
        assert len(clusters_of(yard, batch_id)) == CAUSES
    return spent


def main(results: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        write_report(report, results)
        peer, ours = map(min, zip(*((junitparser(report), testyard(report)) for _ in range(3)), strict=True))
        print(
            f"{results:,} results: junitparser {peer:.2f} s, testyard {ours:.2f} s, ratio {ours / peer:.2f}"
        )
        print(f"The night after: ratio {testyard(report, nights=2) / peer:.2f}")
        write_report(report, results * 10)
        tenfold = min(testyard(report) for _ in range(3))
        print(f"Ten times as many take {tenfold / ours:.1f} times as long")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
