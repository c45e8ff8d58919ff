"""A codemap's sessions, as the control plane sees them."""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from diagnosis_agent.protocol import Ending
from diagnosis_agent.tools import clip
from testyard.agent_tasks.attempt import Attempt
from testyard.code_tasks.briefing import RepositoryKind
from testyard.code_tasks.stages import Source
from testyard.core.yard import Yard


class CodemapKind(RepositoryKind):
    profile = "codemap"

    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        briefing = self.brief(yard, attempt, Source(**attempt.spec).base, inputs)
        earlier = (
            f"Asked: {clip(s.request, 1000)}\nOutcome: {clip(s.summary, 2000)}" for s in attempt.earlier[-3:]
        )
        return briefing.model_dump(mode="json") | {"memory": "\n\n".join(earlier)}

    def finish(self, yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
        """The map is the session's result, which is stored already."""


KIND = CodemapKind()
