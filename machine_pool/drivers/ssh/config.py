"""How `ssh` itself would reach a host, given the pool's settings."""

import getpass
import re
import shlex
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from machine_pool.errors import Unreachable
from machine_pool.pools import SshOptions


@dataclass(frozen=True)
class Target:
    """A name to connect to. What is left out comes from ssh's configuration."""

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


class HostConfig:
    """The answer of `ssh -G`, which has followed every `Include` and `Match`."""

    def __init__(self, target: Target, settings: SshOptions) -> None:
        self._alias = target.host
        self._values: dict[str, list[str]] = defaultdict(list)
        try:
            done = subprocess.run(
                ["ssh", "-G", *_options(target, settings), "--", target.host],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=settings.connect_timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unreachable(f"cannot run OpenSSH's `ssh`, which reads the configuration: {error}") from None
        if done.returncode:
            raise Unreachable(f"ssh cannot read its configuration: {' '.join(done.stderr.split())}")
        for line in done.stdout.splitlines():
            key, _, value = line.partition(" ")
            self._values[key].append(value)

    def __getitem__(self, key: str) -> str:
        """Empty if it is not set."""
        return next((value for value in self._values[key] if value != "none"), "")

    def paths(self, key: str) -> list[Path]:
        values = self[key].split() if key.endswith("knownhostsfile") else self._values[key]
        return [Path(self.expanded(value)).expanduser() for value in values]

    def expanded(self, text: str) -> str:
        """`ssh -G` leaves the tokens in commands and in some file names."""
        tokens = {"h": self["hostname"], "p": self["port"], "r": self["user"], "n": self._alias, "%": "%"}
        tokens |= {"d": str(Path.home()), "u": getpass.getuser(), "k": self["hostkeyalias"] or self._alias}
        return re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), text)


def command(target: Target, settings: SshOptions, jumps: str | None, *options: str) -> list[str]:
    """What a person types to get there as Testyard does."""
    files = {"IdentityFile": settings.key_file, "UserKnownHostsFile": settings.known_hosts}
    given = [word for key, path in files.items() if path for word in ("-o", f'{key}="{path}"')]
    if settings.verify_host_keys is False:
        given += ["-o", "StrictHostKeyChecking=no"]
    if jumps and given:  # -J would pass none of those to the jump host
        earlier, _, last = jumps.rpartition(",")
        proxy = shlex.join(command(Target.parse(last), settings, earlier, "-W", "HOST:PORT"))
        given += ["-o", "ProxyCommand=" + "'[%h]:%p'".join(proxy.replace("%", "%%").rsplit("HOST:PORT", 1))]
    elif jumps:
        given += ["-J", jumps]
    return ["ssh", *options, *_options(target, settings), *given, target.host]


def _options(target: Target, settings: SshOptions) -> list[str]:
    options = {"-F": settings.config and settings.config.expanduser(), "-p": target.port, "-l": target.user}
    return [word for flag, value in options.items() if value for word in (flag, str(value))]
