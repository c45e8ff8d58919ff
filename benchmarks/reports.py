"""How many report files give their expected counts: python -m benchmarks.reports REPORTS_DIR

A row of the folder's `expected.jsonl` gives a `file` and its counts, or says that it is `malformed`.
"""

import json
import sys
from pathlib import Path

from failure_analysis.reports.reading import read_reports

OUTCOMES = ("passed", "failed", "errored", "skipped")


def main(folder: Path) -> None:
    rows = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    right = 0
    for row in rows:
        found = read_reports([folder / row["file"]])
        if row.get("malformed"):
            right += bool(found.problems)
        else:
            right += all(getattr(found.counts, outcome) == row[outcome] for outcome in OUTCOMES)
    malformed = sum("malformed" in row for row in rows)
    print(f"{right} of {len(rows)} files were read as expected; {malformed} had to be refused")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
