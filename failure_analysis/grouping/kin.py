"""Find, without comparing pairs, the failures that are plainly alike."""

import re
from collections import defaultdict
from collections.abc import Sequence

from failure_analysis.grouping.signatures import Signature, error_codes, steady, unquoted
from failure_analysis.grouping.templates import templates

_WORDED = re.compile(r"(?!assert|expect|DID NOT)[a-z]+ [a-z…]+ [a-z…]+", re.IGNORECASE)


def kin_keys(failures: Sequence[Signature]) -> list[tuple[str, ...]]:
    """Kin arise in one place and say the same, but for words that vary. Similar keys sort together."""
    origins = [_origin(each) for each in failures]
    messages = [steady(each.error.message) for each in failures]
    said = defaultdict(list)
    for origin, message in zip(origins, messages, strict=True):
        said[origin].append(message)
    shapes = {origin: templates(some) for origin, some in said.items()}
    return [
        _key(each, origin, shapes[origin][message])
        for each, origin, message in zip(failures, origins, messages, strict=True)
    ]


def _origin(failure: Signature) -> tuple[str, ...]:
    error, site = failure.error, failure.site
    place = f"{site.path}:{site.line}" if site else ""
    return (
        error.kind,
        "" if failure.is_check else place,
        *(() if failure.is_check else error_codes(error.message)),
    )


def _key(failure: Signature, origin: tuple[str, ...], shape: str) -> tuple[str, ...]:
    error, site = failure.error, failure.site
    if not site and (not error.message or failure.is_vague):
        return *origin, failure.case.id
    if not failure.is_check:
        return *origin, unquoted(shape) if site else shape
    # Checks are kin across tests if they fail on the same call, in the same words, or in one class.
    if site and "(" in (line := error.frames[-1].source):
        return *origin, unquoted(shape), unquoted(steady(line))
    if _WORDED.match(shape):
        return *origin, unquoted(shape)
    return *origin, unquoted(shape), failure.case.classname
