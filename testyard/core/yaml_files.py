"""Reads users' YAML files into models, with limits and with errors that name the file and the key."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from testyard_base.bounded_yaml import MAX_BYTES, load_yaml
from testyard_base.errors import BadInput


def parse_yaml(source: bytes | str, name: object) -> Any:
    """`name` is what errors call the document."""
    try:
        return load_yaml(source)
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
