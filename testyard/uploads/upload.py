"""An upload becomes a batch that never had machines."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, model_validator

from failure_analysis.reports.reading import Reports, read_reports
from testyard.batches.batch import Batch
from testyard.batches.creation import add_upload, digest
from testyard.batches.files import replace_files
from testyard.batches.progress import Ending
from testyard.batches.states import Origin, Outcome
from testyard.core import audit
from testyard.core.actor import SERVICE_PREFIX, Actor, Role
from testyard.core.scratch import scratch_folder
from testyard.core.yard import Yard
from testyard.pipeline.lease import Lease, leased
from testyard.pipeline.outcome import judge
from testyard.pipeline.steps.settle import announce_end
from testyard.suites.files import configured_suites
from testyard.suites.runner_ids import check_pattern, runner_id
from testyard.suites.suite import Revision, Title
from testyard.triage.intake import BatchFailure, take_in
from testyard.uploads.files import MAX_FILES, SentFile, masked_copies
from testyard_base.errors import BadInput, Conflict
from testyard_base.file_contents import Contents, contents_of
from testyard_base.masking import Masker


class Upload(BaseModel, frozen=True, extra="forbid"):
    suite: Title
    project: Title = "default"
    branch: Revision | None = None
    commit: Revision | None = Field(None, max_length=64)
    owner: str | None = Field(None, max_length=190)
    configuration: str = Field("", max_length=60, description="Tells matrix cells apart, such as linux-py312")
    test_id: Annotated[str, AfterValidator(check_pattern)] | None = Field(
        None, description="As in a suite. By default the configured suite's, or else pytest"
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, object]) -> dict[str, object]:
        """A CI script passes an unset variable as an empty text."""
        return {name: value for name, value in given.items() if value != ""}


def upload_results(
    yard: Yard,
    actor: Actor,
    upload: Upload,
    reports: list[SentFile],
    logs: list[SentFile],
    key: str | None = None,
) -> Batch:
    """Stores and clusters another CI system's results. A repeat with the same key stores nothing twice."""
    actor.require(Role.DEVELOPER, upload.project)
    if not reports or len(reports) + len(logs) > MAX_FILES:
        raise BadInput(f"send at least one file as `reports`, and at most {MAX_FILES} files in all")
    with scratch_folder(yard, "uploading") as scratch:
        copies = masked_copies(reports + logs, scratch)
        read = read_reports(copies[: len(reports)])
        names = {str(copy): file.name for copy, file in zip(copies, reports, strict=False)}
        problems = [f"{names.get(each.file, each.file)}: {each.reason}" for each in read.problems]
        problems = list(map(Masker().mask, problems))
        if problems and not read.cases:
            raise BadInput("\n".join(problems[:10]))
        yard.archive.check_writable()
        batch_id = _add_batch(yard, actor, upload, key)
        with leased(yard, batch_id) as lease:
            if lease is None:
                raise Conflict(f"batch {batch_id} is being uploaded under this key; try again shortly")
            _check_same_files(lease, upload, copies)
            if lease.batch.counts is None:
                _archive(lease, copies[: len(reports)], copies[len(reports) :])
                _triage(lease, read, problems, upload.test_id or _id_pattern(yard, upload))
            return lease.batch


def _add_batch(yard: Yard, actor: Actor, upload: Upload, key: str | None) -> int:
    key = key and digest(actor.name, Origin.UPLOAD, upload.project, key)
    title = f"{upload.suite} [{upload.configuration}]" if upload.configuration else upload.suite
    row = upload.model_dump(exclude={"test_id"})
    row.update(title=title, trusted=_speaks_for_branch(yard, actor, upload))
    with yard.store.write() as conn:
        return add_upload(conn, actor.name, key, row)


def _speaks_for_branch(yard: Yard, actor: Actor, upload: Upload) -> bool:
    """Nothing shows that a report came from the branch and commit named, so it matters who says so."""
    if not actor.name.startswith(SERVICE_PREFIX):
        return actor.can(Role.MAINTAINER, upload.project)
    return actor.name.removeprefix(SERVICE_PREFIX) not in yard.settings.access.untrusted_uploaders


def _check_same_files(lease: Lease, upload: Upload, files: list[Path]) -> None:
    content = digest(upload.model_dump(), [_file_digest(file) for file in files])
    if lease.progress.content not in (None, content):
        raise BadInput(f"this idempotency key was used for a different upload, batch {lease.batch.id}")
    lease.progress.content = content
    lease.save()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _archive(lease: Lease, reports: list[Path], logs: list[Path]) -> None:
    batch_id, rows = lease.batch.id, []
    for kind, files in (("report", reports), ("log", logs)):
        for file in files:
            name = f"{file.parent.name}/{file.name}"
            key = f"batches/{batch_id}/{name}"
            stored = {"name": name, "key": key, "size": lease.yard.archive.put(key, file)}
            source = {"machine": "upload", "role": "upload"}
            if contents_of(file) is Contents.PACKED:
                rows.append({**source, **stored, "kind": "artifact", "is_main": False, "masked": False})
            else:
                rows.append({**source, **stored, "kind": kind, "is_main": file in logs[:1], "masked": True})
    with lease.yard.store.write() as conn:
        lease.guard(conn)
        replace_files(conn, batch_id, rows)


def _id_pattern(yard: Yard, upload: Upload) -> str:
    suite = configured_suites(yard.settings).items.get(upload.suite)
    return suite.id_pattern if suite and suite.project == upload.project else "pytest"


def _triage(lease: Lease, read: Reports, problems: list[str], pattern: str) -> None:
    yard, batch = lease.yard, lease.batch
    outcome, reason = judge(Ending(), read.counts, problems, None)
    failure = BatchFailure(outcome, reason) if outcome is Outcome.NO_RESULTS else None
    intake = take_in(
        yard, batch.id, read.cases, runner_id=partial(runner_id, pattern), failure=failure, guard=lease.guard
    )
    outcome, reason = judge(Ending(), read.counts, problems, None, intake.excused)
    if not batch.trusted:
        reason = f"{reason or outcome}; it counts for no branch, since its sender may not speak for one"
    with yard.store.write() as conn:
        lease.change(conn, outcome=outcome, reason=reason, counts=vars(read.counts))
        uploader = Actor(batch.submitted_by, {})
        audit.record(conn, uploader, "batch.uploaded", f"batch:{batch.id}", batch.project, outcome=outcome)
        announce_end(yard, conn, lease.batch)
