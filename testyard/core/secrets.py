"""Secrets are named by reference, `env:NAME` or `file:PATH`, so that their values are never stored."""

import hashlib
import os
import secrets
from pathlib import Path
from tempfile import NamedTemporaryFile

from testyard.core.settings import Settings
from testyard_base.errors import BadInput


def reveal(settings: Settings, reference: str) -> str:
    kind, _, name = reference.partition(":")
    if kind == "env":
        if name not in os.environ:
            raise BadInput(f"secret {reference} is not set; export {name} where Testyard runs")
        return os.environ[name]
    try:
        return settings.path(name).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise BadInput(f"secret {reference} cannot be read: {error.strerror}") from None


def generated(home: Path, name: str) -> str:
    """A random credential, made on first use and kept in the home where only its owner can read it."""
    path = home / "credentials" / name
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            try:
                path.hardlink_to(draft.name)
            except FileExistsError:
                return path.read_text()  # another process won the race
    return path.read_text()


def hashed(token: str) -> str:
    """A fast hash is enough, because tokens are long and random."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
