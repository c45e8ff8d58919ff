import pytest

from tests.support.evaluations import RUBRICS, ruling
from tests.support.model_server import HANG, raw, said, status
from testyard.core.sections.evaluation import Judge
from testyard.evaluation.judges import Judging, judge_settings, leaf_scores
from testyard.evaluation.records import Config, Mark, Result, Vote
from testyard.evaluation.rubric import Rubric, leaves, rubric_metrics
from testyard.evaluation.summary import summarise

TREE = [Rubric(**node) for node in RUBRICS]
CONFIG = Config(id=1, project="default", started_at=0, model=None, agent="", cases=["a", "b"], repeat=2)


def test_scores_roll_up_by_weight():
    assert rubric_metrics(TREE, {"1.1": 1, "2": 1, "3": 0}) == {
        "rubric_score": 0.75,
        "rubric_leaf_mean": 2 / 3,
        "rubric_coverage": 1,
        "rubric: Flow": 1,
    }


def test_a_leaf_with_no_score_is_left_out_and_is_no_zero():
    assert rubric_metrics(TREE, {"2": 1, "3": 0}) == {
        "rubric_score": 3 / 5,
        "rubric_leaf_mean": 0.5,
        "rubric_coverage": 2 / 3,
    }
    assert rubric_metrics(TREE, {}) == {"rubric_coverage": 0}


def test_judges_are_averaged_without_those_that_failed():
    votes = [Vote(leaf="2", judge=str(score), status="scored", score=score) for score in (0, 1)]
    failed = [Vote(leaf=leaf, judge="down", status="judge_error") for leaf in ("2", "3")]
    assert leaf_scores(votes + failed) == {"2": 0.5}


@pytest.mark.parametrize(
    ("script", "score", "replies", "calls"),
    [
        ([ruling(0)], 0, 1, 1),
        (["Looks fine to me!", ruling(1)], 1, 2, 2),
        (["Looks fine to me!"], None, 2, 2),
        ([ruling(7)], None, 2, 2),
        ([{"score": 1}], None, 2, 2),
        ([status(500)], None, 0, 1),
        ([status(429, retry_after=3600)], None, 0, 1),
        ([status(401)], None, 0, 1),
        ([raw(b"<html>Gateway</html>")], None, 0, 1),
        ([HANG], None, 0, 1),
    ],
)
def test_each_way_in_which_a_judge_fails(judge, script, score, replies, calls):
    judge.script = list(script)
    client = judge.model(retries=0, timeout=0.3 if HANG in script else 120).settings
    vote = Judging(client, "Why?", "Because.").vote(next(leaves(TREE)))
    assert (vote.score, len(vote.replies), vote.usage.requests) == (score, replies, calls)
    assert (vote.status, bool(vote.error)) == (("judge_error", True) if score is None else ("scored", False))


def test_a_judge_sees_one_leaf(judge):
    Judging(judge.model().settings, "Why?", "Because.").vote(next(leaves(TREE)))
    assert "Names add" in said(judge.requests[0]) and "overflow" not in said(judge.requests[0])


def test_a_judge_elsewhere_gets_neither_the_agents_key_nor_its_fallback(model, yard, monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL_FALLBACK", "spare")
    here, elsewhere = (
        judge_settings(yard.settings, Judge(model="j", base_url=url)) for url in (None, "http://127.0.0.1:1")
    )
    assert (here.api_key, elsewhere.api_key, here.fallback) == ("scripted-key", "none", None)


def result(case, repeat, **values):
    return Result(case=case, repeat=repeat, kind="code", fingerprint="", **values)


def test_repeats_give_mean_minimum_and_deviation():
    scores = {("a", 1): 1, ("b", 1): 0.6, ("a", 2): 0.8, ("b", 2): 0}
    found = summarise(CONFIG, [result(*trial, metrics={"m": v}) for trial, v in scores.items()]).metrics["m"]
    assert (found.mean, found.minimum, found.deviation) == pytest.approx((0.6, 0.4, 0.08**0.5))


def test_agreement_counts_only_leaves_that_both_scored():
    judged = result("a", 1, leaves={"1": 1, "2": 1, "3": 0, "4": 0, "5": 1})
    people = {"1": 1, "2": 1, "3": 0, "4": 1, "6": 0}
    marks = [Mark(case="a", repeat=1, leaf=leaf, person="dev", score=s) for leaf, s in people.items()]
    agreement = summarise(CONFIG, [judged], marks).agreement
    assert (agreement.leaves, agreement.share, agreement.kappa) == (4, 0.75, 0.5)
