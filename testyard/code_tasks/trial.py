"""A suite's failing tests as one shell script, which a code task can try in its sandbox."""

import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from diagnosis_agent.code.contract import Trial
from diagnosis_agent.code.sandbox import HOME
from testyard.code_tasks.stages import CodeSpec
from testyard.core.settings import Settings
from testyard.suites.files import configured_suites
from testyard.suites.runner_ids import is_stand_in
from testyard.suites.runners.runner import Additions, Ask
from testyard.suites.suite import Suite

FOLDER = f"{HOME}/trial"
MOST_TESTS = 50  # the script is one argument of a process, which has at most 128 KB


def trial_of(settings: Settings, spec: CodeSpec) -> Trial | None:
    if (suite := configured_suites(settings).items.get(spec.suite or "")) is None:
        return None
    cell, tests = spec.cell or suite.cells()[0], spec.tests or []
    role = suite.cast(cell)[suite.driver]
    steps = {"build": suite.build and suite.build.command, "setup": role.setup, "command": role.command}
    about = [f"Testyard proves your patch with suite {suite.name}, on machines of its own."]
    about += [f"{name}: {command.strip()}" for name, command in steps.items() if command]
    return Trial(about="\n".join(about), script=_script(suite, tests, cell))


def _script(suite: Suite, tests: Sequence[str], cell: dict[str, str]) -> str | None:
    """None for a suite that needs several machines. It gets none of the suite's secrets."""
    cast = suite.cast(cell)
    if sum(role.count for role in cast.values()) > 1:
        return None
    role = cast[suite.driver]
    ask = Ask(FOLDER, role.env, () if any(map(is_stand_in, tests)) else tests[:MOST_TESTS], reporting=False)
    command, added = role.command or "", Additions()
    if runner := suite.chooser:
        command, added = runner.command(command, ask), runner.additions(ask)
    files = added.files | {"tests": "".join(f"{test}\n" for test in ask.tests).encode()}
    env = {**role.env, **added.env, "TESTYARD_TESTS": f"{FOLDER}/tests"}
    steps = [f"mkdir -p {FOLDER}/reports", *(_writing(name, content) for name, content in files.items())]
    steps += [f"export {name}={shlex.quote(value)}" for name, value in env.items()]
    steps += [
        shlex.join(["sh", "-c", step]) for step in (suite.build and suite.build.command, role.setup) if step
    ]
    return " && ".join([*steps, shlex.join(["sh", "-c", command, "sh", *added.arguments])])


def _writing(name: str, content: bytes | Path) -> str:
    text = (content.read_bytes() if isinstance(content, Path) else content).decode()
    path = PurePosixPath(FOLDER, name)
    return (
        f"mkdir -p {shlex.quote(str(path.parent))} && printf %s {shlex.quote(text)} >{shlex.quote(str(path))}"
    )
