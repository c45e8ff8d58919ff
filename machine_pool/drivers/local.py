"""Machines that are working folders on this host."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from machine_pool.errors import Unreachable

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")


def inherited_environment() -> dict[str, str]:
    """The harmless part of this process's environment. Our own programs (pytest) come last on PATH."""
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
    environment["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    return environment


class LocalShell:
    def execute(
        self, argv: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], timeout: float
    ) -> tuple[int, str]:
        with subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=inherited_environment(),
            cwd="/",
            start_new_session=True,
        ) as process:
            try:
                _, errors = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise Unreachable(f"no answer in {timeout:.0f} s") from None
        return process.returncode, errors.decode(errors="replace")
