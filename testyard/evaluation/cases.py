"""Cases: what an agent is asked, and what a good answer holds. A file holds one."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.core.fields import Section
from testyard.evaluation.files import read_json
from testyard.evaluation.regions import GroundTruth, InnerPath
from testyard.evaluation.rubric import Rubric
from testyard_base.errors import BadInput
from testyard_base.yaml_files import explained, read_yaml

SUFFIXES = (".json", ".yaml", ".yml")


def _safe_as_a_folder(name: str) -> str:
    if not (
        name[:1].isalnum() and len(name.encode()) <= 150 and all(c.isalnum() or c in "._-" for c in name)
    ):
        raise ValueError(f"{name!r} cannot name a case; set `id` to letters and digits, with . _ or - inside")
    return name


def _pinned(commit: str) -> str:
    if not (7 <= len(commit) <= 40 and set(commit.lower()) <= set("0123456789abcdef")):
        raise ValueError(f"{commit!r} is no commit hash; a branch or a tag would move under the regions")
    return commit.lower()


def _worded(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("holds no words")
    return text


class _Case(Section):
    PLACES: ClassVar[set[str]]  # the keys that say where things are, and so change no score

    id: Annotated[str, AfterValidator(_safe_as_a_folder)]
    question: Annotated[str, Field(max_length=100_000), AfterValidator(_worded)]
    held_out: bool = False
    labelled_by: str = Field("", description="Who made the labels, such as `model` or a team")

    def fingerprint(self) -> str:
        """Scores can be compared only between cases that have the same one."""
        left_out = {"held_out", "labelled_by", *self.PLACES}
        content = self.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class CodeCase(_Case):
    PLACES = {"repository", "image", "language", "source_pull_request"}

    kind: Literal["code"] = "code"
    repository: str = Field(min_length=1)
    commit: Annotated[str, AfterValidator(_pinned)]
    ground_truth: GroundTruth
    rubrics: list[Rubric] = []
    language: str = ""
    source_pull_request: str = Field("", coerce_numbers_to_str=True)
    image: str | None = Field(None, description="An image with the commit checked out in /workspace")

    @model_validator(mode="after")
    def _categories_differ(self) -> Self:
        names = [node.requirement for node in self.rubrics if node.children]
        if len(set(names)) < len(names):
            raise ValueError("rubrics: two top categories have the same name")
        return self

    def placed(self, folder: Path) -> Self:
        local = folder / Path(self.repository).expanduser()
        return self.model_copy(update={"repository": str(local.resolve())}) if local.is_dir() else self


class KnowledgeCase(_Case):
    PLACES = {"library"}

    kind: Literal["knowledge"] = "knowledge"
    library: str | None = Field(None, description="A folder; by default the project's knowledge")
    relevance: dict[InnerPath, Annotated[int, Field(ge=0)]] = Field(description="Grades, by document")
    threshold: int = Field(2, ge=1, description="The lowest grade that counts as relevant")

    @property
    def relevant(self) -> set[str]:
        return {path for path, grade in self.relevance.items() if grade >= self.threshold}

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if not self.relevant:
            raise ValueError(f"relevance: no document's grade reaches the threshold of {self.threshold}")
        return self

    def placed(self, folder: Path) -> Self:
        return self.model_copy(update={"library": self.library and str((folder / self.library).resolve())})


class DiagnosisCase(_Case):
    """Its question is the failure's title."""

    PLACES = {"logs", "last_passing_logs"}

    kind: Literal["diagnosis"] = "diagnosis"
    verdict: Verdict
    logs: dict[str, str] = Field({}, description="Files by the names that citations use, the main one first")
    last_passing_logs: dict[str, str] = {}
    failure_text: str = ""
    facts: dict[str, Any] = {}
    rules: Diagnosis | None = Field(None, description="What the rules said then; unset, they read the logs")
    history: list[str] = Field([], description="People's verdicts from before the failure")

    def placed(self, folder: Path) -> Self:
        def absolute(files: Mapping[str, str]) -> dict[str, str]:
            return {name: str((folder / path).resolve()) for name, path in files.items()}

        return self.model_copy(update={key: absolute(getattr(self, key)) for key in self.PLACES})


Case = CodeCase | KnowledgeCase | DiagnosisCase
KINDS: dict[str, type[Case]] = {"code": CodeCase, "knowledge": KnowledgeCase, "diagnosis": DiagnosisCase}


def read_case(file: Path) -> Case:
    written = read_json(file) if file.suffix.lower() == ".json" else read_yaml(file)
    if not isinstance(written, dict):
        raise BadInput(f"{file}: should hold one case, as keys with values")
    if (kind := str(written.get("kind", "code")).lower()) not in KINDS:
        raise BadInput(f"{file}: kind: should be one of {', '.join(KINDS)}, not {kind!r}")
    if "repo" in written and "repository" not in written:
        written["repository"] = written.pop("repo")
    if "id" not in {str(key).lower() for key in written}:
        written["id"] = file.stem
    with explained(file):
        return KINDS[kind].model_validate(written).placed(file.parent)


def read_cases(paths: Sequence[Path]) -> tuple[dict[Path, Case], list[str]]:
    """The cases by file, and what is wrong with the other files."""
    cases: dict[Path, Case] = {}
    problems: list[str] = []
    taken: dict[str, Path] = {}
    for file in {file.resolve(): file for path in paths for file in _case_files(path)}.values():
        try:
            case = read_case(file)
        except BadInput as error:
            problems.append(str(error))
            continue
        if (other := taken.setdefault(case.id.casefold(), file)) is file:
            cases[file] = case
        else:
            problems.append(f"{file}: id: {other} has the same one, {case.id!r}")
    return cases, problems


def _case_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for file in sorted(path.rglob("*")):
        hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
        if file.suffix.lower() in SUFFIXES and file.is_file() and not hidden:
            yield file
