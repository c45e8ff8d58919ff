"""Diagnoses of past failures, against the verdicts that people gave, and beside the rules'."""

import time
from pathlib import Path

from diagnosis_agent.diagnose.case import Pace
from diagnosis_agent.diagnose.logs import Logs
from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.agent_tasks.creation import NewTask
from testyard.evaluation.agents import Agents, Layer
from testyard.evaluation.cases import DiagnosisCase
from testyard.evaluation.files import write_json
from testyard.evaluation.folders import TrialFolder
from testyard.evaluation.kinds import CITATIONS_CHECKED, DIAGNOSIS_KIND, FAILURE_FILE, Replay
from testyard.evaluation.records import Answer

CONFIDENT = 0.7


class DiagnosisLayer(Layer[DiagnosisCase]):
    def check(self, case: DiagnosisCase) -> list[str]:
        if not case.logs and not case.failure_text:
            return ["there is nothing to diagnose; give logs or failure_text"]
        files = (*case.logs.values(), *case.last_passing_logs.values())
        return [f"logs: {file} is not a file" for file in files if not Path(file).is_file()]

    def answer(self, case: DiagnosisCase, trial: TrialFolder, agents: Agents) -> Answer:
        from failure_analysis.rules.by_rules import Facts, diagnose

        started = time.monotonic()
        logs = Logs(_paths(case.logs), _paths(case.last_passing_logs))
        facts = Facts(failure_text=logs.masker.mask(case.failure_text), baselines=logs.baselines)
        rules = case.rules or diagnose(logs.files, facts)
        cited = (len(logs.check(rules.evidence).true), len(rules.evidence))
        if self.config.model:
            answer = self._by_the_agent(case, logs, rules, trial, agents)
        else:
            write_json(trial.raw, rules)
            trial.note("The rules' recorded diagnosis stands" if case.rules else "The rules read the logs")
            answer = Answer(diagnosis=rules, citations=cited, seconds=time.monotonic() - started)
        return answer.model_copy(update={"rules": rules, "rules_citations": cited})

    def score(self, case: DiagnosisCase, answer: Answer, trial: TrialFolder) -> dict[str, float]:
        return _scores("diagnosis", case.verdict, answer.diagnosis, answer.citations) | _scores(
            "rules", case.verdict, answer.rules, answer.rules_citations
        )

    def _by_the_agent(
        self, case: DiagnosisCase, logs: Logs, rules: Diagnosis, trial: TrialFolder, agents: Agents
    ) -> Answer:
        """In production the rules stand in for an agent that fails. Here they must not earn its score."""
        lent = f"evaluations/{self.config.started_at}/{case.id}/{trial.repeat}"
        try:
            outcome = agents.perform(trial, lambda: self._task(case, logs, rules, trial, lent))
        finally:
            self.yard.archive.remove(lent)
        checks = [
            trace.data for trace in outcome.traces if trace.title == CITATIONS_CHECKED and not trace.agent
        ]
        report = (
            None if outcome.answer.error else Diagnosis.model_validate(outcome.ending.result["diagnosis"])
        )
        citations = (sum(check["valid"] for check in checks), sum(check["offered"] for check in checks))
        return outcome.answer.model_copy(update={"diagnosis": report, "citations": citations})

    def _task(
        self, case: DiagnosisCase, logs: Logs, rules: Diagnosis, trial: TrialFolder, lent: str
    ) -> NewTask:
        """The logs go through the archive, since whoever supervises a pod cannot see the case's folder."""

        def archived(folder: str, files: dict[str, Path]) -> list[tuple[str, str]]:
            keys = [(name, f"{lent}/{folder}/{n}{files[name].suffix}") for n, name in enumerate(files)]
            for name, key in keys:
                self.yard.archive.put(key, files[name])
            return keys

        files, settings = dict(logs.files), self.yard.settings.agent.diagnosis
        if case.failure_text:
            trial.root.mkdir(parents=True, exist_ok=True)
            (failure := trial.root / "failure.txt").write_text(
                logs.masker.mask(case.failure_text), "utf-8", "replace"
            )
            files = {FAILURE_FILE: failure, **files}
        replay = Replay(
            title=case.question,
            logs=archived("failing", files),
            last_passing_logs=archived("passing", dict(logs.baselines)),
            facts=list(({"error": case.question} | case.facts).items()),
            rules=rules,
            history=case.history,
            pace=Pace.model_validate(settings, from_attributes=True),
        )
        return NewTask(
            kind=DIAGNOSIS_KIND,
            project=self.config.project,
            title=f"Evaluation {self.config.id}: {case.id}",
            request="",
            spec=replay.model_dump(mode="json"),
            limits=replay.pace.limits(settings.timeout, settings.tokens, settings.cost_usd),
            pod_profile=self.pod_profile("diagnosis"),
        )


def _paths(files: dict[str, str]) -> dict[str, Path]:
    return {name: Path(file) for name, file in files.items()}


def _scores(
    who: str, truth: Verdict, report: Diagnosis | None, citations: tuple[int, int]
) -> dict[str, float]:
    right = report is not None and report.verdict is truth
    undecided = report is None or report.verdict is Verdict.INCONCLUSIVE
    sure = report is not None and report.confidence >= CONFIDENT
    scores = {
        f"{who}_accuracy": float(right),
        f"{who}_inconclusive": float(undecided),
        f"{who}_confidently_wrong": float(sure and not right and not undecided),
    }
    valid, offered = citations
    return scores | ({f"{who}_citation_validity": valid / offered} if offered else {})
