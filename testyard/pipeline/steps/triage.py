"""Reads the reports, decides the batch's outcome, and hands its failures on to be grouped."""

from dataclasses import asdict
from functools import partial

from testyard.batches.states import Outcome, Step
from testyard.pipeline import requested_tests
from testyard.pipeline.archiving import reports_of
from testyard.pipeline.ending import blame_machines
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines
from testyard.pipeline.outcome import doubts_about, judge
from testyard.suites.runner_ids import runner_id, without_result
from testyard.triage.intake import BatchFailure, take_in


def triage(lease: Lease) -> bool:
    yard, batch, pattern = lease.yard, lease.batch, lease.suite.id_pattern
    reports = reports_of(lease, "test")
    folder = f"batches/{batch.id}/"
    problems = [*lease.progress.reports.get("test", ())]
    problems += [str(problem).split(folder, 1)[-1] for problem in reports.problems]
    problems = [lease.masker.mask(problem) for problem in problems]
    requested = requested_tests.tests_of(lease)
    facts = reports.counts, problems, requested and without_result(pattern, requested, reports.cases)

    if lease.ending.is_clean and judge(lease.ending, *facts)[0] is not Outcome.PASSED:
        # The command hid its failure from its exit status, so the machines have not been looked at yet.
        if (examined := blame_machines(BatchMachines(lease), lease.ending)) is None:
            return False
        lease.progress.ending = examined
        lease.save()
    ending = lease.ending
    outcome, reason = judge(ending, *facts)
    # Red tests explain a red batch, unless something else went wrong as well.
    explained = reports.counts.red and not ending.outcome and not doubts_about(ending, *facts)
    reruns = (reports_of(lease, f"rerun-{n + 1}") for n in range(lease.progress.reruns))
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
    outcome, reason = judge(ending, *facts, excused=intake.excused)
    if intake.flaky and explained:
        reason += f" ({intake.flaky} of them flaky)"
    following = Step.SETTLE if outcome is Outcome.PASSED else Step.DIAGNOSE
    lease.go(following, outcome=outcome, reason=reason, counts=asdict(intake.counts))
    return True
