"""A batch's states, the steps within them, and how it can end."""

from enum import StrEnum


class State(StrEnum):
    WAITING = "waiting"
    ACQUIRING = "acquiring"
    RUNNING = "running"
    TRIAGING = "triaging"
    DONE = "done"
    CANCELLED = "cancelled"


ENDED = (State.DONE, State.CANCELLED)
LIVE = tuple(state for state in State if state not in ENDED)

MOVES = {
    State.WAITING: {State.ACQUIRING, State.DONE, State.CANCELLED},
    State.ACQUIRING: {State.WAITING, State.RUNNING, State.DONE, State.CANCELLED},
    State.RUNNING: {State.TRIAGING, State.CANCELLED},
    State.TRIAGING: {State.DONE, State.CANCELLED},
    State.DONE: set(),
    State.CANCELLED: set(),
}


class Step(StrEnum):
    """What is due next, in order. A batch has ended, and has its outcome, before it is cleaned."""

    BUILD = "build"
    ADMIT = "admit"
    ACQUIRE = "acquire"
    LAUNCH = "launch"
    WATCH = "watch"
    COLLECT = "collect"
    TRIAGE = "triage"
    DIAGNOSE = "diagnose"
    SETTLE = "settle"
    CLEAN = "clean"
    FINISHED = "finished"

    def before(self, other: Step) -> bool:
        return list(Step).index(self) < list(Step).index(other)


UNFINISHED = tuple(Step)[:-1]


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    BUILD_FAILED = "build_failed"
    TIMED_OUT = "timed_out"
    INFRASTRUCTURE_ERROR = "infrastructure_error"
    NO_RESULTS = "no_results"


class Origin(StrEnum):
    MANUAL = "manual"
    PLAN = "plan"
    RERUN = "rerun"
    MERGE_REQUEST = "merge_request"
    BISECTION = "bisection"
    CODE_TASK = "code_task"
    PATCH = "patch"  # or other parameters
    REPEAT = "repeat"
    UPLOAD = "upload"
    LOAN = "loan"


class AdvancedBy(StrEnum):
    """Who calls `advance`. The worker takes over from any caller that falls silent."""

    WORKER = "worker"  # itself, or through an Airflow run that it triggers
    AIRFLOW = "airflow"  # the run named on the batch
    CALLER = "caller"  # `testyard run`
