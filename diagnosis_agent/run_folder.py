"""The files through which an agent and its bridge talk."""

import threading
from pathlib import Path

from pydantic import BaseModel


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.inputs = root / "inputs"  # what the task's kind staged, such as a checkout
        self.job = root / "job.json"
        self.control = root / "control.json"
        self.answers = root / "answers"
        self.context = root / "output/context.json"
        self.traces = root / "output/traces.jsonl"
        self.requests = root / "output/requests.jsonl"
        self.ending = root / "output/ending.json"
        self.log = root / "output/agent.log"
        for folder in (self.inputs, self.answers, self.context.parent):
            folder.mkdir(parents=True, exist_ok=True)


_writing = threading.Lock()


def replace(path: Path, record: BaseModel) -> None:
    """A reader sees the old record or the new one, never a part."""
    draft = path.with_suffix(".draft")
    with _writing:
        draft.write_bytes(record.model_dump_json().encode())
        draft.replace(path)


def read[Record: BaseModel](path: Path, shape: type[Record]) -> Record | None:
    try:
        return shape.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None


def append(path: Path, record: BaseModel) -> None:
    with _writing, path.open("ab") as file:
        file.write(record.model_dump_json().encode() + b"\n")


class Tail[Record: BaseModel]:
    """Reads a growing file of JSON lines, each complete line once."""

    def __init__(self, path: Path, shape: type[Record]) -> None:
        path.touch()
        self._path, self._shape, self._offset = path, shape, 0

    def take(self, about_bytes: int = 512 * 1024) -> list[Record]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file.readlines(about_bytes) if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [self._shape.model_validate_json(line) for line in lines]
