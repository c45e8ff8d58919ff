"""Turns the verdicts that people gave into cases that can be replayed anywhere."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from failure_analysis.diagnosis import Verdict
from testyard.core.yard import Yard
from testyard.diagnoses.snapshots import Snapshot, diagnosis_task, told
from testyard.evaluation.cases import DiagnosisCase
from testyard.evaluation.files import write_json
from testyard.triage.clusters import Source, load_cluster
from testyard.triage.diagnoses import first_diagnosis
from testyard.triage.logs import local_paths
from testyard.triage.past_verdicts import PastVerdict, latest_verdicts
from testyard_base.errors import BadInput, NotFound

HISTORY = 1000  # verdicts that a case can search: the latest before it

Stored = Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class Exported:
    cases: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each with its reason


def export_cases(yard: Yard, project: str, folder: Path, limit: int) -> Exported:
    """A case for each of the latest clusters that a person has ruled on, with its latest verdict."""
    exported = Exported()
    with yard.store.read() as conn:
        latest = latest_verdicts(conn, project, limit)
    for verdict in latest:
        try:
            exported.cases.append(_export(yard, verdict, folder))
        except NotFound as error:
            exported.skipped.append(f"cluster {verdict.cluster_id}: {error}")
        except OSError as error:
            raise BadInput(f"{error.filename or folder}: {error.strerror}") from None
    return exported


def _export(yard: Yard, verdict: Stored, folder: Path) -> str:
    with yard.store.read() as conn:
        if (merged := load_cluster(conn, verdict.cluster_id).id) != verdict.cluster_id:
            raise NotFound(f"it was merged into cluster {merged}")
        task = diagnosis_task(yard, conn, verdict.cluster_id, verdict.batch_id)
        first = first_diagnosis(conn, verdict.cluster_id, verdict.batch_id)
        history = latest_verdicts(conn, verdict.project, HISTORY, before=first)
    snapshot, name = Snapshot(**task.spec), f"cluster-{verdict.cluster_id}"
    failing = {log.name: yard.archive.local(log.key) for log in snapshot.logs}
    passing = local_paths(yard, {log.name: log.last_passing_key for log in snapshot.logs})
    case = DiagnosisCase(
        id=name,
        question=task.title if any(map(str.isalnum, task.title)) else name,
        labelled_by="people, in the workbench",
        verdict=verdict.verdict,
        logs=_copied(failing, folder / name, "failing"),
        last_passing_logs=_copied(passing, folder / name, "passing"),
        failure_text=snapshot.failure_text,
        # That a cluster was fixed or came back was not known at the time.
        facts={key: value for key, value in snapshot.facts.items() if key != "history"},
        rules=first.report if first.source == Source.RULES else None,
        history=[_told(row) for row in history],
    )
    write_json(folder / name / "case.json", case)
    return name


def _told(row: Stored) -> str:
    what = (row.title, Verdict(row.verdict), row.report["summary"])
    return told(PastVerdict(row.cluster_id, row.project, *what, None, row.author, row.at))


def _copied(files: dict[str, Path], folder: Path, prefix: str) -> dict[str, str]:
    folder.mkdir(parents=True, exist_ok=True)
    copies = {}
    for number, (name, file) in enumerate(files.items(), 1):
        copies[name] = f"{prefix}-{number}.log{'.gz' if file.suffix == '.gz' else ''}"
        shutil.copyfile(file, folder / copies[name])
    return copies
