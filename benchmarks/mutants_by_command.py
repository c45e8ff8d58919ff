"""Make nights as `benchmarks.mutants` does, from a package in JavaScript, Go, Java or a language like them.

    python -m benchmarks.mutants_by_command CHECKOUT OUT_DIR COMMAND SOURCE_GLOB...

COMMAND runs in CHECKOUT, which this edits and restores, and leaves its reports in the folder $REPORTS:

    go test -vet=off -json > $REPORTS/go.json
    mocha --reporter xunit --reporter-option output=$REPORTS/mocha.xml
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

from benchmarks.mutants import FAULTS, MAX_FAILURES, TRIES, Failures, write_nights
from failure_analysis.reports.cases import Case, Status
from failure_analysis.reports.reading import read_reports

EDITS = {
    r" ==(=?) ": r" !=\1 ",
    r" !=(=?) ": r" ==\1 ",
    r" <=? ": " > ",
    r" >=? ": " < ",
    r" && ": " || ",
    r" \|\| ": " && ",
    r" \+(=? [\w(])": r" -\1",
    r" -(=? [\w(])": r" +\1",
    r"\btrue\b": "false",
    r"\bfalse\b": "true",
    r"(?<=[ (\[])(\d+)(?=[;,)\]]|$)": r"(\1 + 1)",
    r"(?<=[ (])!(?=[\w(])": "",
    r"(?<=\w)\((\w+), (\w+)\)(?! *[{=])": r"(\2, \1)",
    r"^\s+[\w.]+(?:\(.*\)|\.\w+ = .*[\w)]);?$": "",
    r"return [\w.]+(?:\(.*\))?;": "return null;",
}
SCRIPT_EDITS = {r"(?<=[\w)\]])(\.[a-z]\w+)": r"\1s"}  # a compiler would refuse these
LIMITS = "timeout --signal=KILL 300 prlimit --cpu=10 --data=2000000000 --core=0"
COMMENT = re.compile(r"\s*(//|/?\*)")
NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def run(command: str, checkout: Path) -> list[Case]:
    """No cases if the run did not reach its end, as when a fault does not compile or loops for ever."""
    with tempfile.TemporaryDirectory() as reports:
        subprocess.run(
            [*LIMITS.split(), "sh", "-c", command],
            cwd=checkout,
            env=os.environ | {"REPORTS": reports},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=False,
        )
        found = read_reports([reports])
    return [] if found.problems else found.cases


def element(case: Case) -> ET.Element:
    names = {"classname": case.classname, "name": case.name, "file": case.file or ""}
    made = ET.Element("testcase", {key: NOT_XML.sub("\ufffd", value) for key, value in names.items()})
    tag = "error" if case.status is Status.ERRORED else "failure"
    ET.SubElement(made, tag, message=NOT_XML.sub("\ufffd", case.message)).text = NOT_XML.sub(
        "\ufffd", case.text
    )
    return made


def mutations(file: Path, line: str) -> list[str]:
    edits = EDITS | (SCRIPT_EDITS if file.suffix == ".js" else {})
    changed = {re.sub(old, new, line, count=1) for old, new in edits.items()}
    return [] if COMMENT.match(line) else sorted(changed - {line})


def plant(
    checkout: Path, command: str, files: list[Path], rng: random.Random
) -> tuple[list[str], dict[str, Failures]]:
    """Return the tests in order, and the failures of each fault."""
    clean = run(command, checkout)
    if not clean:
        sys.exit(f"This left no whole report in $REPORTS: {command}")
    order = dict.fromkeys(element_id(case) for case in clean)
    broken = {element_id(case) for case in clean if case.red}
    sources = {file: file.read_text().split("\n") for file in files}
    places = [(file, n) for file in files for n, line in enumerate(sources[file]) if mutations(file, line)]
    faults: dict[str, Failures] = {}
    for file, n in rng.sample(places, min(TRIES, len(places))):
        lines, original = sources[file], file.read_bytes()
        try:
            file.write_text("\n".join([*lines[:n], rng.choice(mutations(file, lines[n])), *lines[n + 1 :]]))
            red = {element_id(case): case for case in run(command, checkout) if case.red}
        finally:
            file.write_bytes(original)
        new = {test: element(case) for test, case in red.items() if test in order and test not in broken}
        if 0 < len(new) <= MAX_FAILURES:
            faults[f"{file.name}:{n + 1}"] = new
        if len(faults) == FAULTS:
            break
    return list(order), faults


def element_id(case: Case) -> str:
    return NOT_XML.sub("\ufffd", case.id)


def main(checkout: Path, out: Path, command: str, globs: list[str]) -> None:
    rng = random.Random(checkout.name)
    files = sorted({file for glob in globs for file in checkout.glob(glob) if "_test" not in file.name})
    order, faults = plant(checkout, command, files, rng)
    print(f"{checkout.name}: {len(faults)} faults")
    if len(faults) >= 8:
        out.mkdir(parents=True, exist_ok=True)
        write_nights(checkout.name, order, faults, out, rng)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3], sys.argv[4:])
