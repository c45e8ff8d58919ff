"""The nightly run of the configured cases."""

from itertools import islice

from testyard.core.yard import Yard
from testyard.evaluation.comparing import compare
from testyard.evaluation.files import read_record
from testyard.evaluation.folders import EvaluationRun, runs
from testyard.evaluation.planning import RunRequest, create_run
from testyard.evaluation.records import Summary

RUNS_LOOKED_BACK = 100


def nightly_run(yard: Yard, key: str) -> EvaluationRun:
    """The same key gives the same run, so that a retried task resumes it."""
    _baseline(yard)  # a bad one is named before tokens are spent
    recent = islice(runs(yard.settings), RUNS_LOOKED_BACK)
    return next((run for run in recent if run.config.key == key), None) or create_run(
        yard, RunRequest(label="nightly", key=key)
    )


def faults(yard: Yard, summary: Summary) -> list[str]:
    """What is past the gates or, with no baseline, the cases that failed."""
    if baseline := _baseline(yard):
        return compare(baseline, summary, yard.settings.evaluation.gates).failures
    return [f"failed: {result.case}: {result.error}" for result in summary.results if result.error]


def _baseline(yard: Yard) -> Summary | None:
    named = yard.settings.evaluation.baseline
    return read_record(yard.settings.path(named), Summary) if named else None
