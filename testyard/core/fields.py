"""Building blocks for the models of files that people write."""

import difflib
import re
import unicodedata
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `10 min` or `1h30m`. A bare number could mean any unit, so it is refused."""
    spelled = text.strip().lower()
    parts = _PART.findall(spelled) if len(spelled) < 100 else []
    if not parts or _PART.sub("", spelled) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, such as 90s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


def format_duration(seconds: float) -> str:
    """The two largest units: `12ms`, `2.5s`, `10m`, `1h 30m`, `2d 4h`."""
    if 0 < seconds < 10:
        return f"{seconds * 1000:.0f}ms" if seconds < 0.1 else f"{seconds:.2g}s"
    step = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    minutes, second = divmod(round(max(seconds, 0) / step) * step, 60)
    hours, minute = divmod(minutes, 60)
    day, hour = divmod(hours, 24)
    units = [(day, "d"), (hour, "h"), (minute, "m"), (second, "s")]
    first = next((index for index, (count, _) in enumerate(units) if count), None)
    return "0s" if first is None else " ".join(f"{n}{unit}" for n, unit in units[first : first + 2] if n)


def as_list(value: object) -> object:
    """Lets people write one value where a list is expected."""
    return [value] if isinstance(value, str) else value


def matching(pattern: str, mend: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:60]!r} will not do; {mend}")
        return text

    return AfterValidator(check)


def without_credentials(address: str) -> str:
    """A repository's address is stored and shown. Over HTTP, even a lone user name may be a token."""
    if re.search(r"https?://[^/]*@|://[^/@:]*:(?!\d+/).*@", address, re.IGNORECASE):
        raise ValueError(
            "remove the user name, password or token from the address, which is stored and shown; "
            "sign in with an entry under `forges`, a git credential helper or an SSH key"
        )
    return address


def composed(name: str) -> str:
    """macOS stores an accent as a character of its own. Such a name looks the same, so it must be."""
    return unicodedata.normalize("NFC", name)


GitAddress = Annotated[str, AfterValidator(without_credentials)]
Duration = Annotated[
    float, BeforeValidator(lambda v: parse_duration(v) if isinstance(v, str) else v), Field(gt=0)
]
Strings = Annotated[list[str], BeforeValidator(as_list)]


def _folded(word: str) -> str:
    return re.sub(r"[-\s]+", "_", word.strip().lower())


def _choices(annotation: object) -> list[object]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


class Section(BaseModel):
    """A mapping in a user's file. Keys and choices match in any case, and a blank key keeps its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias or name: field for name, field in cls.model_fields.items()}
        matched = {}
        for written, value in data.items():
            key = _folded(str(written))
            if key not in known:
                close = difflib.get_close_matches(key, known, n=1)
                mend = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"
                raise ValueError(f"unknown key {written!r}; {mend}")
            if key in matched:
                raise ValueError(f"key {key!r} is given twice; remove one")
            is_choice = isinstance(value, str) and _folded(value) in _choices(known[key].annotation)
            matched[key] = _folded(value) if is_choice else value
        return {key: value for key, value in matched.items() if value is not None}


def _check_secret(reference: str) -> str:
    if not reference.startswith(("env:", "file:")):
        raise ValueError("a secret is named, never written out; use env:VARIABLE or file:PATH")
    return reference


SecretReference = Annotated[str, AfterValidator(_check_secret)]
