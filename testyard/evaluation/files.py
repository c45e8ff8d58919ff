"""The JSON files that an evaluation reads and leaves."""

import json
import uuid
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from testyard_base.errors import BadInput
from testyard_base.yaml_files import explained

MAX_BYTES = 100_000_000


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(source) > MAX_BYTES:
        raise BadInput(f"{path}: larger than the limit of {MAX_BYTES // 1_000_000} MB")
    try:
        return json.loads(source, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not valid JSON ({error})") from None


def read_record[Record: BaseModel](path: Path, shape: type[Record]) -> Record:
    if not isinstance(written := read_json(path), dict):
        raise BadInput(f"{path}: should be a JSON object, with the key {next(iter(shape.model_fields))!r}")
    with explained(path):
        return shape.model_validate(written)


def write_json(path: Path, value: object) -> None:
    """Whole or not at all, whenever the process dies."""
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(to_json(value, indent=1) + b"\n")
        draft.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"key {key!r} is given twice")
        mapping[key] = value
    return mapping
