"""The tools of a diagnosis. None runs a command or opens a path that the model wrote."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import SkipJsonSchema

from diagnosis_agent.diagnose.case import (
    SOURCE_QUESTIONS,
    Ask,
    Case,
    Checked,
    CheckedSource,
    CompareLog,
    ReadLog,
    ReadSource,
    RunProbe,
    SearchLogs,
    SearchSource,
    SearchVerdicts,
    ShowCommit,
)
from diagnosis_agent.tools import Finish, NoArguments, Refusal, Tool
from failure_analysis.diagnosis import Citation, Diagnosis, MachineAdvice, SourceCitation, Verdict

SUBMIT = "submit_diagnosis"
MOST_CITATIONS = 12

QUESTIONS: dict[str, tuple[str, type[BaseModel]]] = {
    "search_logs": ("Find lines in the logs, ignoring case.", SearchLogs),
    "read_log": ("Read a log's head, tail or a range of its lines.", ReadLog),
    "compare_with_last_pass": ("What is new in a log since the last passing run.", CompareLog),
    "search_verdicts": ("Search people's verdicts on past failures.", SearchVerdicts),
    "recent_commits": ("The commits since the last good run.", NoArguments),
    "read_source": ("Read a file of the tested commit.", ReadSource),
    "search_source": ("Find lines in the tested commit, ignoring case.", SearchSource),
    "show_commit": ("A commit's message and diff.", ShowCommit),
    "blame_source": ("The commits that last changed some lines.", ReadSource),
    "probe": ("Run a listed read-only probe on a machine of the failed batch.", RunProbe),
}


class DiagnosisFromLogs(Diagnosis):
    """Why the tests failed, and who should do what about it."""

    source: SkipJsonSchema[list[SourceCitation]] = []
    commit: SkipJsonSchema[str] = ""


def investigating_tools(case: Case, ask: Ask) -> list[Tool[Any]]:
    def asking(name: str) -> Tool[Any]:
        description, shape = QUESTIONS[name]
        return Tool(
            name, description, shape, lambda a: str(ask(name, **a.model_dump())), waits=name == "probe"
        )

    def snapshot(_: NoArguments) -> str:
        known = {**case.snapshot, "logs": case.logs, "machines": case.machines}
        return f"{json.dumps(known, indent=1, ensure_ascii=False)}\n{case.runbooks}"

    return [
        Tool("read_snapshot", "All that is known of the failure, and its runbooks.", NoArguments, snapshot),
        *map(asking, ["search_logs", "read_log", *case.questions, *SOURCE_QUESTIONS * bool(case.code)]),
    ]


def check_citations(ask: Ask, citations: list[Citation]) -> Checked:
    asked = [citation.model_dump() for citation in citations[:MOST_CITATIONS]]
    return Checked(**ask("check_citations", citations=asked))


def _check_source(case: Case, ask: Ask, diagnosis: Diagnosis) -> CheckedSource:
    if not (case.code and (diagnosis.source or diagnosis.commit)):
        return CheckedSource()
    asked = [citation.model_dump() for citation in diagnosis.source[:MOST_CITATIONS]]
    return CheckedSource(**ask("check_source", citations=asked, commit=diagnosis.commit.strip()))


def submit_tool(case: Case, ask: Ask) -> Tool[Diagnosis]:
    sent_back = False

    def submit(diagnosis: Diagnosis) -> Finish:
        nonlocal sent_back
        checked = check_citations(ask, diagnosis.evidence)
        code = _check_source(case, ask, diagnosis)
        faults = checked.faults + code.faults
        if not (diagnosis.evidence or code.true) and diagnosis.verdict is not Verdict.INCONCLUSIVE:
            faults.append("A verdict needs at least one citation.")
        if faults and not sent_back:
            sent_back = True
            raise Refusal("\n".join(["The evidence does not hold. Mend it and submit once more.", *faults]))
        report = supported(diagnosis, checked.true, code)
        return Finish({"diagnosis": report.model_dump(mode="json")}, report.summary)

    shape = Diagnosis if case.code else DiagnosisFromLogs
    return Tool(SUBMIT, "Give your report, which ends the investigation.", shape, submit)


def supported(diagnosis: Diagnosis, evidence: list[Citation], code: CheckedSource) -> Diagnosis:
    """The report, claiming no more than its true citations allow."""
    verified = code.model_dump(include={"commit", "commit_title"}) | {"source": code.true}
    report = diagnosis.model_copy(update={"evidence": evidence, **verified})
    if not (evidence or code.true) and report.verdict is not Verdict.INCONCLUSIVE:
        report.summary = f"The model said {report.verdict.label}, but cited no real lines: {report.summary}"
        report.missing_evidence = [*report.missing_evidence, "Lines of a log that support the model's claim"]
        report.verdict, report.confidence, report.root_cause = Verdict.INCONCLUSIVE, 0, ""
        report.commit = report.commit_title = ""
    if report.verdict is Verdict.INCONCLUSIVE:
        report.missing_evidence = report.missing_evidence or ["Lines of a log that show the cause"]
    if report.verdict is Verdict.INCONCLUSIVE or not report.machine.reason.strip():
        report.machine = MachineAdvice()  # scarce machines are held only for a definite, stated finding
    return report
