"""Run the model's commands in the sandbox, with a time limit and bounded output."""

import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self

from diagnosis_agent.code.contract import Ran
from testyard_base.errors import AgentError
from testyard_base.sandbox import Mounts, Sandbox

WORKSPACE = "/sandbox/workspace"
HOME = "/sandbox/home"
OUTPUT_BYTES = 20_000

_ENVIRONMENT = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "GIT_AUTHOR_NAME": "Testyard",
    "GIT_COMMITTER_NAME": "Testyard",
    "EMAIL": "testyard@localhost",
}
# The outer shell is process 1, so when it has ended the kernel has ended all that the command left behind.
_SHELL = ("--as-pid-1", "--", "bash", "-c", 'bash -c "$0"; exit $?')


class CodeSandbox(Sandbox):
    """The `bin` of each readable folder joins the path."""

    def usable(self) -> Self:
        """This sandbox as the host allows it."""
        if not shutil.which("bwrap"):
            raise AgentError("Code tasks need a sandbox, and bubblewrap (bwrap) is not installed.")
        with TemporaryDirectory() as empty:
            for candidate in (self, replace(self, proc=False)):
                if (trial := candidate.run("git --version", {WORKSPACE: Path(empty)})).passed:
                    return candidate
        raise AgentError(
            f"Code tasks need a sandbox, and git did not run in bubblewrap here: {trial.output.strip()} "
            "(a pod needs a seccomp profile that allows user namespaces)"
        )

    def run(
        self, command: str, writable: Mounts, readable: Mounts | None = None, seconds: float = 600
    ) -> Ran:
        """Runs a shell command in the workspace."""
        arguments = [*self.command(writable, readable or {}), "--die-with-parent", "--new-session"]
        arguments += ["--remount-ro", "/", "--chdir", WORKSPACE, *_SHELL, command]
        # Testyard's own environment comes last, so that it supplies pytest but shadows no toolchain.
        path = [*(f"{folder}/bin" for folder in self.readable), *os.get_exec_path(), f"{sys.prefix}/bin"]
        with subprocess.Popen(
            arguments,
            env={**_ENVIRONMENT, "PATH": os.pathsep.join(path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            timer = threading.Timer(seconds, process.kill)
            timer.daemon = True
            timer.start()
            output = _both_ends(process.stdout) if process.stdout else ""
            status = process.wait()
            timer.cancel()
        return Ran(status=status if status >= 0 else None, output=output)


def _both_ends(stream: IO[bytes]) -> str:
    """The start and the end of a stream of any length, with the cut stated."""
    head, tail, length = stream.read(OUTPUT_BYTES // 4), b"", 0
    while block := stream.read(1 << 16):
        tail, length = (tail + block)[-OUTPUT_BYTES * 3 // 4 :], length + len(block)
    cut = f"\n[truncated: {length - len(tail):,} bytes left out here]\n" if length > len(tail) else ""
    return (head + cut.encode() + tail).decode(errors="replace")
