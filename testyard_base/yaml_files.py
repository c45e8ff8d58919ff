"""Reads users' YAML within limits of size and nesting, with errors that name the file and the key."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from testyard_base.errors import BadInput

MAX_BYTES = 2_000_000
MAX_DEPTH = 30
MAX_VALUES = 200_000
# YAML takes these for letters, so one that stands for indentation or after a colon changes the structure.
_FALSE_SPACE = re.compile(r"(?:-|[\w.-]+:)?([\xa0\u2000-\u200b\u202f\u205f\u2060\u3000])")


class _Loader(yaml.CSafeLoader):
    """Leaves scalars as text for the models to convert: YAML itself reads `3.10` as 3.1 and `no` as false."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq"))
    }


def _check_size(source: bytes | str) -> None:
    """Counts values as if aliases were expanded, from parser events, so that a bomb is never built."""
    total = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(source, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            anchored[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total += anchored.get(event.anchor, 1)
        else:
            total += 1
            if isinstance(event, yaml.ScalarEvent) and not event.style:
                _check_spaces(event)
        if len(open_collections) > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        if total > MAX_VALUES:
            raise ValueError(f"more than {MAX_VALUES:,} values once its aliases are expanded")


def _check_spaces(unquoted: yaml.ScalarEvent) -> None:
    if found := _FALSE_SPACE.match(unquoted.value):
        line = unquoted.start_mark.line + 1 if unquoted.start_mark else 1
        name = unicodedata.name(found[1]).lower()
        raise ValueError(
            f"line {line}: it has the {name} U+{ord(found[1]):04X}, as from a web page; "
            "replace no-break spaces and their like with plain ones"
        )


def _mapping(loader: _Loader, node: yaml.Node) -> dict[Any, Any]:
    seen = set()
    if not isinstance(node, yaml.MappingNode):
        raise ValueError(f"line {node.start_mark.line + 1}: !!map is on something that is no mapping")
    for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise ValueError(f"line {key.start_mark.line + 1}: key {key.value!r} is given twice; remove one")
        seen.add(key.value)
    return loader.construct_mapping(node, deep=True)


_Loader.add_constructor("tag:yaml.org,2002:map", _mapping)


def parse_yaml(source: bytes | str, name: object) -> Any:
    """The document's data, with every scalar as text or None. `name` is what errors call it."""
    try:
        if len(source) > MAX_BYTES:
            raise ValueError(f"larger than the limit of {MAX_BYTES // 1_000_000} MB")
        _check_size(source)
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        mend = "indent with spaces, not tabs, and quote text that holds ': ' or starts with a symbol"
        if "\N{NO-BREAK SPACE}" in (source if isinstance(source, str) else source.decode(errors="replace")):
            mend = "the file has no-break spaces, as from a web page; replace them with plain ones"
        raise BadInput(f"{name}: line {line}: not valid YAML ({error.problem}); {mend}") from None
    except yaml.YAMLError as error:
        raise BadInput(f"{name}: not text ({str(error).splitlines()[0]}); save it as UTF-8") from None
    except ValueError as error:
        raise BadInput(f"{name}: {error}") from None


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def load_model[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    with explained(path):
        return model.model_validate(read_yaml(path) or {})


@contextmanager
def explained(name: object) -> Iterator[None]:
    """Turns a validation error into BadInput, a line per problem."""
    try:
        yield
    except ValidationError as error:
        raise BadInput("\n".join(f"{name}: {_explain(each)}" for each in error.errors()[:10])) from None


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    match problem["type"]:
        case "missing":
            text = "is missing; add it"
        case "value_error":
            text = str(problem["ctx"]["error"])
        case "model_type" | "dict_type":
            text = "should be lines of the form `key: value`"
        case _:
            text = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r:.60}"
    return f"{key}: {text}" if key else text
