"""Runs programs on a machine, over a connection that is kept."""

import io
import logging
import os
import shlex
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from select import POLLIN, poll
from typing import IO

import paramiko

from machine_pool.drivers.ssh.config import HostConfig, Target, command
from machine_pool.drivers.ssh.connection import Connection
from machine_pool.errors import Unreachable
from machine_pool.pools import SshOptions

CHANNELS = 8  # sshd refuses the eleventh session on a connection by default (MaxSessions)
CHUNK = 1 << 18
FAILURES = (paramiko.SSHException, OSError, EOFError, ValueError)  # the last from a bad key
MARKED = 'printf %s "$0"; printf %s "$0" >&2; "$@"; s=$?; printf %s "$0"; printf %s "$0" >&2; exit $s'


class SshShell:
    def __init__(self, target: Target, settings: SshOptions) -> None:
        self._target = Target(target.host, target.port or settings.port, target.user or settings.user)
        self._settings = settings
        logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # It logs tracebacks of what it raises.
        self._connections: list[Connection] = []  # one, unless the server allows few sessions on each
        self._connecting = threading.Lock()
        self._channels = threading.BoundedSemaphore(CHANNELS)

    @staticmethod
    def shared(address: str, settings: SshOptions) -> SshShell:
        """This process's connection to a machine. A forked child must not speak on its parent's."""
        return _shell_of(os.getpid(), address, settings)

    @cached_property
    def hostname(self) -> str:
        """What other machines call it, since an alias from ssh's config means nothing there."""
        try:
            return HostConfig(self._target, self._settings)["hostname"]
        except Unreachable:  # Connecting will report what is wrong with the file.
            return self._target.host

    def command(self, terminal: bool = True) -> list[str]:
        """How a person gets there."""
        return command(self._target, self._settings, self._settings.jump_host, "-t" if terminal else "-T")

    def execute(
        self, argv: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], timeout: float
    ) -> tuple[int, str]:
        deadline = time.monotonic() + timeout
        if not self._channels.acquire(timeout=timeout):
            raise Unreachable(f"no answer in {timeout:.0f} s")
        try:
            with self._open_channel() as channel:
                return _converse(channel, argv, stdin, stdout, deadline)
        except FAILURES as error:
            raise Unreachable(str(error) or "the connection was lost") from error
        finally:
            self._channels.release()

    def _open_channel(self) -> paramiko.Channel:
        """A kept connection may have died unnoticed. Nothing has run yet, so a new one is safe to try."""
        if not self._connecting.acquire(timeout=2 * self._settings.connect_timeout):
            raise Unreachable("still connecting")
        try:
            for connection in self._connections.copy():
                try:
                    return connection.open_channel()
                except paramiko.ChannelException:  # it is full, and its calls go on
                    continue
                except FAILURES:
                    self._connections.remove(connection)
                    connection.close()
            connection = Connection(self._target, self._settings)
            try:
                channel = connection.open_channel()
            except BaseException:
                connection.close()
                raise
            self._connections.append(connection)
            return channel
        finally:
            self._connecting.release()


class _Between:
    """Passes on what comes between two marks. A login shell's profile may print before and after."""

    def __init__(self, mark: str, target: IO[bytes]) -> None:
        self._mark, self._target = mark.encode(), target
        self._marks_seen, self._held = 0, b""
        self._other = b""

    @property
    def ended(self) -> bool:
        return self._marks_seen > 1

    @property
    def other(self) -> bytes:
        return self._other + self._held

    def write(self, data: bytes) -> None:
        *whole, rest = (self._held + data).split(self._mark)
        for piece in whole:
            self._keep(piece)
            self._marks_seen += 1
        self._keep(rest[: -len(self._mark)])
        self._held = rest[-len(self._mark) :]  # a mark may begin in it

    def _keep(self, piece: bytes) -> None:
        if self._marks_seen == 1:
            self._target.write(piece)
        else:
            self._other = (self._other + piece)[-1000:]


def _converse(
    channel: paramiko.Channel, argv: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], deadline: float
) -> tuple[int, str]:
    """Feed and drain a command together: unread output would block it, and its exit status."""
    # paramiko waits without limit to start a command or write to a full socket, unless it is closed.
    alarm = threading.Timer(deadline - time.monotonic(), channel.get_transport().close)
    alarm.daemon = True
    alarm.start()
    mark = uuid.uuid4().hex
    errors = io.BytesIO()
    output, complaints = _Between(mark, stdout), _Between(mark, errors)
    try:
        channel.exec_command(shlex.join(["sh", "-c", MARKED, mark, *argv]))
        _exchange(channel, stdin, output, complaints)
        status = channel.recv_exit_status()
    finally:
        alarm.cancel()
    if status == -1:
        raise Unreachable("no answer in time" if time.monotonic() >= deadline else "the connection was lost")
    if not output.ended:
        said = " ".join((output.other + complaints.other).decode(errors="replace").split())
        raise Unreachable(f"the login shell did not run the command to its end; it said: {said[-300:]}")
    return status, errors.getvalue()[-CHUNK:].decode(errors="replace")


def _exchange(channel: paramiko.Channel, stdin: IO[bytes], stdout: _Between, stderr: _Between) -> None:
    readable = poll()
    readable.register(channel, POLLIN)
    pending, sending = b"", True
    while True:
        ended = channel.eof_received or channel.closed
        while channel.recv_ready():
            stdout.write(channel.recv(CHUNK))
        while channel.recv_stderr_ready():
            stderr.write(channel.recv_stderr(CHUNK))
        if ended:
            return
        if not (sending and channel.send_ready()):
            readable.poll(2 if sending else 1000)
        elif pending := pending or stdin.read(CHUNK):
            with suppress(OSError):  # The command has ended without reading it all; its status says why.
                pending = pending[channel.send(pending) :]
        else:
            channel.shutdown_write()
            sending = False


@cache
def _shell_of(pid: int, address: str, settings: SshOptions) -> SshShell:
    return SshShell(Target.parse(address), settings)
