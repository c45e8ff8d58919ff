"""Whether a host is who it claims to be, by OpenSSH's known_hosts files.

paramiko's own loader takes time quadratic in the file's length for every connection, stops at the
first line that it cannot read, and knows nothing of certificates.
"""

import base64
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from paramiko import HostKeys, PKey, SSHException

from machine_pool.drivers.ssh.config import HostConfig
from machine_pool.pools import SshOptions

_CERTIFICATE = "-cert-v01@openssh.com"


class HostTrust:
    """Keys are compared as known_hosts writes them, in base64."""

    def __init__(self, config: HostConfig, settings: SshOptions) -> None:
        self._host = (config["hostkeyalias"] or config["hostname"]).lower()
        plain = config["port"] == "22" or config["hostkeyalias"]
        self._name = self._host if plain else f"[{self._host}]:{config['port']}"
        self._files = [settings.known_hosts.expanduser()] if settings.known_hosts else _files_of(config)
        self._checking = _checking(config, settings)
        texts = (file.read_text(errors="replace") for file in self._files if file.is_file())
        lines = [words for text in texts for words in map(str.split, text.splitlines()) if len(words) > 2]
        self._revoked = {words[3] for words in lines if words[0] == "@revoked" and len(words) > 3}
        self._keys = self._listed([words for words in lines if words[0][0] not in "#@"])
        self._authorities = self._listed([words[1:] for words in lines if words[0] == "@cert-authority"])

    def preferring(self, algorithms: Sequence[str]) -> list[str]:
        """A host has keys of several kinds, and must be asked for one that can be checked."""
        known = {kind.replace("ssh-rsa", "rsa-sha2") for kind in self._keys.values()}
        ordered = sorted(algorithms, key=lambda name: not name.startswith(tuple(known)))
        return [name + _CERTIFICATE for name in ordered if self._authorities] + ordered

    def verify(self, key: PKey) -> None:
        text = key.get_base64()
        if text in self._revoked:
            raise SSHException(f"the host key of {self._name} ({key.fingerprint}) is revoked")
        if self._checking == "false" or text in self._keys or self._is_certified(key):
            return
        if self._keys:
            raise SSHException(
                f"the host key of {self._name} ({key.fingerprint}) does not match the known one"
            )
        if self._checking != "accept-new":
            raise SSHException(
                f"the host key of {self._name} ({key.fingerprint}) is not known: "
                "check it, then add it to known_hosts, for example by logging in once with ssh"
            )
        self._files[0].parent.mkdir(mode=0o700, exist_ok=True)
        with self._files[0].open("a") as file:
            file.write(f"\n{self._name} {key.get_name()} {text}\n")

    def _listed(self, lines: list[list[str]]) -> dict[str, str]:
        """This host's keys and their kinds. As ssh does, it tries the name without a port last."""
        for name in (self._name, self._host):
            if found := {words[2]: words[1] for words in lines if len(words) > 2 and _names(words[0], name)}:
                return found
        return {}

    def _is_certified(self, key: PKey) -> bool:
        if not (blob := key.public_blob):
            return False
        line = blob.key_type.encode() + b" " + base64.b64encode(blob.key_blob)
        certificate = serialization.load_ssh_public_identity(line)
        assert isinstance(certificate, serialization.SSHCertificate)
        try:
            certificate.verify_cert_signature()
        except InvalidSignature:
            return False
        form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        signer = certificate.signature_key().public_bytes(*form).split()[1].decode()
        hosts = [name.decode() for name in certificate.valid_principals]
        return (
            signer in self._authorities.keys() - self._revoked
            and certificate.type is serialization.SSHCertificateType.HOST
            and not certificate.critical_options
            and certificate.valid_after <= time.time() < certificate.valid_before
            and (not hosts or any(_like(self._host, name) for name in hosts))
        )


def _files_of(config: HostConfig) -> list[Path]:
    return config.paths("userknownhostsfile") + config.paths("globalknownhostsfile")


def _checking(config: HostConfig, settings: SshOptions) -> str:
    """A pool that names its own known hosts means them to be checked, whatever ssh's configuration says."""
    if settings.verify_host_keys is None and not settings.known_hosts:
        return config["stricthostkeychecking"]
    return "false" if settings.verify_host_keys is False else "true"


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            return HostKeys.hash_host(name, patterns) == patterns
        except ValueError, AssertionError:  # ssh skips bad lines too
            return False
    matched = [each for each in patterns.lower().split(",") if _like(name, each.removeprefix("!"))]
    return bool(matched) and not any(each.startswith("!") for each in matched)


def _like(name: str, pattern: str) -> bool:
    wild = "*" in pattern or "?" in pattern
    return fnmatchcase(name, pattern.replace("[", "[[]")) if wild else name == pattern
