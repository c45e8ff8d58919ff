"""Writes a first configuration, suite and plan for a project."""

import json
import re
import shlex
from pathlib import Path
from string import Template

from testyard.core.settings import CONFIG_NAME
from testyard_base.errors import BadInput
from testyard_base.git import GitError, commit_of, git

TEMPLATES = Path(__file__).with_name("templates")
FILES = {CONFIG_NAME: "testyard.yaml", "suites/tests.yaml": "suite.yaml", "plans/nightly.yaml": "plan.yaml"}

PYTEST = "python3 -m pytest --junitxml=report.xml"
CTEST = "ctest --test-dir build --output-on-failure --output-junit report.xml"
# By the file that gives a project's kind away: its test command and the report that this writes.
RUNNERS = {
    "go.mod": ("go test -json ./... > report.json", "report.json"),
    "pom.xml": ("mvn --batch-mode test", "**/surefire-reports/TEST-*.xml"),
    "gradlew": ("./gradlew test", "**/test-results/**/*.xml"),
    "CMakeLists.txt": (f"cmake -B build && cmake --build build && {CTEST}", "build/report.xml"),
}
# By the runner that package.json names.
NODE_RUNNERS = {
    "vitest": ("npx vitest run --reporter=default --reporter=junit --outputFile=report.xml", "report.xml"),
    "jest": (
        "npm install --no-save jest-junit && "
        "JEST_JUNIT_CLASSNAME={filepath} npx jest --reporters=default --reporters=jest-junit",
        "junit.xml",
    ),
    "mocha": ("npx mocha --reporter xunit --reporter-option output=report.xml", "report.xml"),
    "tape": ("npx tape 'test/**/*.js' > report.tap", "report.tap"),
}
NODE = ("node --test --test-reporter=tap > report.tap", "report.tap")


class Blanks(Template):
    delimiter = "@"  # `$` belongs to the shell commands in these files


def guess_runner(folder: Path) -> tuple[str, str]:
    """The project's likely test command, and the report that it writes."""
    if not any((folder / name).exists() for name in ("pyproject.toml", "setup.py")):
        if runners := [runner for name, runner in RUNNERS.items() if (folder / name).exists()]:
            return runners[0]
        if (manifest := folder / "package.json").exists():
            named = (
                runner
                for name, runner in NODE_RUNNERS.items()
                if f'"{name}"'.encode() in manifest.read_bytes()
            )
            command, report = next(named, NODE)
            return f"npm install && {command}", report
    # Otherwise the tests would import an installed copy of the package, and pass whatever the commit holds.
    return f"PYTHONPATH=src:$PYTHONPATH {PYTEST}" if (folder / "src").is_dir() else PYTEST, "report.xml"


def write_starter(folder: Path) -> list[Path]:
    """Writes all of the files, or none if one is in the way."""
    if taken := [str(folder / name) for name in FILES if (folder / name).exists()]:
        raise BadInput(f"{', '.join(taken)}: already there, and init overwrites nothing; edit or move them")
    command, reports = guess_runner(folder)
    try:
        commit_of(folder, "HEAD")
        root, inner = git(folder, "rev-parse", "--show-cdup"), git(folder, "rev-parse", "--show-prefix")
        source = f"repository: ../{root}   # each batch gets a checkout of the branch's tip: commit, then run"
        command, reports = f"cd {shlex.quote(inner)} && {command}" if inner else command, inner + reports
    except GitError:
        source = "# repository: https://git.example.com/team/project.git   # then drop the copying below"
        command = f"cp -R {shlex.quote(str(folder.absolute()))}/. . && {command}"
    # One store serves all of a person's projects, and knows a suite's history by its name.
    name = "-".join([*re.findall(r"[a-z0-9]+", folder.resolve().name.lower()[:40]), "tests"])
    blanks = {"name": name, "source": source, "command": json.dumps(command), "reports": json.dumps(reports)}
    try:
        for file, template in FILES.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(Blanks((TEMPLATES / template).read_text()).safe_substitute(blanks))
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None
    return [folder / name for name in FILES]
