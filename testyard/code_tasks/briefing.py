"""What code tasks and codemaps both give a session: a checkout, and knowledge."""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from diagnosis_agent.code.contract import CHECKOUT, Briefing
from testyard.agent_tasks.attempt import Attempt
from testyard.agent_tasks.kinds import Kind
from testyard.code_tasks.stages import Source
from testyard.code_tasks.validation import check_source_may_be_sent
from testyard.core.yard import Yard
from testyard.git.checkouts import checkout_tar
from testyard.knowledge.references import contents_for, knowledge_for


class _Picked(BaseModel):
    question: str
    picks: list[str] | None


class RepositoryKind(Kind):
    def brief(self, yard: Yard, attempt: Attempt, commit: str, inputs: Path) -> Briefing:
        check_source_may_be_sent(yard.settings)
        source = Source(**attempt.spec)
        checkout = checkout_tar(yard, source.repository, commit)
        try:
            (inputs / CHECKOUT).hardlink_to(checkout)
        except OSError:  # another file system
            shutil.copyfile(checkout, inputs / CHECKOUT)
        if source.knowledge is not None:
            return Briefing(request=attempt.request, commit=commit, knowledge=source.knowledge)
        contents = contents_for(yard, attempt.project, attempt.request)
        return Briefing(request=attempt.request, commit=commit, contents=contents)

    def answer(self, yard: Yard, attempt: Attempt, name: str, arguments: dict[str, Any]) -> Any:
        if name != "knowledge":
            return super().answer(yard, attempt, name, arguments)
        asked = _Picked(**arguments)
        picks = asked.picks
        pick = None if picks is None else lambda _question, _contents: picks
        return knowledge_for(yard, attempt.project, asked.question, pick=pick).render()
