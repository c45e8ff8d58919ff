"""What a run of the suite's command came to, from its reports, its output or only its exit status."""

import signal
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select

from failure_analysis.reports.cases import BrokenReport, Case, Counts, Status, UnfinishedReport, clip
from failure_analysis.reports.diffs import diffs_by_test, what_differs
from failure_analysis.reports.printed import UNFINISHED, Output
from failure_analysis.reports.reading import Reports, read_reports
from failure_analysis.reports.writing import write_junit
from machine_pool.control import JobState, JobStatus
from testyard.batches.tables import artifacts
from testyard.pipeline.archiving import (
    MAX_LOG_BYTES,
    MAX_REPORT_BYTES,
    Shelf,
    keep_reports,
    record_files,
    reports_of,
    shelf_for,
)
from testyard.pipeline.commands import folder_of
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines
from testyard.suites.runner_ids import EXIT_STATUS

_FATAL = {
    128 + each: each.name
    for each in signal.Signals
    if each.name[3:] in ["ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "SEGV"]
}
_MAX_LINE = 1 << 24
_LAST_WORDS = 20_000


def keep_results(machines: BatchMachines, job: str) -> None:
    """Archives the job's results as reports, and notes whether a program died in it."""
    lease, suite = machines.lease, machines.lease.suite
    keep_reports(machines, job)
    if job in lease.progress.deaths:
        return
    if suite.reports and not (suite.runner or suite.harness.printed or suite.diffs):
        # Its death is known without a look at the machine, which most suites would pay for.
        death = _killed(lease.progress.exit if job == "test" else machines.primary.control.status(job).code)
        lease.progress.deaths = {**lease.progress.deaths, job: death}
        return
    with shelf_for(lease, machines.primary) as shelf:
        run = _Run(machines, job, shelf)
        death = run.keep()
        lease.progress.deaths = {**lease.progress.deaths, job: death}
        problems = lease.progress.reports[job] + run.problems
        if death == "":  # the errored test explains it
            problems = [problem for problem in problems if not problem.startswith("no report matches")]
        lease.progress.reports = {**lease.progress.reports, job: problems}
        record_files(lease, list(shelf.rows.values()))


class _Run:
    def __init__(self, machines: BatchMachines, job: str, shelf: Shelf) -> None:
        self.lease, self.job, self.shelf = machines.lease, job, shelf
        self.control, self.folder = machines.primary.control, folder_of(machines, job)
        self.runner, self.status = self.lease.suite.harness, self.control.status(job)
        self.problems: list[str] = []

    def keep(self) -> str | None:
        """How a program died outside any test, or "" if one died in a test, or None if none did."""
        suite = self.lease.suite
        reported, unplaced = self._reports(), None
        if suite.is_judged_by_exit:
            found = self._by_exit()
        else:
            found, unplaced = self._printed()
        died = any(map(self.runner.died_in, [*found, *reported]))
        known = {case.id for case in reported}
        if fresh := [
            case
            for case in found
            if self.runner.died_in(case) or (case.id not in known and (died or case.red or not reported))
        ]:
            write_junit(fresh, path := self.shelf.scratch / "output.xml")
            self.shelf.keep("report", f"{self.job}/output.xml", path)
        if any(case.red for case in [*found, *reported]):
            for name, path in self._fresh([*suite.diffs, *self.runner.diffs]).items():
                self.shelf.keep("artifact", f"{self.job}/diffs/{name}", path)
        if suite.is_judged_by_exit or self.status.state is not JobState.EXITED:
            return None
        return unplaced or ("" if died else _killed(self.status.code))

    def _reports(self) -> list[Case]:
        suite = self.lease.suite
        if suite.reports or not suite.runner:
            return reports_of(self.lease, self.job).cases
        files = self._fresh(list(self.runner.reports or [f"{self.folder}/reports"]))
        for name, path in files.items():
            self.shelf.keep("report", f"{self.job}/{name}", path)
        return read_reports(files.values()).cases

    def _fresh(self, patterns: list[str]) -> dict[str, Path]:
        """Older files are an earlier job's, or came with the checkout."""
        if not patterns:
            return {}
        fetched = self.control.fetch(patterns, self.shelf.scratch / "fetched", MAX_REPORT_BYTES)
        self.lease.confirm()
        self.problems += [
            f"{file.label} could not be read" for file in (*fetched.oversized, *fetched.unreadable)
        ]
        return {
            file.name.rpartition(f"/private/{self.job}/")[2]: path
            for path, file in fetched.copied.items()
            if file.mtime >= (self.status.started or 0)
        }

    def _printed(self) -> tuple[list[Case], str | None]:
        cases: list[Case] = []
        journal = self.runner.journal
        files = self._fresh([f"{self.folder}/{journal}"]).values() if journal else self._log()
        try:
            cases.extend(self.runner.read(line for file in files for line in _lines(file)))
        except UnfinishedReport as error:
            return cases, f"a program stopped outside any test ({error})"
        except BrokenReport as error:
            self.problems.append(f"the command's output has {error}")
        for case in cases if journal else ():
            if self.runner.died_in(case):
                said = (clip(str(Output(_lines(log))), _LAST_WORDS) for log in self._log())
                case.text = "\n".join([*said, UNFINISHED])
        return cases, None

    def _log(self) -> Iterator[Path]:
        """Fetched only if it is read, and masked first, since a secret may be cut in two with the text."""
        logs = self.control.fetch_logs(self.shelf.scratch / "logs", MAX_LOG_BYTES, only=self.job)
        for path in logs.values():
            self.lease.masker.copy(path, masked := path.with_suffix(".masked"))
            yield masked

    def _by_exit(self) -> list[Case]:
        from failure_analysis.logs.evidence import cause_line
        from failure_analysis.logs.lines import without_stamp

        if self.status.state is not JobState.EXITED:
            return []
        case = Case(self.lease.suite.name, self._exit_name(), Status.PASSED, _duration(self.status))
        for log in self._log() if self.status.code else ():
            cause = cause_line(log)
            case.message = without_stamp(cause.text).strip() if cause else ""
            case.text = str(Output(_lines(log)))
        if code := self.status.code:
            case.status = Status.ERRORED if code in _FATAL else Status.FAILED
            how, last = (
                _killed(code) or f"the command exited with status {code}",
                case.text.rpartition("\n")[2],
            )
            case.message = case.message or (f"{how} after: {last[:200]}" if last else how)
        return [case]

    def _exit_name(self) -> str:
        """A part of the suite that passes must not look like the whole of it recovering."""
        from testyard.pipeline.requested_tests import tests_of

        batch = self.lease.batch
        if batch.shards > 1:
            return f"shard {batch.shard} of {batch.shards} {EXIT_STATUS}"
        return EXIT_STATUS if tests_of(self.lease) in (None, [EXIT_STATUS]) else f"some tests {EXIT_STATUS}"


def _killed(code: int | None) -> str | None:
    return f"the command was killed by {_FATAL[code]}" if code in _FATAL else None


def _duration(status: JobStatus) -> float:
    return (status.ended or 0) - (status.started or 0)


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(_MAX_LINE):
            yield line.rstrip("\n")


def results_of(lease: Lease, job: str) -> Reports:
    """One job's results, each failure with its diff."""
    reports, suite = reports_of(lease, job), lease.suite
    if suite.runner:  # Gradle reports a test that its process died in as skipped
        dead = {case.id for case in reports.cases if case.red and suite.harness.died_in(case)}
        cases = [case for case in reports.cases if not (case.status is Status.SKIPPED and case.id in dead)]
        for case in cases if len(cases) < len(reports.cases) else ():
            if case.id in dead:
                case.set_scope("")  # it had been told apart from its skipped twin
        reports = replace(reports, cases=cases, counts=Counts.of(cases))
    if reports.counts.red and (suite.diffs or suite.printed or suite.harness.diffs):
        diffs = dict(pair for path in _diff_files(lease, job) for pair in diffs_by_test(_lines(path)))
        for case in reports.cases:
            if case.red:
                diff = diffs.get(case.name) or diffs.get(case.name.rpartition(".")[2])
                case.text = diff or case.text
                case.message = what_differs(case.text) or case.message
    return reports


def _diff_files(lease: Lease, job: str) -> list[Path]:
    kept = select(artifacts.c.key).where(
        artifacts.c.batch_id == lease.batch.id, artifacts.c.name.contains(f"/{job}/diffs/")
    )
    with lease.yard.store.read() as conn:
        return [lease.yard.archive.local(key) for key in conn.scalars(kept).all() if key]


def batch_results(lease: Lease) -> Reports:
    """The results of the tests' first run, and of the runs that a crash made necessary."""
    first = results_of(lease, "test")
    if not lease.progress.rests:
        return first
    cases, problems = list(first.cases), list(first.problems)
    for number in range(lease.progress.rests):
        later = results_of(lease, f"rest-{number + 1}")
        again = {case.id for case in later.cases}
        cases = [case for case in cases if not (case.status is Status.SKIPPED and case.id in again)]
        known = {case.id for case in cases}
        why = {case.id: case.text for case in later.cases if case.red}
        for case in cases:
            case.text = case.text or (why.get(case.id, "") if case.red else "")
        cases += [case for case in later.cases if case.id not in known]
        problems += later.problems
    return replace(first, cases=cases, problems=problems, counts=Counts.of(cases))


def unplaced_death(lease: Lease) -> str | None:
    """How a program died outside any test, unless a later run met the crash again and named its test."""
    jobs = ["test", *(f"rest-{number + 1}" for number in range(lease.progress.rests))]
    deaths = [death for job in jobs if (death := lease.progress.deaths.get(job)) is not None]
    return deaths[-1] or None if deaths else None
