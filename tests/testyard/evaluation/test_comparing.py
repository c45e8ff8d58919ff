import pytest

from diagnosis_agent.protocol import Usage
from testyard.core.sections.evaluation import Gates, Judge
from testyard.evaluation.comparing import compare
from testyard.evaluation.records import Config, Result
from testyard.evaluation.summary import summarise

USUAL = {
    "metrics": {"rubric_score": 0.8, "diagnosis_confidently_wrong": 0},
    "leaves": {"1": 1},
    "generation": Usage(input_tokens=1000, cost_usd=1),
    "seconds": 20,
    "fingerprint": "same",
}


def run(cases="ab", unfinished="", **changes):
    """The changes are to the first case."""
    config = Config(id=1, project="p", started_at=0, model="m", agent="", cases=list(cases + unfinished))
    values = [USUAL | changes, *[USUAL] * (len(cases) - 1)]
    return summarise(
        config, [Result(case=c, repeat=1, kind="code", **v) for c, v in zip(cases, values, strict=True)]
    )


@pytest.mark.parametrize(
    ("candidate", "gates"),
    [
        (run(), []),
        (run(metrics={"rubric_score": 0.76}), []),
        (run(metrics={"rubric_score": 1}, generation=Usage(), seconds=1), []),
        (run("abc", judging=Usage(input_tokens=10**6)), []),
        (run(metrics={"rubric_score": 0.75}), ["quality"]),
        (run(metrics={"rubric_score": 0.8, "diagnosis_confidently_wrong": 1}), ["quality", "quality"]),
        (run(generation=Usage(input_tokens=1500, cost_usd=1)), ["cost"]),
        (run(generation=Usage(input_tokens=1000, cost_usd=1.5)), ["cost"]),
        (run(seconds=41), ["latency"]),
        (run("a"), ["missing"]),
        (run(unfinished="c"), ["unfinished"]),
        (run(fingerprint="easier"), ["changed"]),
        (run(error="crashed"), ["failed"]),
        (run(metrics={}, leaves={}), ["unjudged"]),
    ],
)
def test_each_gate(candidate, gates):
    found = compare(run(), candidate, Gates())
    assert ([failure.partition(":")[0] for failure in found.failures], found.passed) == (gates, not gates)


def test_one_ruined_case_does_not_hide_among_many():
    many = "".join(map(chr, range(0x100, 0x164)))
    [failure] = compare(run(many), run(many, metrics={"rubric_score": 0}), Gates()).failures
    assert failure == f"quality: in {many[0]}, rubric_score went from 0.8 to 0"


def test_a_slower_machine_does_not_fail_quick_answers():
    assert compare(run("a", seconds=0.1), run("a", seconds=2), Gates()).passed


def test_new_cases_and_other_judges_are_pointed_out():
    candidate = run("abc")
    rejudged = candidate.config.model_copy(update={"judges": [Judge(model="other")]})
    new, judges = compare(run(), candidate.model_copy(update={"config": rejudged}), Gates()).notes
    assert new == "c is not in the baseline" and "different judges" in judges
