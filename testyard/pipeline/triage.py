"""The steps that read what a batch left: its outcome, its clusters and their diagnoses."""

from dataclasses import asdict
from functools import partial

from testyard.batches.states import Outcome, Step
from testyard.core.store import clock
from testyard.pipeline import requested_tests
from testyard.pipeline.collect import reports_of
from testyard.pipeline.lease import Lease
from testyard.pipeline.outcome import doubts_about, judge
from testyard.pipeline.running import blame_machines, machines_of
from testyard.suites.runner_ids import runner_id, without_result
from testyard.triage.intake import BatchFailure, take_in


def triage(lease: Lease) -> bool:
    yard, batch, pattern = lease.yard, lease.batch, lease.suite.id_pattern
    reports = reports_of(lease, "test")
    folder = f"batches/{batch.id}/"
    problems = [*lease.progress.get("reports", {}).get("test", ())]
    problems += [str(problem).split(folder, 1)[-1] for problem in reports.problems]
    requested = requested_tests.tests_of(lease)
    facts = reports.counts, problems, requested and without_result(pattern, requested, reports.cases)

    if lease.ending.is_clean and judge(lease.ending, *facts)[0] is not Outcome.PASSED:
        # The command hid its failure from its exit status, so the machines have not been looked at yet.
        if (examined := blame_machines(machines_of(lease), lease.ending)) is None:
            return False
        lease.remember(ending=examined.model_dump())
    ending = lease.ending
    outcome, reason = judge(ending, *facts)
    # Red tests explain a red batch, unless something else went wrong as well.
    explained = reports.counts.red and not ending.outcome and not doubts_about(ending, *facts)
    reruns = (reports_of(lease, f"rerun-{n + 1}") for n in range(lease.progress.get("reruns", 0)))
    intake = take_in(
        yard,
        batch.id,
        reports.cases,
        reruns=[case for each in reruns for case in each.cases],
        runner_id=partial(runner_id, pattern),
        failure=None if explained or outcome is Outcome.PASSED else BatchFailure(outcome, reason),
        guard=lease.guard,
    )
    outcome, reason = judge(ending, *facts, excused=intake.excused)
    if intake.flaky and explained:
        reason += f" ({intake.flaky} of them flaky)"
    following = Step.SETTLE if outcome is Outcome.PASSED else Step.DIAGNOSE
    lease.go(following, outcome=outcome, reason=reason, counts=asdict(intake.counts))
    return True


def diagnose(lease: Lease) -> bool:
    """Keeps the machines as they failed while the agent looks, but no longer than the window."""
    from testyard.agent_tasks.automatic import diagnosing
    from testyard.diagnoses.requesting import request_diagnoses

    yard, batch_id = lease.yard, lease.batch.id
    if "diagnose_until" not in lease.progress:
        request_diagnoses(yard, batch_id)
        window_ends = yard.store.now() + yard.settings.batches.diagnosis_window
        lease.remember(diagnose_until=min(window_ends, machines_of(lease).work_until))
    with yard.store.read() as conn:
        if diagnosing(conn, batch_id) and clock(conn) < lease.progress["diagnose_until"]:
            return False
    lease.go(Step.SETTLE)
    return True
