"""The catalogue of tests, which results and imports fill."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from sqlalchemy import Connection, Select, Subquery, bindparam, func, select

from failure_analysis.reports.cases import Case, Status
from failure_analysis.reports.namesakes import may_be_one_file, place, scope, with_folder
from failure_analysis.reports.tap import plain_id
from testyard.core.store import clock
from testyard.core.store.bulk import CHUNK, chunks, insert_tuples
from testyard.triage.clusters import take_turn
from testyard.triage.renaming import merge, rename
from testyard.triage.tables import results, tests

RunnerId = Callable[[Case], str]
Transaction = Callable[[], AbstractContextManager[Connection]]
Known = tuple[Any, ...]  # name, id, duration, runner id, file


def register(
    transaction: Transaction,
    project: str,
    suite: str,
    cases: Iterable[Case],
    runner_id: RunnerId,
    *,
    current: bool,
) -> dict[str, int]:
    """Adds the cases' tests, a chunk to a transaction, and returns the row id of each `Case.label`.

    `current` says that they come from a branch as it stands, so they exist and their durations hold.
    """
    wanted = {case.label: case for case in cases}
    catalogue = _Catalogue(project, suite, wanted, runner_id, current)
    more = bool(wanted)
    while more:
        with transaction() as conn:
            more = catalogue.read_on(conn)
    for label, rows in catalogue.former_tap_rows().items():
        with transaction() as conn:
            catalogue.gather(conn, label, rows)
    for some in chunks([case for name, case in wanted.items() if name not in catalogue.ids]):
        with transaction() as conn:
            catalogue.add(conn, some)
    return catalogue.ids


class _Catalogue:
    """A suite's tests, read in the order of their ids. Names are too long for a unique index on MySQL, so
    the project's turn is what keeps two batches from adding one test twice."""

    def __init__(
        self, project: str, suite: str, wanted: dict[str, Case], runner_id: RunnerId, current: bool
    ) -> None:
        self.project, self.suite, self.wanted = project, suite, wanted
        self.runner_id, self.current = runner_id, current
        self.ids: dict[str, int] = {}
        self.spare: dict[str, Known] = {}  # the rows that no case has claimed, by name
        self.last = 0

    def read_on(self, conn: Connection) -> bool:
        """Takes in the next chunk, and says whether there may be another."""
        take_turn(conn, self.project)
        query = self._unread().add_columns(tests.c.duration, tests.c.runner_id, tests.c.file).limit(CHUNK)
        rows = conn.execute(query).all()
        known = []
        for row in map(tuple, rows):
            case = self.wanted.get(row[0])
            if case and (case.scope or not case.file or may_be_one_file(case.file, row[4])):
                known.append(row)
            else:
                self.spare[row[0]] = row
        self.ids.update([row[:2] for row in known])
        self.last = rows[-1].id if rows else self.last
        if known and self.current:
            self._refresh(conn, known)
        return len(rows) == CHUNK

    def add(self, conn: Connection, cases: Sequence[Case]) -> None:
        while self.read_on(conn):  # what other batches have added meanwhile
            pass
        new = [case for case in cases if case.label not in self.ids]
        if self.spare:
            new = [case for case in new if not self._claim(conn, case)]
        rows = [(self._name(case), self.runner_id(case), case.file or "", case.duration) for case in new]
        shared = {
            "project": self.project,
            "suite": self.suite,
            "seen_at": clock(conn) if self.current else None,
        }
        insert_tuples(conn, tests, "name runner_id file duration", rows, **shared)
        added = self._added(conn, len(new))
        self.ids.update(zip([case.label for case in new], added, strict=True))
        self.last = added[-1] if added else self.last

    def _name(self, case: Case) -> str:
        """A test whose name is taken by one in another file is stored after its own file."""
        if case.label not in self.spare:
            return case.label
        names = [case.label_in(where) for where in (place(case.file), with_folder(case.file))]
        return next((name for name in names if name not in self.spare), names[-1])

    def _claim(self, conn: Connection, case: Case) -> bool:
        """Finds the test's row under another scope: a batch may hold all, some or none of its namesakes."""
        where = place(case.file)
        scopes = (scope(where, case.suite), where, with_folder(case.file), scope("", case.suite), "")
        for name in map(case.label_in, scopes):
            row = self.spare.get(name)
            if row is None or not may_be_one_file(case.file, row[4]):
                continue
            if name == case.id and case.scope and not rename(conn, row[1], name, case.label):
                continue
            self.ids[case.label] = self.spare.pop(name)[1]
            if self.current:
                self._refresh(conn, [(case.label, *row[1:])])
            return True
        return False

    def former_tap_rows(self) -> dict[str, list[Known]]:
        """By label, the rows that release 0.1 stored with a duration or an exit status in their name."""
        former = defaultdict(list)
        if self.spare and any(case.from_tap for case in self.wanted.values()):
            for name, row in self.spare.items():
                if (case := self.wanted.get(plain_id(name))) and case.from_tap:
                    former[case.label].append(row)
        return former

    def gather(self, conn: Connection, label: str, rows: list[Known]) -> None:
        while self.read_on(conn):
            pass
        name, newest = rows[-1][:2]
        if label not in self.ids and rename(conn, newest, name, label):
            self.ids[label] = newest
            if self.current:
                self._refresh(conn, [(label, *rows[-1][1:])])
        if test_id := self.ids.get(label):
            merge(conn, test_id, [row[1] for row in rows if row[1] != test_id])

    def _added(self, conn: Connection, count: int) -> Sequence[int]:
        """The new rows' ids, which run on unbroken unless another project was adding tests too."""
        ends = self._unread().with_only_columns(func.min(tests.c.id), func.max(tests.c.id)).order_by(None)
        first, last = conn.execute(ends).one()
        if count and last - first + 1 == count:
            return range(first, last + 1)
        return conn.execute(self._unread().with_only_columns(tests.c.id)).scalars().all()

    def _unread(self) -> Select[*tuple[Any, ...]]:
        mine = (tests.c.project == self.project, tests.c.suite == self.suite, tests.c.id > self.last)
        return select(tests.c.name, tests.c.id).where(*mine).order_by(tests.c.id)

    def _refresh(self, conn: Connection, known: list[Known]) -> None:
        """Beside the date, it rewrites only the tests that changed enough to matter to sharding."""
        first, last = known[0][1], known[-1][1]
        unbroken = last - first + 1 == len(known)  # as it is when the whole suite ran
        these = tests.c.id.between(first, last) if unbroken else tests.c.id.in_([row[1] for row in known])
        conn.execute(tests.update().where(these).values(seen_at=clock(conn)))
        changed = []
        for name, test_id, duration, asked_as, _ in known:
            case = self.wanted[name]
            moved = case.status is not Status.SKIPPED and abs(case.duration - duration) > 0.05 + duration / 5
            if (asked := self.runner_id(case)) != asked_as or moved:
                changed.append(
                    {"test": test_id, "duration": case.duration if moved else duration, "runner_id": asked}
                )
        if changed:
            conn.execute(tests.update().where(tests.c.id == bindparam("test")), changed)


def last_test_id(conn: Connection) -> int:
    return conn.scalar(select(func.max(tests.c.id))) or 0


def runnable_tests(project: str, suite: str, whole_run: list[int], last_id: int) -> Subquery:
    """A test that the batches of a whole run did not report has been removed, unless it came after them."""
    query = select(tests).filter_by(project=project, suite=suite).where(tests.c.seen_at.is_not(None))
    if whole_run:
        reported = select(results.c.test_id).where(results.c.batch_id.in_(whole_run))
        query = query.where(tests.c.id.in_(reported) | (tests.c.id > last_id))
    return query.subquery()
