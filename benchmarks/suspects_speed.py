"""Ranking 50 clusters against 200 commits, and 2,000, of a generated tree of 10,000 files. In CPU seconds.

    python -m benchmarks.suspects_speed

Git's own time is counted. A tenth of the files get most of the changes, as in real projects.
"""

import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from failure_analysis.grouping.signatures import signature
from failure_analysis.reports.cases import Case, Status
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.ranker import rank_suspects
from testyard_base.git import git

MODULES, FUNCTIONS, STEPS = 5000, 12, 10  # each module has a file of tests
CLUSTERS, FAILURES = 50, 10


def word(number: int) -> str:
    return "".join("bcdfghklmnprstvz"[number >> s & 15] + "aeio"[number >> s + 4 & 3] for s in (0, 6, 12))


def name(module: int, function: int) -> str:
    return f"{word(function * 7)}_{word(module % 300)}_{word(module // 300)}"


def statement(rng: random.Random) -> str:
    call = name(rng.randrange(MODULES), rng.randrange(FUNCTIONS))
    first, second = (word(int(rng.paretovariate(0.4))) for _ in range(2))
    return f"    if ({first} < {rng.randrange(99)}) {second} += {call}({first});"


def source(module: int, rng: random.Random, opening: str) -> list[str]:
    return [
        line
        for function in range(FUNCTIONS)
        for line in (opening.format(name(module, function)), *(statement(rng) for _ in range(STEPS)), "}")
    ]


def path(module: int, suffix: str = "") -> str:
    return f"src/{word(module // 100)}/{word(module)}{suffix}.cc"


def make_history(repo: Path, commits: int) -> None:
    rng, files = random.Random(0), {}
    for module in range(MODULES):
        files[path(module)] = source(module, rng, "int {}(int size) {{")
        files[path(module, "_test")] = source(module, rng, "TEST(Db, {}_works) {{")
    stream, changed = [], list(files)
    for number in range(commits + 1):
        stream.append(f"commit refs/heads/main\ncommitter dev <dev@example.com> {number} +0000\n")
        stream.append(f"data <<END\nMend {word(rng.randrange(300))} of {word(number)}\nEND\n")
        stream += [
            "M 644 inline {}\ndata <<END\n{}\nEND\n".format(each, "\n".join(files[each])) for each in changed
        ]
        modules = [rng.randrange(MODULES // 10 if rng.random() < 0.7 else MODULES) for _ in range(3)]
        changed = [*map(path, modules), path(modules[0], "_test")]
        for each in changed * 2:
            line = rng.randrange(FUNCTIONS) * (STEPS + 2) + 1 + rng.randrange(STEPS - 4)
            files[each][line : line + 5] = [statement(rng) for _ in range(5)]
    git(repo, "init", "--bare")
    git(repo, "fast-import", stdin="".join(stream))


def failure(module: int, function: int) -> Case:
    line = function * (STEPS + 2) + 3
    frames = [f"{name(module + depth, function)} (/ci/{path(module + depth)}:{line})" for depth in range(6)]
    text = "\n    at ".join(
        [f"Error: no {word(module)} in the page", *frames, f"/ci/{path(module, '_test')}:{line}"]
    )
    return Case("Db", f"{name(module, function)}_works", Status.FAILED, text=text)


def seconds(repo: str, commits: str) -> float:
    clusters = [[signature(failure(n * 10, each)) for each in range(FAILURES)] for n in range(CLUSTERS)]
    began = sum(os.times()[:4])
    rankings = rank_suspects(Changes(Path(repo), f"main~{commits}", "main"), clusters)
    assert all(each.suspects for each in rankings)
    return sum(os.times()[:4]) - began


def main() -> None:
    with TemporaryDirectory() as repo:
        make_history(Path(repo), 2000)
        # Each in a process of its own, so that neither finds what the other cached.
        command = [sys.executable, "-m", __spec__.name, repo]
        few, many = (float(subprocess.check_output([*command, commits])) for commits in ("200", "2000"))
    print(f"200 commits: {few:.1f} s; 2,000 commits: {many:.1f} s, which is {many / few:.1f} times")


if __name__ == "__main__":
    print(seconds(*sys.argv[1:])) if sys.argv[1:] else main()
