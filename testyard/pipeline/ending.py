"""How a batch's work on its machines came to an end, before any report is read."""

from pydantic import BaseModel

from testyard.batches.states import Outcome


class Ending(BaseModel, frozen=True, defer_build=True):
    outcome: Outcome | None = None  # None: the command ran to its end, so its reports decide
    reason: str = ""
    machine: str | None = None
    job: str | None = None
    code: int | None = None
    suspects: list[str] = []  # machines that a retry avoids
    rebooted: list[str] = []
    final: bool = False  # an infrastructure error that other machines would not mend

    @property
    def is_clean(self) -> bool:
        return self.outcome in (None, Outcome.PASSED) and not self.code


class Ended(Exception):
    """Raised by whichever step sees the end first."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending
