"""Writes a first configuration, suite and plan for a project."""

import json
import shlex
from pathlib import Path
from string import Template

from testyard.errors import BadInput
from testyard.repositories import GitError, git
from testyard.settings import CONFIG_NAME

TEMPLATES = Path(__file__).with_name("templates")
FILES = {CONFIG_NAME: "testyard.yaml", "suites/tests.yaml": "suite.yaml", "plans/nightly.yaml": "plan.yaml"}

# By the file that gives a project's kind away: its test command and the report that this writes.
RUNNERS = {
    "go.mod": ("go test -json ./... > report.json", "report.json"),
    "pom.xml": ("mvn --batch-mode test", "**/surefire-reports/TEST-*.xml"),
    "gradlew": ("./gradlew test", "**/test-results/**/*.xml"),
}
PYTEST = ("python3 -m pytest --junitxml=report.xml", "report.xml")


class Blanks(Template):
    delimiter = "@"  # `$` belongs to the shell commands in these files


def write_starter(folder: Path) -> list[Path]:
    """Writes all of the files, or none if one is in the way."""
    if taken := [str(folder / name) for name in FILES if (folder / name).exists()]:
        raise BadInput(f"{', '.join(taken)}: already there, and init overwrites nothing; edit or move them")
    command, reports = next((runner for name, runner in RUNNERS.items() if (folder / name).exists()), PYTEST)
    try:
        git(folder, "rev-parse", "--verify", "HEAD")
        root, inner = git(folder, "rev-parse", "--show-cdup"), git(folder, "rev-parse", "--show-prefix")
        source = f"repository: ../{root}   # each batch gets a checkout of the branch's tip: commit, then run"
        command, reports = f"cd {shlex.quote(inner)} && {command}" if inner else command, inner + reports
    except GitError:
        source = "# repository: https://git.example.com/team/project.git   # then drop the copying below"
        command = f"cp -R {shlex.quote(str(folder.absolute()))}/. . && {command}"
    blanks = {"source": source, "command": json.dumps(command), "reports": json.dumps(reports)}
    try:
        for name, template in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(Blanks((TEMPLATES / template).read_text()).safe_substitute(blanks))
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None
    return [folder / name for name in FILES]
