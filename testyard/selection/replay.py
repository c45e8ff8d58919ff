"""Replays a project's recorded changes through the ranker, which sees only what came before each."""

import io
import json
import math
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from pydantic import BaseModel

from testyard.selection.ranker import Ranking, Weights, rank
from testyard.selection.signals import Breakage, Candidate, Catalogue, Change
from testyard_base.errors import BadInput
from testyard_base.text_files import record_bytes
from testyard_base.yaml_files import explained

MAX_LINE = 64_000_000
PERCENTS = (5, 10, 20)


class Record(BaseModel):
    """A line of a history file. Its tests are the previous line's, plus and minus those that it names."""

    change: str | int
    changed_files: tuple[str, ...]
    failed: tuple[str, ...] = ()
    tests_added: tuple[str, ...] = ()
    tests_removed: tuple[str, ...] = ()
    scored: bool = True


@dataclass(frozen=True)
class Replayed:
    record: Record
    tests: list[str]  # likeliest first
    ranking: Ranking
    failed: set[int]  # rows of the ranking's signals


@dataclass(frozen=True)
class Score:
    failing_changes: int
    caught: dict[int, int]  # by the percentage of the tests that ran


def evaluate(history: Path, rankings: Path | None = None) -> Score:
    """`rankings` is written only once the whole history has proved sound."""
    if rankings and os.path.realpath(rankings) == os.path.realpath(history):
        raise BadInput(f"{rankings}: is the history itself; name another file for the rankings")
    failing, caught, step = 0, dict.fromkeys(PERCENTS, 0), None
    with TemporaryFile("w+") as draft:
        for step in replay(read_history(history)):
            if rankings and step.record.scored:
                print(json.dumps({"change": step.record.change, "ranking": step.tests}), file=draft)
            if step.record.failed and step.record.scored:
                failing += 1
                for percent in PERCENTS:
                    caught[percent] += catches(step.tests, step.record.failed, percent)
        if not step:
            raise BadInput(f"{history}: names no tests; list them under tests_added on the first line")
        if rankings:
            draft.seek(0)
            try:
                with rankings.open("w") as file:
                    shutil.copyfileobj(draft, file)
            except OSError as error:
                raise BadInput(f"{rankings}: {error.strerror}") from None
    return Score(failing, caught)


def catches(ranking: list[str], failed: Iterable[str], percent: int) -> bool:
    return not set(failed).isdisjoint(ranking[: math.ceil(percent * len(ranking) / 100)])


def read_history(path: Path) -> Iterator[Record]:
    """JSON lines, oldest first, plain or gzipped."""
    try:
        with path.open("rb") as raw, io.TextIOWrapper(record_bytes(raw), "utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise BadInput(f"{path}: line {number}: longer than {MAX_LINE:,} characters")
                if line.strip():
                    with explained(f"{path}: line {number}"):
                        record = Record.model_validate_json(line)
                    yield record
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def replay(records: Iterable[Record], weights: Weights | None = None) -> Iterator[Replayed]:
    weights = weights or Weights()
    history: list[Breakage] = []
    tests: dict[str, Candidate] = {}
    catalogue = None
    for number, record in enumerate(records):
        for test in record.tests_removed:
            tests.pop(test, None)
        for test in record.tests_added:
            tests.setdefault(test, Candidate(test, test, added=number))
        if not tests:
            continue
        if not catalogue or record.tests_added or record.tests_removed:
            catalogue = Catalogue(sorted(tests.values()))
        ranking = rank(catalogue, Change(record.changed_files, new_after=number - 1), history, weights)
        failed = {catalogue.positions[test] for test in record.failed if test in tests}
        yield Replayed(record, [catalogue.tests[at].id for at in ranking.order.tolist()], ranking, failed)
        if failed:
            weights = weights.after(ranking.signals, failed)
            history.append(Breakage(record.changed_files, record.failed))
