"""Tools that change files."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from diagnosis_agent.code.reading import relative
from diagnosis_agent.tools import Refusal, Tool
from testyard_base.tree_search import inside, regular_file

MAX_EDITED_BYTES = 10_000_000


class Change(BaseModel):
    path: str


class Edit(Change):
    old: str = Field(min_length=1, description="Text that occurs exactly once in the file")
    new: str


class Write(Change):
    content: str | None = Field(description="The whole file, or null to delete it")


def editing_tools(tree: Path) -> list[Tool[Any]]:
    return [
        Tool("edit", "Replace one piece of text in a file.", Edit, lambda call: _edit(tree, call)),
        Tool("write", "Create, replace or delete a file.", Write, lambda call: _write(tree, call)),
    ]


def _edit(tree: Path, call: Edit) -> str:
    """On bytes, so that the rest of the file keeps its encoding and its line ends."""
    file = regular_file(tree, relative(call.path))
    if file.stat().st_size > MAX_EDITED_BYTES:
        raise Refusal(f"{call.path} is over {MAX_EDITED_BYTES:,} bytes. Change it with a command.")
    data, old, new = file.read_bytes(), call.old.encode(), call.new.encode()
    if data.count(b"\r\n") * 2 > data.count(b"\n"):
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    if (count := data.count(old)) != 1:
        advice = "Add the lines around it." if count else "Read the file and copy the text exactly."
        raise Refusal(f"That text occurs {count} times in {call.path}. {advice}")
    file.write_bytes(data.replace(old, new))
    line = data.count(b"\n", 0, data.index(old)) + 1
    return f"Edited {call.path} at line {line}."


def _write(tree: Path, call: Write) -> str:
    path = relative(call.path)
    if call.content is None:
        named = inside(tree, str(Path(path).parent)) / Path(path).name
        (named if named.is_symlink() else regular_file(tree, path)).unlink()
        return f"Deleted {path}."
    file = regular_file(tree, path) if inside(tree, path).exists() else inside(tree, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(call.content.encode())
    return f"Wrote {path}."
