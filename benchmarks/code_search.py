"""The agent's search tool beside bare ripgrep on a large tree, and `locate` on the same tree.

    python -m benchmarks.code_search [TREE]

With no TREE, one of 1 GB is made from copies of the source files in this Python environment.
"""

import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from diagnosis_agent.locate.ranking import locate
from testyard_base.ripgrep import PROGRAM
from testyard_base.tree_search import DEFAULT_CAPS, search

TREE_BYTES = 1_000_000_000
PATTERNS = {
    "no hit": "no_such_identifier_anywhere",
    "a few hits": "Error reading SSH protocol banner",
    "a slow expression": r"\w+Timeout\w+\(\w+=None, \w+=\d{4}",
    "millions of hits": "self",
}
QUESTION = "Connecting fails with SSHException: Error reading SSH protocol banner"
ROUNDS = 3


def build(tree: Path) -> None:
    packages, size = Path(sysconfig.get_path("purelib")), 0
    files = sorted(packages.rglob("*.py"))
    for copy in count():
        for file in files:
            target = tree / str(copy) / file.relative_to(packages)
            target.parent.mkdir(parents=True, exist_ok=True)
            size += Path(shutil.copyfile(file, target)).stat().st_size
            if size >= TREE_BYTES:
                return


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock and on the processors, children included."""
    clock, cpu = time.perf_counter(), cpu_seconds()
    work()
    return time.perf_counter() - clock, cpu_seconds() - cpu


def compare(tree: Path) -> None:
    print("pattern             ripgrep s   tool s   ratio   CPU ratio   characters")
    for name, pattern in PATTERNS.items():
        # Bare ripgrep's output goes to a file: it stops early when that is /dev/null.
        with tempfile.TemporaryFile() as sink:
            command = [PROGRAM, "--no-config", "--line-number", pattern, "."]
            bare = partial(subprocess.run, command, cwd=tree, stdout=sink)
            rounds = [(timed(bare), timed(partial(search, tree, pattern))) for _ in range(ROUNDS)]
        (their_clock, their_cpu), (clock, cpu) = (
            map(min, *side, strict=False) for side in zip(*rounds, strict=True)
        )
        shown = len(search(tree, pattern).render())
        assert shown <= DEFAULT_CAPS.total_chars
        ratios = f"{clock / their_clock:7.2f} {cpu / their_cpu:11.2f}"
        print(f"{name:18} {their_clock:10.2f} {clock:8.2f} {ratios} {shown:12}")
    print("locate: {:.2f} s, {:.2f} CPU s".format(*timed(partial(locate, tree, QUESTION))))


def main(tree: str = "") -> None:
    if tree:
        return compare(Path(tree))
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        return compare(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
