"""One host's keys from OpenSSH's known_hosts files.

paramiko's own loader takes time quadratic in the file's length for every connection, and stops at the
first line that it cannot read, such as one marked `@cert-authority`.
"""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from paramiko import HostKeys, PKey, SSHException
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey


def known_keys(name: str, files: Iterable[str]) -> list[PKey]:
    """`name` is `host`, or `[host]:port` for a port other than 22. Revoked keys are left out."""
    lines = [line.split() for file in files for line in Path(file).read_text(errors="replace").splitlines()]
    revoked = {words[3] for words in lines if len(words) > 3 and words[0] == "@revoked"}
    keys = []
    for words in lines:
        if len(words) < 3 or words[0][0] in "#@" or words[2] in revoked:
            continue
        with suppress(InvalidHostKey, SSHException, ValueError, AssertionError):  # ssh skips bad lines too
            if _names(words[0], name.lower()) and (entry := HostKeyEntry.from_line(" ".join(words))):
                keys.append(entry.key)
    return keys


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        return HostKeys.hash_host(name, patterns) == patterns
    matched = [each for each in patterns.lower().split(",") if _like(name, each.removeprefix("!"))]
    return bool(matched) and not any(each.startswith("!") for each in matched)


def _like(name: str, pattern: str) -> bool:
    wild = "*" in pattern or "?" in pattern
    return fnmatchcase(name, pattern.replace("[", "[[]")) if wild else name == pattern
