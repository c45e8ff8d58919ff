"""Logs in with the keys that `ssh` would offer: from files, with their certificates, and from an agent."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from paramiko import AuthenticationException, PKey, SSHException, Transport
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from machine_pool.drivers.ssh.config import HostConfig
from machine_pool.pools import SshOptions

_UNUSABLE = (OSError, ValueError, TypeError, SSHException, UnknownKeyType, UnsupportedAlgorithm)


def log_in(transport: Transport, config: HostConfig, settings: SshOptions) -> None:
    files = [settings.key_file.expanduser()] if settings.key_file else config.paths("identityfile")
    with _agent_keys(config) as held:
        # A server allows only a few tries, so an agent's keys come first that stand for the named files.
        public = " ".join(file.read_text() for file in map(_public_half, files) if file.is_file())
        named = [key for key in held if key.get_base64() in public]
        others = [key for key in held if key not in named and config["identitiesonly"] != "yes"]
        for key in (*_file_keys(files, config.paths("certificatefile")), *named, *others):
            with suppress(AuthenticationException):
                transport.auth_publickey(config["user"], key)
            if transport.is_authenticated():
                return
    raise SSHException(
        f"{config['user']} was not let in with any key. A key with a passphrase must be in the SSH agent"
    )


def _public_half(file: Path) -> Path:
    return file if file.suffix == ".pub" else Path(f"{file}.pub")


def _file_keys(files: list[Path], certificates: list[Path]) -> Iterator[PKey]:
    for file in files:
        with suppress(*_UNUSABLE):
            yield (key := PKey.from_path(file))  # with the certificate beside it, if there is one
            if key.public_blob:
                key.public_blob = None
                yield key
            for certificate in certificates:
                key.load_certificate(str(certificate))
                yield key


@contextmanager
def _agent_keys(config: HostConfig) -> Iterator[list[PKey]]:
    """paramiko's own Agent knows only of $SSH_AUTH_SOCK, and not of IdentityAgent."""
    path = config["identityagent"].replace("SSH_AUTH_SOCK", "$SSH_AUTH_SOCK", 1).replace("$$", "$")
    agent = AgentSSH()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        with suppress(OSError, SSHException):
            connection.connect(str(Path(os.path.expandvars(path or "$SSH_AUTH_SOCK")).expanduser()))
            agent._connect(connection)  # type: ignore[attr-defined]
        yield list(agent.get_keys())
