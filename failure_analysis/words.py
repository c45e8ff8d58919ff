"""The words of names and messages, cut so that `parseHeaders` meets `test_header_parser`."""

import re
from functools import lru_cache

NAME = re.compile(r"[^\W\d]\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_FILLER = frozenset({"test", "self", "def", "assert", "py", "should"})


def words(text: str) -> set[str]:
    return set().union(*map(parts, set(NAME.findall(text))))


@lru_cache(maxsize=65536)
def parts(name: str) -> frozenset[str]:
    return frozenset(part.lower().removesuffix("s")[:7] for part in (name, *_PART.findall(name))) - _FILLER


def terms(text: str) -> set[str]:
    """Its words, and its names in full."""
    names = set(NAME.findall(text))
    return set().union(*map(parts, names), (name.lower() for name in names if len(name) > 7))
