"""Read a folder of Markdown files and their front matter."""

import posixpath
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from testyard_base.decoding import decode
from testyard_base.errors import BadInput
from testyard_base.tree_search import regular_file
from testyard_base.yaml_files import parse_yaml

MAX_DOCUMENT_BYTES = 200_000
_HOW_TO = {"how-to", "howto", "how_to", "how-tos", "runbook", "runbooks"}
_FENCE = re.compile(r"^(?:-{3,}|\.{3})[ \t]*$", re.MULTILINE)
_HEADING = re.compile(r"^# +(.+)", re.MULTILINE)
_LINK = re.compile(r"(?:\]\(<?|^\[[^\]\n]+\]: *<?|`)([^\n()<>`#:]+\.md)\b", re.MULTILINE | re.IGNORECASE)


class FrontMatter(BaseModel):
    model_config = ConfigDict(frozen=True)

    title: str = ""
    description: str = ""
    kind: str = Field(default="", validation_alias=AliasChoices("kind", "type"))
    tags: list[str] = []
    cites: list[str] = []
    priority: float = 0
    owner: str = ""
    updated: date | None = None
    experiment: str = ""

    @field_validator("tags", "cites", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [item.strip() for item in value.split(",")] if isinstance(value, str) else value

    @field_validator("updated", mode="before")
    @classmethod
    def _day(cls, value: object) -> object:
        return re.split("[T ](?=\\d\\d:)", value)[0] if isinstance(value, str) else value


@dataclass(frozen=True)
class Document:
    path: str
    about: FrontMatter
    body: str

    @property
    def title(self) -> str:
        heading = _HEADING.search(self.body)
        return self.about.title or (heading[1].strip() if heading else Path(self.path).stem)

    @property
    def is_how_to(self) -> bool:
        """As the front matter says, or else as the name of a folder does."""
        labels = [self.about.kind] if self.about.kind else self.path.split("/")[:-1]
        return any(label.lower() in _HOW_TO for label in labels)

    def cited_paths(self) -> list[str]:
        """Where its links may lead: people write them from the document's folder or from the top."""
        targets = [*self.about.cites, *map(unquote, _LINK.findall(self.body))]
        return [
            posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
            for target in targets
            for folder in (posixpath.dirname(self.path), "")
        ]

    def is_stale(self, today: date, after_days: int) -> bool:
        return self.about.updated is not None and (today - self.about.updated).days > after_days


@dataclass(frozen=True)
class Library:
    documents: list[Document]
    problems: list[str]
    """A line for each file that was left out, with the cause."""


def load_library(root: Path) -> Library:
    """Every Markdown file under `root`. A folder that does not exist is an empty library."""
    documents, problems = [], []
    for file in sorted(root.rglob("*.[mM][dD]")):
        path = file.relative_to(root).as_posix()
        if any(part.startswith(".") for part in path.split("/")):
            continue
        try:
            documents.append(_read(root, path))
        except ValidationError as error:
            first = error.errors()[0]
            problems.append(f"{path}: front matter {first['loc'][0]}: {first['msg']}")
        except (BadInput, OSError, ValueError) as error:
            problems.append(f"{path}: {' '.join(str(error).split())}")
    return Library(documents, problems)


def _read(root: Path, path: str) -> Document:
    file = regular_file(root, path)
    if file.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"larger than {MAX_DOCUMENT_BYTES} bytes; split it")
    text, encoding = decode(file.read_bytes())
    if not encoding:
        raise ValueError("not text; save it as UTF-8")
    fields, body = split_front_matter(text)
    return Document(path, FrontMatter.model_validate(fields), body)


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Its fields, by their names in lower case, and the text below. Raises BadInput."""
    text = re.sub("\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ").strip()
    if not text.startswith("---") or not _FENCE.match(text):
        return {}, text
    _, head, *body = _FENCE.split(text, maxsplit=2)
    if not body or not isinstance(fields := parse_yaml(head, "front matter") or {}, dict):
        raise BadInput("front matter should be lines of the form `key: value`, between two lines of ---")
    return {str(name).lower(): value for name, value in fields.items() if value is not None}, body[0].strip()
