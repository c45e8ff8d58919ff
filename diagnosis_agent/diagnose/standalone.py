"""Diagnoses logs on this host, in this process, with no store."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from diagnosis_agent.diagnose.case import Case, report_of
from diagnosis_agent.diagnose.logs import Logs
from diagnosis_agent.diagnose.profile import investigate
from diagnosis_agent.model import Model
from diagnosis_agent.run import AgentRun
from diagnosis_agent.run_folder import RunFolder
from failure_analysis.diagnosis import Diagnosis
from failure_analysis.rules import by_rules


def diagnose_with_model(
    model: Model, files: Mapping[str, Path], facts: by_rules.Facts | None = None
) -> Diagnosis:
    """Like `rules.diagnose`, whose answer stands if the model gives none. Secrets are masked on the way."""
    facts = facts or by_rules.Facts()
    logs = Logs(files, facts.baselines, focus=facts.tests)
    known = {key: value for key, value in asdict(facts).items() if value and key != "baselines"}
    if facts.failure_text:
        known["failure_text"] = logs.masker.mask(facts.failure_text)
    case = Case(
        logs=list(files),
        evidence=logs.evidence(),
        rules=by_rules.diagnose(files, facts),
        snapshot=known,
        questions=["compare_with_last_pass"] if facts.baselines else [],
    )
    before = model.usage.tokens
    with TemporaryDirectory() as scratch:
        ending = investigate(case, AgentRun(model, case.pace.limits(), RunFolder(Path(scratch))), logs.answer)
    return report_of(ending, case.rules, model.name if model.usage.tokens > before else None)
