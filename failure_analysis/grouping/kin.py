"""Find, without comparing pairs, the failures that are plainly alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from failure_analysis.grouping.signatures import Signature, error_codes, steady, unquoted
from failure_analysis.grouping.templates import templates

_WORDED = re.compile(r"(?!assert|expect|DID NOT|should|must|not )[a-z…]+ [a-z…]+ [a-z…]+", re.IGNORECASE)
_FEW, _MANY = 8, 50


class Kin(NamedTuple):
    """Failures that arise in one place and say the same, but for words that vary. Like keys sort together."""

    key: tuple[str, ...]
    crowd: int
    """So many of their signatures are one cause. Unrelated checks can look the same, so those need more."""


def kin_of(failures: Sequence[Signature]) -> list[Kin]:
    places = [f"{each.site.path}:{each.site.line}" if each.site else "" for each in failures]
    counts = Counter(places)
    # A check's place tells something only if many tests share it.
    origins = [
        (each.error.kind, place if counts[place] >= _FEW or not each.is_check else "")
        for each, place in zip(failures, places, strict=True)
    ]
    messages = [steady(each.error.message) for each in failures]
    said = defaultdict(list)
    for origin, message in zip(origins, messages, strict=True):
        said[origin].append(message)
    shapes = {origin: templates(some) for origin, some in said.items()}
    return [
        _kin(each, origin, shapes[origin][message])
        for each, origin, message in zip(failures, origins, messages, strict=True)
    ]


def _kin(failure: Signature, origin: tuple[str, str], shape: str) -> Kin:
    error, site = failure.error, failure.site
    if not site and (not error.message or failure.is_vague):
        return Kin((*origin, failure.case.id), _MANY)
    if not failure.is_check:
        return Kin((*origin, *error_codes(error.message), unquoted(shape) if site else shape), _FEW)
    if _WORDED.match(shape):
        return Kin((*origin, unquoted(shape)), _FEW if origin[1] else _MANY)
    call = error.frames[-1].source if site else ""
    return Kin(
        (*origin, unquoted(shape), unquoted(steady(call)) if "(" in call else failure.case.classname), _MANY
    )
