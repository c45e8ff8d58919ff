"""Machines reached over SSH, with one reused connection each."""

import getpass
import logging
import os
import shlex
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from select import POLLIN, poll
from typing import IO, Any

import paramiko

from machine_pool.drivers.known_hosts import known_keys
from machine_pool.errors import Unreachable
from machine_pool.pools import SshOptions

CHANNELS = 8  # sshd refuses the eleventh session on a connection by default (MaxSessions)
CHUNK = 1 << 18
MAX_JUMPS = 5
FAILURES = (paramiko.SSHException, OSError, EOFError, ValueError)  # the last from a bad key or config


@dataclass(frozen=True)
class Target:
    """A name to connect to. What is left out comes from the pool's settings, then from ssh's config."""

    host: str
    port: int | None = None
    user: str | None = None

    @classmethod
    def parse(cls, text: str) -> Target:
        """Read `[user@]host[:port]`, as ProxyJump writes it."""
        user, _, place = text.strip().removeprefix("ssh://").rpartition("@")
        host, colon, port = place.rpartition(":")
        if not (colon and port.isdigit()):
            host, port = place, ""
        return cls(host.strip("[]"), int(port) if port else None, user or None)


class SshShell:
    def __init__(self, target: Target, settings: SshOptions) -> None:
        self._target = Target(target.host, target.port or settings.port, target.user or settings.user)
        self._settings = settings
        logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # It logs tracebacks of what it raises.
        self._clients: list[paramiko.SSHClient] = []  # jump hosts first, the machine last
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
            return str(_config_for(self._target.host, self._settings.config)["hostname"])
        except FAILURES:  # Connecting will report what is wrong with the file.
            return self._target.host

    def command(self) -> list[str]:
        """How a person gets a terminal there."""
        target, jump = self._target, self._settings.jump_host
        options = {"-J": jump, "-p": target.port, "-l": target.user}
        given = [word for flag, value in options.items() if value for word in (flag, str(value))]
        return ["ssh", "-t", *given, target.host]

    def execute(
        self, argv: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], timeout: float
    ) -> tuple[int, str]:
        deadline = time.monotonic() + timeout
        if not self._channels.acquire(timeout=timeout):
            raise Unreachable(f"no answer in {timeout:.0f} s")
        try:
            with self._open_channel() as channel:
                return _converse(channel, shlex.join(argv), stdin, stdout, deadline)
        except FAILURES as error:
            raise Unreachable(str(error) or "the connection was lost") from error
        finally:
            self._channels.release()

    def _open_channel(self) -> paramiko.Channel:
        """A kept connection may have died unnoticed. Nothing has run yet, so a new one is safe to try."""
        patience = self._settings.connect_timeout
        if not self._connecting.acquire(timeout=2 * patience):
            raise Unreachable("still connecting")
        try:
            if self._clients:
                with suppress(*FAILURES):
                    return _transport(self._clients[-1]).open_session(timeout=patience)
            while self._clients:
                self._clients.pop().close()
            try:
                self._connect(self._target, self._settings.jump_host)
            except BaseException:
                while self._clients:
                    self._clients.pop().close()
                raise
            return _transport(self._clients[-1]).open_session(timeout=patience)
        finally:
            self._connecting.release()

    def _connect(self, target: Target, jumps: str | None, depth: int = 0) -> None:
        if depth > MAX_JUMPS:
            raise Unreachable(f"more than {MAX_JUMPS} jump hosts; does ProxyJump name itself?")
        config = _config_for(target.host, self._settings.config)
        place = (config["hostname"], target.port or int(config.get("port", 22)))
        jumps = jumps or config.get("proxyjump")
        patience = self._settings.connect_timeout
        route: Any
        if jumps and jumps != "none":
            earlier, _, last = jumps.rpartition(",")
            self._connect(Target.parse(last), earlier, depth + 1)
            jump = _transport(self._clients[-1])
            route = jump.open_channel("direct-tcpip", place, ("127.0.0.1", 0), timeout=patience)
        elif config.get("proxycommand"):
            route = paramiko.ProxyCommand(config["proxycommand"])
        else:
            route = socket.create_connection(place, patience)
            route.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._log_in(place, target.user or config.get("user") or getpass.getuser(), route, config)

    def _log_in(self, place: tuple[str, int], user: str, route: Any, config: dict[str, Any]) -> None:
        settings = self._settings
        client = paramiko.SSHClient()
        self._clients.append(client)
        client.set_missing_host_key_policy(
            _RefuseStrangers() if settings.verify_host_keys else paramiko.AutoAddPolicy()
        )
        name = place[0] if place[1] == 22 else f"[{place[0]}]:{place[1]}"
        files = [settings.known_hosts] if settings.known_hosts else _known_hosts_files(config)
        for key in known_keys(name, _existing(files)) if settings.verify_host_keys else ():
            client.get_host_keys().add(name, key.get_name(), key)
        keys = _existing([settings.key_file] if settings.key_file else config.get("identityfile", []))
        client.connect(
            *place,
            username=user,
            sock=route,
            key_filename=keys or None,
            look_for_keys=not keys,
            timeout=settings.connect_timeout,
            banner_timeout=settings.connect_timeout,
            auth_timeout=settings.connect_timeout,
        )
        _transport(client).set_keepalive(30)


class _RefuseStrangers(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise paramiko.SSHException(
            f"the host key of {hostname} ({key.fingerprint}) is not known: "
            "check it, then add it to known_hosts, for example by logging in once with ssh"
        )


def _transport(client: paramiko.SSHClient) -> paramiko.Transport:
    transport = client.get_transport()
    if transport is None:
        raise EOFError
    return transport


def _config_for(host: str, path: Path) -> dict[str, Any]:
    path = path.expanduser()
    config = paramiko.SSHConfig.from_path(str(path)) if path.is_file() else paramiko.SSHConfig()
    return dict(config.lookup(host))


def _known_hosts_files(config: dict[str, Any]) -> list[str]:
    return ["/etc/ssh/ssh_known_hosts", *config.get("userknownhostsfile", "~/.ssh/known_hosts").split()]


def _existing(paths: Sequence[str | Path]) -> list[str]:
    expanded = (Path(path).expanduser() for path in paths)
    return [str(path) for path in expanded if path.is_file()]


def _converse(
    channel: paramiko.Channel, command: str, stdin: IO[bytes], stdout: IO[bytes], deadline: float
) -> tuple[int, str]:
    """Feed and drain a command together: unread output would block it, and its exit status."""
    # paramiko waits without limit to start a command or write to a full socket, unless it is closed.
    alarm = threading.Timer(deadline - time.monotonic(), channel.get_transport().close)
    alarm.daemon = True
    alarm.start()
    try:
        channel.exec_command(command)
        errors = _exchange(channel, stdin, stdout)
        status = channel.recv_exit_status()
    finally:
        alarm.cancel()
    if status == -1:
        raise Unreachable("no answer in time" if time.monotonic() >= deadline else "the connection was lost")
    return status, errors.decode(errors="replace")


def _exchange(channel: paramiko.Channel, stdin: IO[bytes], stdout: IO[bytes]) -> bytes:
    readable = poll()
    readable.register(channel, POLLIN)
    errors, pending, sending = b"", b"", True
    while True:
        ended = channel.eof_received or channel.closed
        while channel.recv_ready():
            stdout.write(channel.recv(CHUNK))
        while channel.recv_stderr_ready():
            errors = (errors + channel.recv_stderr(CHUNK))[-CHUNK:]
        if ended:
            return errors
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
