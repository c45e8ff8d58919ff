"""Results from another CI system, stored and triaged as a batch that has already ended."""

import re
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, select

from diagnosis_agent.masking import Masker
from testyard import audit
from testyard.access.actor import Actor, Role
from testyard.batches.ending import Ending
from testyard.batches.outcome import judge
from testyard.batches.states import Origin, Outcome, State, Step
from testyard.batches.tables import batches, submissions
from testyard.errors import BadInput, Conflict
from testyard.store import clock
from testyard.suites.runner_ids import check_pattern, runner_id
from testyard.triage.arguments import one_line
from testyard.triage.cases import Case, Counts
from testyard.triage.clustering.signatures import digest
from testyard.triage.clusters import take_turn
from testyard.triage.history import BatchCluster, batch_clusters
from testyard.triage.intake import BatchFailure, take_in
from testyard.triage.reports import read_reports
from testyard.yard import Yard


@dataclass(frozen=True)
class Upload:
    suite: str
    project: str = "default"
    branch: str = ""
    commit: str = ""
    configuration: str = ""  # any name for the platform and settings; flakes are judged within one
    reports: dict[str, str] = field(default_factory=dict)  # each file's text, by its name
    cases: list[Case] = field(default_factory=list)  # from reports that the sender has read itself
    problems: list[str] = field(default_factory=list)  # and what was wrong with those
    test_ids: str = "pytest"  # as in a suite
    key: str | None = None  # a repeat with the same key stores nothing more


@dataclass(frozen=True)
class Uploaded:
    batch_id: int
    outcome: Outcome
    counts: Counts
    clusters: list[BatchCluster]
    problems: list[str]


def upload_results(yard: Yard, actor: Actor, upload: Upload) -> Uploaded:
    """Stores results from another CI system, and returns their clusters."""
    actor.require(Role.DEVELOPER, upload.project)
    described = _describe(upload)
    cases, problems = _read(upload)
    token = uuid.uuid4().hex
    with yard.store.write() as conn:
        batch_id = _batch(
            conn,
            actor,
            described,
            upload.key and digest(actor.name, upload.project, upload.suite, upload.key),
        )
        this = batches.update().where(batches.c.id == batch_id)
        conn.execute(this.values(lease_token=token))

    def guard(conn: Connection) -> None:
        if not conn.execute(
            this.where(batches.c.lease_token == token).values(driven_at=clock(conn))
        ).rowcount:
            raise Conflict("a repeat of this upload has taken over")

    doubt = "; ".join(problems[:5]) or ("" if cases else "the reports hold no tests")
    failure = BatchFailure(Outcome.NO_RESULTS, doubt) if doubt else None
    taken = take_in(
        yard,
        batch_id,
        cases,
        runner_id=lambda case: runner_id(upload.test_ids, case),
        failure=failure,
        guard=guard,
    )
    outcome, reason = judge(Ending(code=0), taken.counts, problems, None, taken.excused)
    with yard.store.write() as conn:
        ended = {"outcome": outcome, "reason": reason, "counts": asdict(taken.counts)}
        conn.execute(this.where(batches.c.counts.is_(None)).values(ended))
    with yard.store.read() as conn:
        stored = conn.execute(select(batches.c.outcome).where(batches.c.id == batch_id)).scalar_one()
        return Uploaded(batch_id, Outcome(stored), taken.counts, batch_clusters(conn, batch_id), problems)


def _describe(upload: Upload) -> dict[str, str | None]:
    try:
        check_pattern(upload.test_ids)
    except ValueError as error:
        raise BadInput(f"test_ids: {error}") from None
    suite, configuration = (
        one_line("suite", upload.suite),
        one_line("configuration", upload.configuration, 64, required=False),
    )
    return {
        "project": one_line("project", upload.project),
        "suite": suite,
        "title": f"{suite} [{configuration}]" if configuration else suite,
        "configuration": configuration,
        "branch": one_line("branch", upload.branch, required=False) or None,
        "commit": one_line("commit", upload.commit, 64, required=False) or None,
    }


def _read(upload: Upload) -> tuple[list[Case], list[str]]:
    if not (upload.reports or upload.cases or upload.problems):
        raise BadInput("reports: send at least one report that holds a test")
    cases, problems = list(upload.cases), list(upload.problems)
    for name, text in upload.reports.items():
        with TemporaryDirectory() as folder:
            # TAP names its tests after the file.
            file = Path(folder, re.sub(r"[^\w.-]|^\.", "_", name.rpartition("/")[2][-60:]) or "report")
            file.write_text(re.sub(r"\A\W*?<\?xml[^>]*>", "", text), "utf-8", "replace")  # it is UTF-8 now
            read = read_reports([file])
        cases += read.cases
        problems += (f"{name}: {problem.reason}" for problem in read.problems)
    return cases, [Masker().mask(problem) for problem in problems]


def _batch(conn: Connection, actor: Actor, described: dict[str, str | None], key: str | None) -> int:
    project = str(described["project"])
    take_turn(conn, project)
    earlier = select(batches.c.id).join(submissions).where(submissions.c.key == key)
    if key and (batch_id := conn.execute(earlier).scalar()):
        return int(batch_id)
    now = clock(conn)
    common = {"project": project, "origin": Origin.UPLOAD, "submitted_by": actor.name, "submitted_at": now}
    submission_id = conn.execute(submissions.insert(), {**common, "key": key}).lastrowid
    ended = {"state": State.DONE, "step": Step.FINISHED, "started_at": now, "finished_at": now}
    unfinished = {"outcome": Outcome.NO_RESULTS, "reason": "the upload did not finish"}
    row = {**common, **described, **ended, **unfinished, "submission_id": submission_id}
    batch_id = conn.execute(batches.insert(), row).lastrowid
    audit.record(conn, actor, "batch.uploaded", f"batch:{batch_id}", project)
    return batch_id
