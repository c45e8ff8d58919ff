"""Calls to machine.sh, which is copied to a machine when it is first missed there."""

import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Protocol

from machine_pool.errors import Failed, Fenced, NoSandbox, PoolError, Unreachable

PATIENCE = 60.0
"""Seconds allowed for a call that should take none."""

NOT_INSTALLED, FENCED, NO_SANDBOX = 97, 96, 95
CALL = f'[ -O "$0" ] || exit {NOT_INSTALLED}; . "$0"'
# Whoever owns the folder or its parent could swap the script.
INSTALL = (
    'umask 022; mkdir -p "$1" || exit; [ -O "$1" ] && { [ -O "$1/.." ] || [ "$(stat -c %u "$1/..")" = 0 ]; }'
    ' || { echo "$1 belongs to another user" >&2; exit 1; };'
    ' cat >"$0.$$" && [ "$(wc -c <"$0.$$")" -eq "$2" ] && mv "$0.$$" "$0"'
)


class Shell(Protocol):
    """The one thing that a driver does: run a program on a machine."""

    def execute(
        self, argv: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], timeout: float
    ) -> tuple[int, str]:
        """Return the exit status and standard error, or raise `Unreachable` within `timeout` seconds.

        Both streams are real files.
        """


def debugger_script() -> str:
    return Path(__file__).with_name("debugger.sh").read_text("utf-8")


@cache
def _program() -> tuple[str, bytes]:
    text = f"debugger={shlex.quote(debugger_script())}\n".encode()
    text += Path(__file__).with_name("machine.sh").read_bytes()
    return f"machine-{hashlib.sha256(text).hexdigest()[:12]}.sh", text


def message(**values: str) -> bytes:
    """Variables for the script's `receive`."""
    lines = [f"{name}={shlex.quote(value)}" for name, value in values.items()]
    return "\n".join([*lines, "#end"]).encode(errors="surrogateescape")


def script(command: str | None, env: Mapping[str, str], folder: str) -> str:
    """A user's command with its environment as quoted data; empty if there is no command."""
    if not command:
        return ""
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise PoolError(f"{name!r} cannot be an environment variable: check its name and value.")
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    return f"cd {shlex.quote(folder)} || exit\n{exports}exec /bin/sh -c {shlex.quote(command)} </dev/null\n"


@dataclass(frozen=True)
class Link:
    machine: str
    shell: Shell
    root: str
    token: int

    def ask(self, verb: str, *args: object, send: bytes = b"", timeout: float = PATIENCE) -> bytes:
        with TemporaryFile() as stdin, TemporaryFile() as stdout:
            stdin.write(send)
            self.stream(verb, *args, stdin=stdin, stdout=stdout, timeout=timeout)
            return stdout.read()

    def stream(self, verb: str, *args: object, stdin: IO[bytes], stdout: IO[bytes], timeout: float) -> None:
        """Send all of one file and fill another, which is left rewound."""
        path = f"{self.root}/{_program()[0]}"
        argv = ["sh", "-c", CALL, path, self.root, str(self.token), verb, *map(str, args)]
        status, errors = self._execute(argv, stdin, stdout, timeout)
        if status == NOT_INSTALLED:
            self._install(path)
            status, errors = self._execute(argv, stdin, stdout, timeout)
        if status == FENCED:
            raise Fenced(f"{self.machine} no longer belongs to this reservation.")
        if status == NO_SANDBOX:
            raise NoSandbox(f"Untrusted code was refused, because bubblewrap does not work here: {errors}")
        if status:
            raise Failed(f"{self.machine}: {errors or f'{verb} ended with status {status}'}")

    def _install(self, path: str) -> None:
        text = _program()[1]
        with TemporaryFile() as stdin, TemporaryFile() as stdout:
            stdin.write(text)
            argv = ["sh", "-c", INSTALL, path, self.root, str(len(text))]
            status, errors = self._execute(argv, stdin, stdout, PATIENCE)
        if status:
            raise Failed(f"{self.machine}: {errors}")

    def _execute(
        self, argv: list[str], stdin: IO[bytes], stdout: IO[bytes], timeout: float
    ) -> tuple[int, str]:
        stdin.flush()
        stdin.seek(0)
        try:
            status, errors = self.shell.execute(argv, stdin, stdout, timeout)
        except Unreachable as error:
            raise Unreachable(f"{self.machine}: {error}") from error
        stdout.seek(0)
        return status, " ".join(errors[-1000:].split())
