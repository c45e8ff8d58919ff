"""How often `locate` finds the files and lines that an issue's fix changed, beside BM25 on windows.

    python -m benchmarks.locate DATA_DIR [WHEEL_DIR]

DATA_DIR holds cases.jsonl. Each case names a wheel, which pip fetches into WHEEL_DIR if it is not there.
Wheels are unpacked and read, never run.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from statistics import mean

from diagnosis_agent.locate.ranking import locate
from testyard_base import bm25
from testyard_base.paths_of_tests import belongs_to_tests

Span = tuple[str, int, int]
WINDOW = 50
READ_LINES = 500


def by_locate(root: Path, question: str) -> list[Span]:
    return [(region.path, region.start, region.end) for region in locate(root, question)]


def by_windows(root: Path, question: str) -> list[Span]:
    windows = {}
    for file in sorted(root.rglob("*.py")):
        path, lines = file.relative_to(root).as_posix(), file.read_text(errors="replace").split("\n")
        for start in () if belongs_to_tests(path) else range(0, len(lines), WINDOW):
            windows[path, start + 1, start + WINDOW] = "\n".join([path, *lines[start : start + WINDOW]])
    spans = list(windows)
    return [spans[position] for position, _ in bm25.rank(question, list(windows.values()))]


def recalls(found: list[Span], truth: list[Span]) -> tuple[float, float, float]:
    """File recall at 1 and at 5, and the share of regions touched by the first 500 lines."""
    files, wanted = list(dict.fromkeys(path for path, _, _ in found)), {path for path, _, _ in truth}
    read = set(
        [(path, n) for path, start, end in found[:READ_LINES] for n in range(start, end + 1)][:READ_LINES]
    )
    touched = [any((path, n) in read for n in range(start, end + 1)) for path, start, end in truth]
    at_1, at_5 = (len(wanted.intersection(files[:k])) / len(wanted) for k in (1, 5))
    return at_1, at_5, mean(touched)


def unpacked(release: dict[str, str], wheels: Path, trees: Path) -> Path:
    wheel, tree = wheels / release["wheel"], trees / release["wheel"]
    if not wheel.exists():
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
        subprocess.run(["pip", "download", *options, f"--dest={wheels}", release["requirement"]], check=True)
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != release["sha256"]:
        sys.exit(f"{wheel} is not the wheel that the cases were made for.")
    if not tree.exists():
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tree)
    return tree


def main(data: str, wheels: str = "") -> None:
    cases = [json.loads(line) for line in (Path(data) / "cases.jsonl").read_text().splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        trees = [unpacked(case["pypi"], Path(wheels or scratch), Path(scratch) / "trees") for case in cases]
        print(f"{len(cases)} cases   files@1  files@5  regions@500  CPU s a case")
        for name, method in (("locate", by_locate), ("BM25", by_windows)):
            started, rows = time.process_time(), []
            for case, tree in zip(cases, trees, strict=True):
                truth = [(r["path"], r["start"], r["end"]) for r in case["pypi"]["core_regions"]]
                rows.append(recalls(method(tree, case["question"]), truth))
            figures = [*map(mean, zip(*rows, strict=True)), (time.process_time() - started) / len(cases)]
            print(f"{name:8}", *(f"{figure:9.3f}" for figure in figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
