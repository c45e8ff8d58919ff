"""The report that a run leaves, however it ended."""

from diagnosis_agent.protocol import Ending, Reason
from failure_analysis.diagnosis import Diagnosis, Verdict

OUT_OF_BUDGET = (Reason.STEP_LIMIT, Reason.TIME_LIMIT, Reason.COST_LIMIT, Reason.TOKEN_LIMIT)


def report_of(ending: Ending, rules: Diagnosis, model: str | None) -> Diagnosis:
    """`model` is the one that answered during the run, if any did."""
    if ending.reason is Reason.FINISHED:
        return Diagnosis.model_validate(ending.result.get("diagnosis"))
    why = ending.summary.partition("\n")[0][:300].rstrip(".")
    if model is None or ending.reason not in OUT_OF_BUDGET:
        return standing(rules, f"{ending.reason} ({why})")
    findings = f"The rules say {rules.verdict.label}: {rules.summary}"
    return rules.model_copy(
        update={
            "verdict": Verdict.INCONCLUSIVE,
            "confidence": 0.0,
            "summary": f"The agent gave no report. {why}. {findings}",
            "missing_evidence": [*rules.missing_evidence, "A report from the agent, within its limits"],
            "model": model,
        }
    )


def standing(rules: Diagnosis, why: str) -> Diagnosis:
    return rules.model_copy(update={"summary": f"{rules.summary} The rule-based diagnosis stands: {why}."})
