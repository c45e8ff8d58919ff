"""What differs between kinds of task, on the control plane's side."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection

from diagnosis_agent.protocol import Ending
from testyard.agent_tasks.attempt import Attempt
from testyard.core.yard import Yard
from testyard_base.errors import BadInput


class Kind(ABC):
    profile: Literal["diagnose", "code", "codemap"]

    @abstractmethod
    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        """Fills the empty folder `inputs`, and returns the job's input. A user's error refuses the task."""

    def answer(self, yard: Yard, attempt: Attempt, name: str, arguments: dict[str, Any]) -> Any:
        """The JSON-able answer to `Run.request`. The arguments come from a model: check them."""
        raise BadInput(f"a {attempt.kind} task cannot ask for {name!r}")

    @abstractmethod
    def finish(self, yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
        """Called once for a session, however it ends, in the transaction that ends it. Only write rows."""

    def catch_up(self, yard: Yard, task_id: int) -> None:  # noqa: B027
        """Learns from outside what `check_follow_up` needs to know. No transaction is open."""

    def check_follow_up(self, yard: Yard, conn: Connection, task_id: int) -> None:  # noqa: B027
        """Raises `Conflict` if the task cannot have another session now."""


def kind_named(yard: Yard, name: str) -> Kind:
    kind: Kind = yard.task_kind(name)
    return kind
