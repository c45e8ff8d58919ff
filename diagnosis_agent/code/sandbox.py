"""Run the model's commands in bubblewrap, where they see the workspace, the system's programs and no more."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from diagnosis_agent.code.contract import Ran
from testyard_base.errors import AgentError

WORKSPACE = "/sandbox/workspace"
HOME = "/sandbox/home"
OUTPUT_BYTES = 20_000

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_SETTINGS = (
    "alternatives", "ld.so.cache", "passwd", "group", "hosts", "nsswitch.conf", "resolv.conf", "localtime",
    "os-release", "ssl/certs", "ssl/openssl.cnf", "fonts", "chromium", "chromium.d", "java-*",
)  # fmt: skip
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


class NoSandbox(AgentError):
    pass


@dataclass(frozen=True)
class Sandbox:
    network: bool = False
    toolchain: Sequence[str] = ()
    """More folders to show, read-only. The `bin` of each joins the path."""
    hidden: Sequence[str] = ()
    """Folders that must stay out of sight even if they lie in one that is shown."""
    proc: bool = True

    def usable(self) -> Sandbox:
        """This sandbox as the host allows it. Most containers forbid a new /proc; it is then left empty."""
        if not shutil.which("bwrap"):
            raise NoSandbox("Code tasks need a sandbox, and bubblewrap (bwrap) is not installed.")
        with TemporaryDirectory() as empty:
            for candidate in (self, replace(self, proc=False)):
                if (trial := candidate.run("git --version", {WORKSPACE: Path(empty)})).passed:
                    return candidate
        raise NoSandbox(
            f"Code tasks need a sandbox, and git did not run in bubblewrap here: {trial.output.strip()} "
            "(a pod needs a seccomp profile that allows user namespaces)"
        )

    def run(
        self,
        command: str,
        writable: Mapping[str, Path],
        readable: Mapping[str, Path] | None = None,
        *,
        seconds: float = 600,
    ) -> Ran:
        """Runs a shell command in the workspace. The mappings say which folder appears at which path."""
        arguments = [shutil.which("bwrap") or "bwrap", *self._isolation(), *self._system()]
        for option, folders in (("--bind", writable), ("--ro-bind", readable or {})):
            for inner, outer in folders.items():
                arguments += [option, str(outer), inner]
        arguments += ["--remount-ro", "/", "--chdir", WORKSPACE, *_SHELL, command]
        # Testyard's own environment comes last, so that it supplies pytest but shadows no toolchain.
        path = [*(f"{folder}/bin" for folder in self.toolchain), *os.get_exec_path(), f"{sys.prefix}/bin"]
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

    def _isolation(self) -> list[str]:
        return [
            *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
            *("--dev", "/dev", "--tmpfs", "/tmp"),
            *(["--share-net"] if self.network else []),
            *("--proc" if self.proc else "--tmpfs", "/proc"),
        ]

    def _system(self) -> list[str]:
        settings = [str(path) for name in _SYSTEM_SETTINGS for path in Path("/etc").glob(name)]
        shown = [
            Path(folder) for folder in (*_SYSTEM, *settings, *self.toolchain, sys.prefix, sys.base_prefix)
        ]
        shown = [folder for folder in dict.fromkeys(shown) if folder.exists() and folder != Path("/")]
        # A virtual environment's interpreter is a link, which may pass through a folder such as ~/.local/bin.
        interpreter = Path(getattr(sys, "_base_executable", sys.executable))
        if not any(interpreter.is_relative_to(folder) for folder in shown):
            shown.append(interpreter)
        arguments = [word for folder in shown for word in ("--ro-bind", str(folder), str(folder))]
        for secret in (Path(folder).resolve() for folder in self.hidden):
            for folder in shown:
                if secret.is_dir() and secret.is_relative_to(folder.resolve()):
                    arguments += ["--tmpfs", str(folder / secret.relative_to(folder.resolve()))]
        return arguments


def _both_ends(stream: IO[bytes]) -> str:
    """The start and the end of a stream of any length, with the cut stated."""
    head, tail, length = stream.read(OUTPUT_BYTES // 4), b"", 0
    while block := stream.read(1 << 16):
        tail, length = (tail + block)[-OUTPUT_BYTES * 3 // 4 :], length + len(block)
    cut = f"\n[truncated: {length - len(tail):,} bytes left out here]\n" if length > len(tail) else ""
    return (head + cut.encode() + tail).decode(errors="replace")
