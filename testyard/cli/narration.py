"""Tells a person at a terminal how a submission is getting on, and how it ended."""

import textwrap
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from machine_pool.states import OUT_OF_SERVICE, MachineState
from testyard.batches.batch import Batch
from testyard.batches.queries import SubmissionResult, get_submission, list_batches
from testyard.batches.queue import list_queue
from testyard.batches.repetitions import failure_rate
from testyard.batches.states import Origin, Outcome, State, Step
from testyard.cli.crashes import say_crash
from testyard.cli.output import note, print_json, say, when
from testyard.cli.suspects import say_lineup
from testyard.core.paging import MAX_LIMIT
from testyard.machines.overview import list_pools
from testyard.triage.clusters import Source
from testyard.triage.submission_causes import Cause, submission_causes

EXIT_STATUS = {Outcome.PASSED: 0, Outcome.FAILED: 1}
OTHER_OUTCOME = 3
MAX_CAUSES = 20
EXPLAIN_EVERY_SECONDS = 10
_SET_ASIDE = (MachineState.PRESERVED, *OUT_OF_SERVICE)


class Narrator:
    """`call` runs a use case. Progress goes to standard error, and the result to standard output."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call
        self._told: dict[int, str] = {}
        self._explained: dict[int, str] = {}
        self._explained_at = time.monotonic()

    def tell(self, submission_id: int) -> bool:
        """Prints what has changed. True once the submission has ended."""
        ended: bool = self._call(get_submission, submission_id).ended
        batches: list[Batch] = self._call(list_batches, submission_id=submission_id, limit=MAX_LIMIT).items
        for batch in reversed(batches):
            if self._told.get(batch.id) != (news := _news(batch)) and news:
                self._told[batch.id] = news
                _note(batch, news)
        if time.monotonic() > self._explained_at + EXPLAIN_EVERY_SECONDS:
            self._explain([batch for batch in reversed(batches) if batch.state is State.WAITING])
        return ended

    def _explain(self, waiting: list[Batch]) -> None:
        """Says why the first of them waits, since it may be waiting for a person."""
        self._explained_at = time.monotonic()
        for batch in waiting[:1]:
            if (why := self._why_waiting(batch)) and self._explained.get(batch.id) != why:
                self._explained[batch.id] = why
                _note(batch, why)

    def _why_waiting(self, batch: Batch) -> str:
        if batch.step is Step.BUILD:
            return "" if batch.build_id else "not taken up yet; it needs `testyard up`, or a worker"
        queue = self._call(list_queue, batch.pool)
        why = next((f"still waiting: {each.message}" for each in queue if each.batch_id == batch.id), "")
        machines = {pool.name: pool.machines for pool in self._call(list_pools)}.get(batch.pool, {})
        aside = ", ".join(f"{machines[state]} {state}" for state in _SET_ASIDE if machines.get(state))
        return f"{why} ({aside}: see `testyard pool list`)" if why and aside else why

    def conclude(self, submission_id: int, as_json: bool, against: int | None = None) -> int:
        """Prints the outcome and the failures by cause, and returns the exit status."""
        result: SubmissionResult = self._call(get_submission, submission_id)
        if as_json:
            print_json(self.conclusion(submission_id, against))
        else:
            self._say_conclusion(result, against)
        return EXIT_STATUS.get(result.outcome, OTHER_OUTCOME) if result.outcome else OTHER_OUTCOME

    def conclusion(self, submission_id: int, against: int | None = None) -> dict[str, object]:
        result: SubmissionResult = self._call(get_submission, submission_id)
        return {
            "outcome": result.outcome or State.CANCELLED,
            "counts": result.counts,
            "clusters": [each for each in self._call(submission_causes, submission_id) if not each.overcome],
            "batches": result.batches,
            **{key: found for key, (found, _) in self._findings(result, against).items()},
        }

    def _say_conclusion(self, result: SubmissionResult, against: int | None) -> None:
        causes: list[Cause] = self._call(submission_causes, result.id)
        outcome, findings = result.outcome or State.CANCELLED, self._findings(result, against)
        for cause in causes[:MAX_CAUSES]:
            _show(cause)
        if len(causes) > MAX_CAUSES:
            say(f"\n{len(causes) - MAX_CAUSES} smaller causes are left out; --json has them all.")
        counts = ", ".join(f"{count} {status}" for status, count in result.counts.items() if count)
        colour = "green" if outcome is Outcome.PASSED else "red"
        heading = outcome.replace("_", " ").capitalize()
        say(f"\n{heading}: {counts}" if counts else f"\n{heading}", colour=colour, bold=True)
        for _, words in findings.values():
            say(words)
        if causes:
            self._suggest(causes[0], result)

    def _findings(self, result: SubmissionResult, against: int | None) -> dict[str, tuple[object, str]]:
        """What a repeated or patched run adds to its outcome, as data and in words."""
        if result.origin is Origin.REPEAT:
            rate = self._call(failure_rate, result.id, against)
            return {"failure_rate": (rate, f"Submission {result.id}. {rate.summary}")}
        if result.origin is not Origin.PATCH:
            return {}
        from testyard.merge_requests.patches import compare_with_base
        from testyard.merge_requests.verdict import Blame

        verdict = self._call(compare_with_base, result.id)
        base = result.batches[0].branch or "its base"
        lines = [f"Against {base}: {verdict.summary}."]
        headings = {Blame.NEW: "New", Blame.ON_BASE: "Already failing", Blame.FLAKY: "Known flaky"}
        for blame, heading in headings.items():
            if tests := [failure.test for failure in verdict.blamed(blame)]:
                more = f", and {len(tests) - 5} more" if tests[5:] else ""
                lines.append(f"  {heading}: {', '.join(tests[:5])}{more}")
        return {"against_base": (verdict, "\n".join(lines))}

    def _suggest(self, cause: Cause, result: SubmissionResult) -> None:
        from testyard.machines.preserving import list_holds

        say(f"Next: `testyard cluster show {cause.id}`, or `testyard batch log {cause.batch_ids[0]}`.")
        mine = {batch.id for batch in result.batches}
        for hold in self._call(list_holds).items:
            if hold.batch_id in mine and hold.logins:
                say(
                    f"Preserved until {when(hold.expires_at)}: {', '.join(hold.logins)}. Log in as "
                    f"`testyard pool holds` shows; `testyard pool release {hold.batch_id}` ends the hold."
                )


def _note(batch: Batch, news: str) -> None:
    note(f"{datetime.now(UTC).astimezone():%H:%M:%S}  #{batch.id:<3} {batch.title}: {news}")


def _news(batch: Batch) -> str:
    if batch.ended:
        retry = f"batch {batch.retried_by} tries other machines" if batch.retried_by else ""
        return "; ".join(filter(None, [batch.status, batch.reason, retry]))
    if batch.step is Step.BUILD:
        return f"waiting for its build, #{batch.build_id}" if batch.build_id else ""
    return {State.WAITING: "waiting for machines", State.RUNNING: "running"}.get(batch.state, "")


def _show(cause: Cause) -> None:
    size = f"{len(cause.tests)} test{'s' * (len(cause.tests) > 1)}, " if cause.tests else ""
    say(f"\nCluster {cause.id} ({size}{cause.mark}): {cause.title}", bold=True)
    if report := cause.diagnosis:
        source = "a person's verdict" if cause.source is Source.PERSON else report.model or "rules, no model"
        source = f"known issue {cause.known_issue_id}" if cause.known_issue_id else source
        say(textwrap.indent(textwrap.fill(f"{report.verdict.label} ({source}). {report.summary}", 100), "  "))
        for citation in (*report.evidence[:2], *report.source[:1]):
            say(f"  see {citation.file}, lines {citation.first} to {citation.last}")
        say_crash(report.crash)
    for test in cause.tests[:3]:
        say(f"    {test}")
    if len(cause.tests) > 3:
        say(f"    and {len(cause.tests) - 3} more")
    say_lineup(cause.lineup, in_full=False)
