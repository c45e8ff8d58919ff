"""The kinds of task that an evaluation starts. They leave nothing behind but their answer."""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection

from diagnosis_agent.code.contract import CHECKOUT, Briefing
from diagnosis_agent.diagnose.case import Case, Pace, SearchVerdicts
from diagnosis_agent.diagnose.logs import Logs
from diagnosis_agent.protocol import Ending
from failure_analysis.diagnosis import Diagnosis
from testyard.agent_tasks.attempt import Attempt, add_trace
from testyard.agent_tasks.kinds import Kind
from testyard.code_tasks.validation import check_source_may_be_sent
from testyard.core.yard import Yard
from testyard.diagnoses.kind import RUNBOOK_CHARACTERS
from testyard.git.checkouts import checkout_tar
from testyard.knowledge.references import knowledge_for
from testyard_base import bm25
from testyard_base.errors import Conflict

CODEMAP_KIND = "eval-codemap"
DIAGNOSIS_KIND = "eval-diagnosis"
CITATIONS_CHECKED = "Citations checked"
FAILURE_FILE = "failures/report.txt"


class EvaluationKind(Kind):
    def finish(self, yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
        """The run reads the session's result."""

    def check_follow_up(self, yard: Yard, conn: Connection, task_id: int) -> None:
        raise Conflict(f"task {task_id} is a part of an evaluation, which takes no follow-up")


class Exploration(BaseModel, frozen=True):
    repository: str
    commit: str
    workspace: str | None  # where the agent will find the commit; None if it must be sent
    image: str | None


class ExplorationKind(EvaluationKind):
    """A codemap. It is given no knowledge, which could hold an earlier map of the same code."""

    profile = "codemap"

    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        check_source_may_be_sent(yard.settings)
        spec = Exploration(**attempt.spec)
        if not spec.workspace:
            shutil.copyfile(checkout_tar(yard, spec.repository, spec.commit), inputs / CHECKOUT)
        briefing = Briefing(request=attempt.request, commit=spec.commit, workspace=spec.workspace)
        return briefing.model_dump(mode="json")


class Replay(BaseModel, frozen=True):
    """It does not hold the true verdict."""

    title: str
    logs: list[tuple[str, str]]  # names and keys in the archive; MySQL would sort a mapping
    last_passing_logs: list[tuple[str, str]]
    facts: list[tuple[str, Any]]
    rules: Diagnosis
    history: list[str]
    pace: Pace

    def open(self, yard: Yard) -> Logs:
        listed = (self.logs, self.last_passing_logs)
        failing, passing = ({name: yard.archive.local(key) for name, key in keys} for keys in listed)
        return Logs(failing, passing, focus=[self.title])

    def verdicts_like(self, query: str, limit: int) -> list[str]:
        ranked = bm25.rank(query, self.history, limit) if self.history else []
        return [self.history[position] for position, _ in ranked]


class ReplayKind(EvaluationKind):
    """A diagnosis of a case. It sees the case's logs and history, and never the store's verdicts."""

    profile = "diagnose"

    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        replay = Replay(**attempt.spec)
        logs = replay.open(yard)
        return Case(
            logs=list(logs.files),
            evidence=logs.evidence(),
            rules=replay.rules,
            snapshot=dict(replay.facts),
            past_verdicts=replay.verdicts_like(replay.title, 5),
            runbooks=knowledge_for(
                yard, attempt.project, replay.title, max_chars=RUNBOOK_CHARACTERS
            ).render(),
            questions=["compare_with_last_pass"] * bool(logs.baselines) + ["search_verdicts"],
            pace=replay.pace,
            workers=yard.settings.agent.diagnosis.workers
            if len(logs.files.keys() - {FAILURE_FILE}) > 1
            else 0,
        ).model_dump(mode="json")

    def answer(self, yard: Yard, attempt: Attempt, name: str, arguments: dict[str, Any]) -> Any:
        replay = Replay(**attempt.spec)
        if name == "search_verdicts":
            found = replay.verdicts_like(SearchVerdicts(**arguments).query, 10)
            return "\n".join(found) or "No past verdict matches."
        answer = replay.open(yard).answer(name, **arguments)
        if name == "check_citations":  # a report keeps only true citations, so they are counted here
            counts = {"valid": len(answer["true"]), "offered": len(arguments["citations"])}
            with yard.store.write() as conn:
                add_trace(conn, attempt.id, "test", CITATIONS_CHECKED, "\n".join(answer["faults"]), **counts)
        return answer


EXPLORATION, REPLAY = ExplorationKind(), ReplayKind()
