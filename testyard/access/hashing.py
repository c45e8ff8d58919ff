"""What the store keeps in place of a token, so that a copy of the store signs nobody in."""

import hashlib


def hashed(token: str) -> str:
    """A fast hash is enough, because tokens are long and random."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
