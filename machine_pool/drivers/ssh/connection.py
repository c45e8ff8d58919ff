"""One connection to a machine, through its jump hosts."""

import random
import shlex
import socket
import time
from typing import Any

import paramiko

from machine_pool.drivers.ssh.config import HostConfig, Target
from machine_pool.drivers.ssh.host_keys import HostTrust
from machine_pool.drivers.ssh.identities import log_in
from machine_pool.errors import Unreachable
from machine_pool.pools import SshOptions

MAX_JUMPS = 5


class Connection:
    def __init__(self, target: Target, settings: SshOptions) -> None:
        self._settings = settings
        self._transports: list[paramiko.Transport] = []  # jump hosts first, the machine last
        try:
            self._connect(target, settings.jump_host)
        except BaseException:
            self.close()
            raise

    def open_channel(self) -> paramiko.Channel:
        return self._transports[-1].open_session(timeout=self._settings.connect_timeout)

    def close(self) -> None:
        while self._transports:
            self._transports.pop().close()

    def _connect(self, target: Target, jumps: str | None, depth: int = 0) -> None:
        if depth > MAX_JUMPS:
            raise Unreachable(f"more than {MAX_JUMPS} jump hosts; does ProxyJump name itself?")
        config = HostConfig(target, self._settings)
        if jumps := jumps or config["proxyjump"]:
            earlier, _, last = jumps.rpartition(",")
            self._connect(Target.parse(last), earlier, depth + 1)
        trust = HostTrust(config, self._settings)
        transport = self._greet(config, trust)
        self._transports.append(transport)
        trust.verify(transport.get_remote_server_key())
        log_in(transport, config, self._settings)
        transport.set_keepalive(30)

    def _greet(self, config: HostConfig, trust: HostTrust) -> paramiko.Transport:
        """A server with too many logins under way (MaxStartups) hangs up at once, so it is called again."""
        patience = self._settings.connect_timeout
        deadline = time.monotonic() + patience
        while True:
            transport = paramiko.Transport(self._route(config))
            transport.banner_timeout = transport.auth_timeout = patience
            options = transport.get_security_options()
            options.key_types = trust.preferring(options.key_types)
            try:
                transport.start_client(timeout=patience)
                return transport
            except paramiko.SSHException, EOFError, OSError:
                transport.close()
                if transport.remote_version or time.monotonic() > deadline:
                    raise
            time.sleep(random.uniform(0.1, 1))

    def _route(self, config: HostConfig) -> Any:
        place, patience = (config["hostname"], int(config["port"])), self._settings.connect_timeout
        if self._transports:
            return self._transports[-1].open_channel(
                "direct-tcpip", place, ("127.0.0.1", 0), timeout=patience
            )
        if config["proxycommand"]:
            return paramiko.ProxyCommand(
                shlex.join(["sh", "-c", f"exec {config.expanded(config['proxycommand'])}"])
            )
        route = socket.create_connection(place, patience)
        route.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return route
