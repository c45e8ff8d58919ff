"""The states of an attempt. A session has its last attempt's state, and a task its last session's."""

from enum import StrEnum


class State(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


UNFINISHED = (State.PENDING, State.RUNNING)

MOVES = {
    State.PENDING: {State.RUNNING, State.FAILED, State.STOPPED},
    State.RUNNING: {State.SUCCEEDED, State.FAILED, State.STOPPED},
}


class Visibility(StrEnum):
    PROJECT = "project"
    PRIVATE = "private"  # its owner, its collaborators and the project's maintainers
