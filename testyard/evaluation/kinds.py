"""What an evaluation's tasks have in common: they leave nothing behind but their answer."""

from sqlalchemy import Connection

from diagnosis_agent.protocol import Ending
from testyard.agent_tasks.attempt import Attempt
from testyard.agent_tasks.kinds import Kind
from testyard.core.yard import Yard
from testyard_base.errors import Conflict


class EvaluationKind(Kind):
    def finish(self, yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
        """The run reads the session's result."""

    def check_follow_up(self, yard: Yard, conn: Connection, task_id: int) -> None:
        raise Conflict(f"task {task_id} is a part of an evaluation, which takes no follow-up")
