"""Reads the reports, decides the batch's outcome, and hands its failures on to be grouped."""

from dataclasses import asdict
from functools import partial

from testyard.batches.states import Origin, Outcome, Step
from testyard.pipeline import requested_tests
from testyard.pipeline.ending import blame_machines
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines
from testyard.pipeline.outcome import doubts_about, judge
from testyard.pipeline.results import batch_results, results_of, unplaced_death
from testyard.pipeline.unseen import sandbox_advice
from testyard.suites.runner_ids import runner_id
from testyard.triage.intake import BatchFailure, take_in


def triage(lease: Lease) -> bool:
    if lease.batch.is_loan:  # Its machines could not be made ready, which only their borrower needs to know.
        broken = lease.ending.outcome is Outcome.INFRASTRUCTURE_ERROR
        reason = lease.ending.reason.removesuffix(", so no test ran")
        lease.go(
            Step.SETTLE, outcome=Outcome.INFRASTRUCTURE_ERROR if broken else Outcome.FAILED, reason=reason
        )
        return True
    yard, batch, pattern = lease.yard, lease.batch, lease.suite.id_pattern
    reports = batch_results(lease)
    folder = f"batches/{batch.id}/"
    problems = [*lease.progress.reports.get("test", ())]
    problems += [str(problem).split(folder, 1)[-1] for problem in reports.problems]
    problems += filter(None, [lease.progress.unrun])
    # Without a runner, a crash that leaves no failure already shows in the exit status or a missing report.
    if death := unplaced_death(lease) if reports.counts.red or not lease.suite.reports else None:
        problems.insert(0, death)
    problems = [lease.masker.mask(problem) for problem in problems]
    # A bisection runs old commits, which may lack some of today's tests.
    missing = None if batch.origin is Origin.BISECTION else requested_tests.unanswered(lease, reports.cases)
    facts = reports.counts, problems, missing

    if lease.ending.is_clean and judge(lease.ending, *facts)[0] is not Outcome.PASSED:
        # The command hid its failure from its exit status, so the machines have not been looked at yet.
        if (examined := blame_machines(BatchMachines(lease), lease.ending)) is None:
            return False
        lease.progress.ending = examined
        lease.save()
    ending = lease.ending
    outcome, reason = judge(ending, *facts, died=bool(death))
    # Red tests explain a red batch, unless something else went wrong as well.
    explained = reports.counts.red and not ending.outcome and not doubts_about(ending, *facts)
    reruns = [results_of(lease, f"rerun-{n + 1}") for n in range(lease.progress.reruns)]
    intake = take_in(
        yard,
        batch.id,
        reports.cases,
        reruns=[case for each in reruns for case in each.cases],
        runner_id=partial(runner_id, pattern),
        failure=None if explained or outcome is Outcome.PASSED else BatchFailure(outcome, reason),
        masker=lease.masker,
        guard=lease.guard,
    )
    outcome, reason = judge(ending, *facts, excused=intake.excused, died=bool(death))
    if intake.flaky and explained:
        reason += f" ({intake.flaky} of them flaky)"
    if ignored := requested_tests.ignored_request(lease, reports.cases, reruns[0].cases if reruns else []):
        reason = f"{reason}; {ignored}" if reason else ignored
    if lease.progress.deaths.get("test") == "" and lease.progress.unrun is None and not ending.outcome:
        reason += "; a program died, and without `runner` or `list_tests` any tests after it are not run"
    failed_untrusted = outcome is not Outcome.PASSED and not batch.trusted
    if failed_untrusted and (advice := sandbox_advice(yard, lease.suite)):
        reason += f"; {advice}"
    following = Step.SETTLE if outcome is Outcome.PASSED else Step.DIAGNOSE
    lease.go(following, outcome=outcome, reason=reason, counts=asdict(intake.counts))
    return True
