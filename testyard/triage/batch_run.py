"""What triage needs to know of the batch whose results it takes in."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, and_

from testyard.batches.batch import load_batch, load_setup
from testyard.batches.states import Origin
from testyard.triage.tables import intakes

# The others test unmerged changes or old commits, so they say nothing of a branch as it stands.
MAINLINE = (Origin.PLAN, Origin.MANUAL, Origin.UPLOAD)


@dataclass(frozen=True)
class BatchRun:
    batch_id: int
    submission_id: int
    project: str
    suite: str
    owner: str | None
    configuration: str
    shard: int
    branch: str
    commit: str | None
    mainline: bool
    sick: bool

    def peers(self) -> ColumnElement[bool]:
        """The other intakes of this suite and configuration, on sound machines."""
        return and_(
            intakes.c.project == self.project,
            intakes.c.suite == self.suite,
            intakes.c.configuration == self.configuration,
            intakes.c.batch_id != self.batch_id,
            ~intakes.c.sick,
        )

    def earlier_on_branch(self) -> ColumnElement[bool]:
        return self._on_branch() & (intakes.c.batch_id < self.batch_id)

    def later_on_branch(self) -> ColumnElement[bool]:
        return self._on_branch() & (intakes.c.batch_id > self.batch_id)

    def _on_branch(self) -> ColumnElement[bool]:
        return and_(self.peers(), intakes.c.branch == self.branch, intakes.c.mainline)


def load_batch_run(conn: Connection, batch_id: int, *, sick: bool = False) -> BatchRun:
    batch = load_batch(conn, batch_id)
    believed = batch.trusted or batch.origin is not Origin.UPLOAD  # about its branch and commit
    return BatchRun(
        batch_id=batch_id,
        submission_id=batch.submission_id,
        project=batch.project,
        suite=batch.suite,
        owner=batch.owner,
        configuration=load_setup(conn, batch_id).configuration,
        shard=batch.shard,
        branch=(believed and batch.branch) or "",
        commit=batch.commit if believed else None,
        mainline=believed and batch.origin in MAINLINE,
        sick=sick,
    )
