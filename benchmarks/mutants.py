"""Make nights of failures with known causes, by planting one-line faults in a Python package.

    python -m benchmarks.mutants CHECKOUT PACKAGE_DIR TESTS OUT_DIR

PACKAGE_DIR and TESTS are relative to CHECKOUT, an unpacked source distribution that this edits and restores.
A night joins the failures of 4 to 8 faults that break different tests, in the suite's order.
"""

import ast
import copy
import gzip
import json
import os
import random
import resource
import signal
import sys
import tempfile
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

FAULTS, TRIES, NIGHTS, MAX_FAILURES = 28, 60, 12, 80
OPPOSITES: dict[type, type] = {
    ast.Eq: ast.NotEq,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
    ast.Is: ast.IsNot,
    ast.In: ast.NotIn,
    ast.Add: ast.Sub,
    ast.Mult: ast.FloorDiv,
    ast.And: ast.Or,
}
OPPOSITES |= {after: before for before, after in OPPOSITES.items()}
Failures = dict[str, ET.Element]


class Coverage:
    """A pytest plugin that notes which tests run each line of the package."""

    def __init__(self, package: Path, output: Path) -> None:
        self.prefix, self.output, self.test = str(package), output, ""
        self.lines: dict[str, set[str]] = defaultdict(set)

    def trace(self, frame: FrameType, event: str, _: object) -> Any:
        name = frame.f_code.co_filename
        if not name.startswith(self.prefix) or "test" in name.removeprefix(self.prefix):
            return None
        if event == "line":
            self.lines[f"{name}:{frame.f_lineno}"].add(self.test)
        return self.trace

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.test = item.nodeid
        sys.settrace(self.trace)

    def pytest_runtest_teardown(self) -> None:
        sys.settrace(None)

    def pytest_sessionfinish(self) -> None:
        self.output.write_text(json.dumps({line: sorted(tests) for line, tests in self.lines.items()}))


class Only:
    def __init__(self, tests: list[str]) -> None:
        self.tests = set(tests)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid in self.tests]


def run_pytest(tests: str, plugin: object, cpu_seconds: int, report: Path) -> list[ET.Element]:
    report.unlink(missing_ok=True)
    if (child := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        signal.alarm(cpu_seconds * 60)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        options = ["-o", "addopts=", f"--maxfail={MAX_FAILURES + 1}", f"--junitxml={report}"]
        os._exit(pytest.main([tests, *options], plugins=[plugin]))
    os.waitpid(child, 0)
    return list(ET.parse(report).iter("testcase")) if report.exists() else []


def case_id(case: ET.Element) -> str:
    return f"{case.get('classname')}::{case.get('name')}"


def failures(cases: list[ET.Element]) -> Failures:
    return {case_id(case): case for case in cases if any(part.tag in ("failure", "error") for part in case)}


def edits(node: ast.AST, names: list[str], rng: random.Random) -> Iterator[ast.AST]:
    edit = copy.deepcopy(node)
    match edit:
        case ast.Compare(ops=[op]) if type(op) in OPPOSITES:
            edit.ops = [OPPOSITES[type(op)]()]
        case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in OPPOSITES:
            edit.op = OPPOSITES[type(op)]()
        case ast.Constant(value=int() as value):
            edit.value = (not value) if isinstance(value, bool) else value + 1
        case ast.Name(ctx=ast.Load()) if edit.id in names:
            edit.id = rng.choice(names)
        case ast.Attribute(ctx=ast.Load()):
            edit.attr += "s"
        case ast.Call(args=[first, second, *rest]):
            edit.args = [second, first, *rest]
        case ast.Return(value=ast.expr() as value):
            edit = value
        case ast.Expr(value=ast.Call()):
            edit = ast.Pass()
        case _:
            return
    yield edit


def mutate(source: bytes, line: int, rng: random.Random) -> bytes | None:
    placed: list[Any] = [
        node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.expr | ast.stmt)
    ]
    names = [n.id for n in placed if isinstance(n, ast.Name) and line - 6 <= n.lineno <= line]
    kinds = defaultdict(list)
    for node in placed:
        if node.lineno == node.end_lineno == line:
            for edit in edits(node, names, rng):
                kinds[type(node)].append((node, edit))
    if not kinds:
        return None
    node, edit = rng.choice(rng.choice(list(kinds.values())))
    lines = source.splitlines(keepends=True)
    old = lines[line - 1]
    lines[line - 1] = old[: node.col_offset] + ast.unparse(edit).encode() + old[node.end_col_offset :]
    return b"".join(lines)


def plant(
    package: Path, tests: str, rng: random.Random, scratch: Path
) -> tuple[list[str], dict[str, Failures]]:
    """Return the suite's order, and the failures of each fault."""
    covered, report = scratch / "covered.json", scratch / "report.xml"
    clean = run_pytest(tests, Coverage(package, covered), 40, report)
    lines = sorted(json.loads(covered.read_text()).items())
    faults: dict[str, Failures] = {}
    for place, covering in rng.sample(lines, min(TRIES, len(lines))):
        name, _, line = place.rpartition(":")
        file = Path(name)
        source = file.read_bytes()
        if len(faults) == FAULTS or (mutant := mutate(source, int(line), rng)) in (None, source):
            continue
        try:
            file.write_bytes(mutant or b"")
            found = failures(run_pytest(tests, Only(covering), 6, report))
        finally:
            file.write_bytes(source)
            for cached in file.parent.glob(f"__pycache__/{file.stem}.*"):
                cached.unlink()
        new = {test: found[test] for test in found.keys() - failures(clean).keys()}
        if new and len(found) <= MAX_FAILURES and all(case.get("classname") for case in new.values()):
            faults[f"{file.name}:{line}"] = new
    return [case_id(case) for case in clean], faults


def write_nights(
    name: str, order: list[str], faults: dict[str, Failures], out: Path, rng: random.Random
) -> None:
    for number in range(NIGHTS):
        causes: dict[str, str] = {}
        size = rng.randint(4, 8)
        for fault in rng.sample(sorted(faults), len(faults)):
            if len(set(causes.values())) < size and not causes.keys() & faults[fault].keys():
                causes |= dict.fromkeys(faults[fault], fault)
        causes = {test: causes[test] for test in order if test in causes}
        suite = ET.Element("testsuite", name="pytest")
        suite.extend(faults[fault][test] for test, fault in causes.items())
        night = f"{name}-{number}.xml.gz"
        (out / night).write_bytes(gzip.compress(ET.tostring(suite)))
        with (out / "truth.jsonl").open("a") as truth:
            print(json.dumps({"night": night, "package": name, "causes": causes}), file=truth)


def main(checkout: str, package_dir: str, tests: str, out_dir: str) -> None:
    out, package = Path(out_dir).resolve(), Path(checkout, package_dir).resolve()
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(checkout)
    sys.path.insert(0, str(package.parent))
    rng = random.Random(package.stem)
    with tempfile.TemporaryDirectory() as scratch:
        order, faults = plant(package, tests, rng, Path(scratch))
    print(f"{package.stem}: {len(faults)} faults")
    if len(faults) >= 8:
        write_nights(package.stem, order, faults, out, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
