"""A codemap for an evaluation. It is given no knowledge, which could hold an earlier map of the same code."""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from diagnosis_agent.code.contract import CHECKOUT, Briefing
from testyard.agent_tasks.attempt import Attempt
from testyard.core.yard import Yard
from testyard.evaluation.kinds import EvaluationKind
from testyard.git.checkouts import checkout_tar

NAME = "eval-codemap"


class Exploration(BaseModel, frozen=True):
    repository: str
    commit: str
    workspace: str | None  # where the agent will find the commit; None if it must be sent
    image: str | None


class ExplorationKind(EvaluationKind):
    profile = "codemap"

    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        spec = Exploration(**attempt.spec)
        if not spec.workspace:
            shutil.copyfile(checkout_tar(yard, spec.repository, spec.commit), inputs / CHECKOUT)
        briefing = Briefing(request=attempt.request, commit=spec.commit, workspace=spec.workspace)
        return briefing.model_dump(mode="json")


KIND = ExplorationKind()
