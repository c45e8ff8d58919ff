"""A run's folder, which holds all that is needed to explain its scores or to resume it."""

import fcntl
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from testyard.core.locks import locked
from testyard.core.settings import Settings
from testyard.evaluation.cases import Case, read_case
from testyard.evaluation.files import read_json, read_record, write_json
from testyard.evaluation.records import Answer, Config, Mark, Result, Summary, Vote
from testyard.evaluation.summary import summarise
from testyard_base.errors import BadInput, Conflict, NotFound


class TrialFolder:
    def __init__(self, root: Path, repeat: int) -> None:
        self.root, self.repeat = root, repeat
        self.task = root / "task.json"
        self.raw = root / "raw.json"
        self.log = root / "log.txt"
        self.output = root / "output.json"
        self.regions = root / "regions.json"
        self.rubric = root / "rubric.json"
        self.metrics = root / "metrics.json"  # written last, so it marks the trial as done

    def answer(self) -> Answer | None:
        return read_record(self.output, Answer) if self.output.exists() else None

    def votes(self) -> list[Vote]:
        return list(map(Vote.model_validate, read_json(self.rubric))) if self.rubric.exists() else []

    def result(self) -> Result | None:
        return read_record(self.metrics, Result) if self.metrics.exists() else None

    def note(self, text: str) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        with self.log.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{text.rstrip()}\n")


@dataclass(frozen=True)
class EvaluationRun:
    root: Path

    @classmethod
    def create(cls, settings: Settings, config: Config, cases: Iterable[Case]) -> Self:
        """Gives the run the next number. It exists for others once its configuration does."""
        root = _next_folder(runs_folder(settings))
        for case in cases:
            write_json(root / "cases" / case.id / "case.json", case)
        config = config.model_copy(update={"id": int(root.name)})
        write_json(root / "summary.json", summarise(config, []))
        write_json(root / "config.json", config)
        return cls(root)

    @cached_property
    def config(self) -> Config:
        return read_record(self.root / "config.json", Config)

    def case(self, case_id: str) -> Case:
        return read_case(self._of_case(case_id) / "case.json")

    def trial(self, case_id: str, repeat: int) -> TrialFolder:
        if not 1 <= repeat <= self.config.repeat:
            raise NotFound(f"run {self.config.id} has no repeat {repeat}")
        return TrialFolder(self._of_case(case_id) / str(repeat), repeat)

    def trials(self) -> Iterator[tuple[str, TrialFolder]]:
        for repeat in range(1, self.config.repeat + 1):
            for case_id in self.config.cases:
                yield case_id, self.trial(case_id, repeat)

    def summary(self) -> Summary:
        return read_record(self.root / "summary.json", Summary)

    def marks(self) -> list[Mark]:
        file = self.root / "people.json"
        return list(map(Mark.model_validate, read_json(file))) if file.exists() else []

    def add_mark(self, mark: Mark) -> None:
        """It replaces the person's earlier score for the leaf."""
        with locked(self.root):
            others = [old for old in self.marks() if old.model_copy(update={"score": mark.score}) != mark]
            write_json(self.root / "people.json", [*others, mark])

    def sum_up(self) -> Summary:
        with locked(self.root):
            results = [result for _, trial in self.trials() if (result := trial.result())]
            summary = summarise(self.config, results, self.marks())
            write_json(self.root / "summary.json", summary)
        return summary

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Only one process at a time may work on a run. The lock goes when its process does."""
        with (self.root / ".driver").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"run {self.config.id} is still going on in another process") from None
            yield

    @cached_property
    def _case_ids(self) -> set[str]:
        return set(self.config.cases)

    def _of_case(self, case_id: str) -> Path:
        if case_id not in self._case_ids:
            raise NotFound(f"run {self.config.id} has no case {case_id!r}")
        return self.root / "cases" / case_id


def runs_folder(settings: Settings) -> Path:
    return settings.path(settings.evaluation.runs or settings.home / "evaluations")


def runs(settings: Settings, before: int | None = None) -> Iterator[EvaluationRun]:
    """The newest first."""
    folder = runs_folder(settings)
    for number in sorted(_numbers(folder), reverse=True):
        if (before is None or number < before) and (folder / str(number) / "config.json").exists():
            yield EvaluationRun(folder / str(number))


def find_run(settings: Settings, run_id: int) -> EvaluationRun:
    if not (root := runs_folder(settings) / str(run_id)).joinpath("config.json").exists():
        raise NotFound(f"there is no evaluation run {run_id}")
    return EvaluationRun(root)


def named_run(settings: Settings, named: str) -> EvaluationRun:
    """By its number, its folder or `latest`."""
    if named.isdecimal() and len(named) < 16:
        return find_run(settings, int(named))
    if named != "latest":
        return EvaluationRun(Path(named))
    if (latest := next(runs(settings), None)) is None:
        raise NotFound("there is no evaluation run yet; start one with `testyard eval run`")
    return latest


def find_summary(settings: Settings, named: str) -> Summary:
    """A run's, or a baseline."""
    if named == "latest" or named.isdecimal() or Path(named).is_dir():
        return named_run(settings, named).summary()
    return read_record(Path(named), Summary)


def _numbers(folder: Path) -> list[int]:
    return [int(path.name) for path in folder.glob("[1-9]*") if path.name.isdecimal()]


def _next_folder(folder: Path) -> Path:
    numbers = itertools.count(max(_numbers(folder), default=0) + 1)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(FileExistsError):  # another run took the number
                (root := folder / str(next(numbers))).mkdir()
                return root
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}; point evaluation.runs at a writable folder") from None
