"""The last good run of a batch's failures, and the commits since."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sqlalchemy import Connection, func, select

from failure_analysis.reports.cases import Status
from testyard.batches.batch import batch_view, load_batch
from testyard.batches.states import Origin
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.forges.connect import target_of
from testyard.git.repositories import mirror
from testyard.suites.files import configured_suites
from testyard.triage.batch_run import BatchRun
from testyard.triage.tables import intakes, results
from testyard_base.errors import BadInput, YardError
from testyard_base.git import git

if TYPE_CHECKING:
    from failure_analysis.suspects.changes import Changes

log = logging.getLogger(__name__)

MOST_RANGES = 5  # that one batch reads
_HASH = re.compile(r"[0-9a-fA-F]{7,64}")


@dataclass(frozen=True)
class Good:
    commit: str | None
    batch_id: int | None = None  # None for the base of a merge request


class Ranges:
    """One batch's. Each range is read from git once, and never inside a transaction."""

    def __init__(self, yard: Yard, run: BatchRun) -> None:
        self.yard, self.run = yard, run
        with yard.store.read() as conn:
            batch = load_batch(conn, run.batch_id)
            self.target = None if run.mainline else target_of(conn, run.submission_id)
        self.repository, self._is_build = batch.repository, batch.is_build
        if batch.origin is Origin.UPLOAD:
            suite = configured_suites(yard.settings).items.get(run.suite)
            self.repository = suite.repository if suite and suite.project == run.project else None
        self._read: dict[str, Changes | str] = {}

    def last_good(self, conn: Connection, tests: Collection[int | None]) -> dict[int | None, Good]:
        """Where each test last passed. None stands for the batch as a whole."""
        if self.target:
            return dict.fromkeys(tests, Good(self.target.base))
        if not self.run.mainline:
            return {}
        # A run that was asked for by its commit alone has no branch, and will do for a branch's first.
        found = self._on_branch(conn, self.run, tests)
        return found or self._on_branch(conn, replace(self.run, branch=""), tests if self.run.branch else ())

    def _on_branch(
        self, conn: Connection, run: BatchRun, tests: Collection[int | None]
    ) -> dict[int | None, Good]:
        earlier = select(intakes.c.batch_id, intakes.c.commit).where(run.earlier_on_branch())
        passes = func.max(results.c.batch_id).label("batch_id")
        seen = earlier.with_only_columns(results.c.test_id, results.c.status, passes)
        seen = seen.join_from(results, intakes, intakes.c.batch_id == results.c.batch_id)
        seen = seen.where(results.c.status != Status.SKIPPED).group_by(results.c.test_id, results.c.status)
        rows = where_in(conn, seen, results.c.test_id, set(filter(None, tests)))
        found = {row.test_id: row.batch_id for row in rows if row.status == Status.PASSED}
        # A file that no longer loads, a new test or the batch as a whole has no pass of its own.
        if unseen := set(tests) - {row.test_id for row in rows}:
            batches = batch_view()
            whole = earlier.join(batches, batches.c.id == intakes.c.batch_id).where(
                intakes.c.whole,
                batches.c.is_build == self._is_build,
                batches.c.shard == run.shard,
                batches.c.submission_id != run.submission_id,
            )
            if None not in unseen:  # on this commit, the test would have been there to run
                whole = whole.where(intakes.c.commit.is_distinct_from(run.commit))
            if latest := conn.scalar(whole.order_by(intakes.c.batch_id.desc()).limit(1)):
                found |= dict.fromkeys(unseen, latest)
        commits = {row[0]: row[1] for row in where_in(conn, earlier, intakes.c.batch_id, {*found.values()})}
        return {test: Good(commits[batch_id], batch_id) for test, batch_id in found.items()}

    def commonest(self, tests: Collection[int | None]) -> Changes | None:
        """The changes since most of these tests last passed."""
        if not (self.repository and self.run.commit):
            return None
        with self.yard.store.read() as conn:
            commits = Counter(good.commit for good in self.last_good(conn, tests).values())
        good = max(commits, key=commits.__getitem__, default=None)
        changes = self.since(good) if good and good != self.run.commit else ""
        return None if isinstance(changes, str) else changes

    def since(self, good: str) -> Changes | str:
        """The changes, or why they cannot be had."""
        if good not in self._read:
            try:
                self._read[good] = self._changes(good)
            except (YardError, OSError) as error:
                self._read[good] = str(error)
            except Exception as error:  # No repository, however odd, may cost a batch its results.
                log.exception("batch %s: its commits could not be read", self.run.batch_id)
                self._read[good] = repr(error)
        return self._read[good]

    def _changes(self, good: str) -> Changes:
        from failure_analysis.suspects.changes import Changes

        if len(self._read) >= MOST_RANGES:
            raise BadInput(f"the batch's failures began in more than {MOST_RANGES} different runs")
        bad = self.run.commit or ""
        for commit in (good, bad):
            if not _HASH.fullmatch(commit):  # an upload may give a branch's name, which has since moved
                raise BadInput(f"{commit} is not a commit's hash")
            folder = mirror(self.yard, self.repository or "", having=commit)
        return Changes(folder, git(folder, "merge-base", good, bad) if self.target else good, bad)
