"""Writes a first configuration, suite and plan for a project."""

import json
import re
import shlex
from pathlib import Path
from string import Template

from testyard.core.settings import CONFIG_NAME
from testyard.pipeline.unseen import unseen_paths
from testyard.stack.guessing import Keys, guess_runner
from testyard.suites.runners import RUNNERS
from testyard_base.errors import BadInput
from testyard_base.git import GitError, commit_of, git
from testyard_base.sandbox import Sandbox

TEMPLATES = Path(__file__).with_name("templates")
FILES = {CONFIG_NAME: "testyard.yaml", "suites/tests.yaml": "suite.yaml", "plans/nightly.yaml": "plan.yaml"}

# Until it is replaced, the suite fails and says why.
NO_COMMAND = "echo 'Write the command that runs the tests in suites/tests.yaml.'; exit 1"


class Blanks(Template):
    delimiter = "@"  # `$` belongs to the shell commands in these files


def write_starter(folder: Path) -> list[Path]:
    """Writes all of the files, or none if one is in the way."""
    if taken := [str(folder / name) for name in FILES if (folder / name).exists()]:
        raise BadInput(f"{', '.join(taken)}: already there, and init overwrites nothing; edit or move them")
    guess = guess_runner(folder) or {"command": NO_COMMAND}
    command, inner = guess["command"], ""
    try:
        commit_of(folder, "HEAD")
        root, inner = git(folder, "rev-parse", "--show-cdup"), git(folder, "rev-parse", "--show-prefix")
        source = f"repository: ../{root}   # each batch gets a checkout of the branch's tip: commit, then run"
        command = f"cd {shlex.quote(inner)} && {command}" if inner else command
    except GitError:
        source = "# repository: https://git.example.com/team/project.git   # then drop the copying below"
        command = f"cp -R {shlex.quote(str(folder.absolute()))}/. . && {command}"
    # One store serves all of a person's projects, and knows a suite's history by its name.
    name = "-".join([*re.findall(r"[a-z0-9]+", folder.resolve().name.lower()[:40]), "tests"])
    blanks = {
        "name": name,
        "source": source,
        "command": json.dumps(command),
        "results": _results(guess, inner),
        "sandbox": _sandbox(guess),
    }
    try:
        for file, template in FILES.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(Blanks((TEMPLATES / template).read_text()).safe_substitute(blanks))
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None
    return [folder / name for name in FILES]


def _sandbox(guess: Keys) -> str:
    """Only a Python is lent unasked. Other toolchains keep credentials beside their programs."""
    if guess.get("runner") != "pytest" or not (paths := unseen_paths(Sandbox(), guess["command"])):
        return ""
    why = "merge requests are tested in one, and need your Python"
    return f"    sandbox:       # {why}\n      readable: {json.dumps(paths)}\n"


def _results(guess: Keys, inner: str) -> str:
    """The lines that say where the suite's results come from."""
    if "runner" in guess:
        return f"runner: {guess['runner']}"
    if "reports" in guess:
        return f"reports: [{json.dumps(inner + guess['reports'])}]   # without a fresh one, nothing passes"
    return (
        "# The command's exit status is the only result, unless you add one of these:\n"
        f"# runner: ctest           # or {', '.join(name for name in RUNNERS if name != 'ctest')}\n"
        "# reports: [report.xml]   # JUnit XML, TAP or `go test -json`\n"
        "# printed: {pass: '^PASS: (.+)', fail: '^FAIL: (.+)'}   # the lines that your harness prints"
    )
