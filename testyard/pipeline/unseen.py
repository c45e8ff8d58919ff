"""What a command needs from this host, and would not find in the local pool's sandbox."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from machine_pool.pools import LOCAL
from testyard.core.yard import Yard
from testyard.machines.pools import declared
from testyard.suites.suite import Suite
from testyard_base.sandbox import Sandbox

_PROGRAM = re.compile(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*([\w./+-]+)")


def unseen_paths(sandbox: Sandbox, command: str) -> list[str]:
    """The paths to make readable, so that the sandbox runs the same programs as the command does outside."""
    named = (name for name in _PROGRAM.findall(command) if name.startswith("/") or "/" not in name)
    paths = dict.fromkeys(
        path for name in named if (found := shutil.which(name)) for path in _parts(Path(found))
    )
    return [str(path) for path in paths if not sandbox.shows(path)]


def sandbox_advice(yard: Yard, suite: Suite) -> str | None:
    found = declared(yard).get(suite.pool)
    if not (found and any(entry.address == LOCAL for entry in found.entries)):
        return None
    pool, commands = found.pool, "\n".join(role.command or "" for role in suite.cast().values())
    if not (paths := unseen_paths(pool.sandbox, commands)):
        return None
    return (
        "untrusted code, such as a merge request's, runs in a sandbox that hides this suite's programs; "
        f"add {json.dumps(paths)} to pools.{pool.name}.sandbox.readable"
    )


def _parts(program: Path) -> Iterator[Path]:
    """Its installation and, for a virtual environment's program, the Python that this was made from."""
    if (described := program.parent.parent / "pyvenv.cfg").is_file():
        yield described.parent
        if home := re.search(r"^home\s*=\s*(.+)", described.read_text(errors="replace"), re.MULTILINE):
            yield _installation(Path(home[1].strip()) / "python3")
        program = program.with_name("python")
    else:
        yield _installation(program)
    yield _installation(program.resolve())


def _installation(program: Path) -> Path:
    """A person's own folders hold more than programs, so of those only the program itself is named."""
    prefix = program.parent.parent
    is_own = (Path.home() / ".local").is_relative_to(prefix)
    return prefix if program.parent.name == "bin" and (prefix / "lib").is_dir() and not is_own else program
