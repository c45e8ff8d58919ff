"""Machines that are working folders on this host, and the sandbox for untrusted code there."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from machine_pool.errors import NoSandbox, Unreachable

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")

SYSTEM_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group"),
    *("/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", "/etc/ssl/certs"),
)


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


@dataclass(frozen=True)
class Sandbox:
    """What untrusted code may see of this host, besides its own folders."""

    hidden: Sequence[str] = ()
    readable: Sequence[str] = ()
    network: bool = False

    def command(self, writable: Sequence[str], logs: str) -> list[str]:
        """The bubblewrap command that confines whatever is appended to it."""
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise NoSandbox("Untrusted code runs on a local pool only in a sandbox: install bubblewrap.")
        # Without --die-with-parent, servers outlive their job as they do outside; cleaning ends them.
        argv = [bwrap, "--unshare-all", *(["--share-net"] if self.network else []), "--cap-drop", "ALL"]
        argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        argv += ["--setenv", "HOME", "/tmp", "--unsetenv", "TMPDIR"]
        for path in (*SYSTEM_PATHS, sys.base_prefix, sys.prefix, *self.readable):
            argv += ["--ro-bind-try", path, path]
        for path in self.hidden:
            argv += ["--tmpfs", path]
        for path in writable:
            argv += ["--bind", path, path]
        return [*argv, "--ro-bind", logs, logs]
