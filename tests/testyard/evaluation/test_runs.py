import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.evaluations import codemap, evaluate, fair_judge, region, requirement_in, ruling
from tests.support.model_server import HANG, said, status
from tests.support.waiting import wait_for
from testyard.agent_tasks.queries import list_tasks
from testyard.core.actor import SYSTEM
from testyard.evaluation.cases import read_cases
from testyard.evaluation.files import read_record
from testyard.evaluation.folders import find_run, runs
from testyard.evaluation.nightly import faults, nightly_run
from testyard.evaluation.planning import RunRequest, create_run
from testyard.evaluation.records import Summary
from testyard.evaluation.review import get_trial, score_leaf
from testyard.evaluation.running import TrialRunner
from testyard_base.errors import BadInput, Conflict

pytestmark = pytest.mark.process


def means(summary):
    return {name: spread.mean for name, spread in summary.metrics.items()}


def test_a_run_explains_its_scores_and_a_worse_one_fails_the_comparison(
    cases, judged_yard, model, judge, cli
):
    cases.write("first")
    cases.write("second")
    cases.write("secret", held_out=True)
    cases.project.commit({"calc.py": None})
    done = cli("eval", "run", "cases", "--json")
    assert done.returncode == 0, done.stderr

    summary = Summary.model_validate_json(done.stdout)
    assert summary.config.cases == ["first", "second"]
    assert (means(summary)["rubric_score"], means(summary)["line_recall"]) == (0.75, 1)
    assert (
        (summary.generation.calls, summary.judging.calls)
        == (2, 6)
        == (len(model.requests), len(judge.requests))
    )
    assert (
        0 < summary.judging.cached_tokens == summary.judging.prompt_tokens - summary.judging.uncached_tokens
    )
    assert summary.generation.dollars is None
    assert summary.judging.dollars == pytest.approx(summary.judging.prompt_tokens / 1000)
    home = judged_yard.settings.home
    assert [path.name for path in home.glob("cache/workspaces/[!.]*")] == [cases.commit]
    kept = {path.name for path in (home / "evaluations/1/cases/first/1").iterdir()}
    assert kept >= {"raw.json", "output.json", "log.txt", "metrics.json", "regions.json", "rubric.json"}
    trial = get_trial(judged_yard, SYSTEM, 1, "first")
    assert [json.loads(each.votes[0].replies[0]) for each in trial.leaves] == [
        ruling(1),
        ruling(1),
        ruling(0),
    ]
    assert "put_location" in trial.log and list(map(str, trial.regions.found)) == ["calc.py:1-2"]

    score_leaf(judged_yard, SYSTEM, 1, "first", "2", False)
    score_leaf(judged_yard, SYSTEM, 1, "first", "2", True)
    assert "agree with people 50%" in cli("eval", "score", 1, "first", 3, 1).stdout

    assert cli("eval", "save", 1, "baseline.json").returncode == 0
    model.script = [lambda request: codemap(5, 6) if "(second)" in said(request) else codemap()]
    evaluate(judged_yard, cases.folder)
    offline = {"TESTYARD_HOME": str(cases.folder / "unused"), "TESTYARD_MODEL": ""}
    worse = cli("eval", "compare", "baseline.json", home / "evaluations/2", **offline)
    assert worse.returncode == 1 and "in second, region_recall went from 1 to 0" in worse.stdout
    assert cli("eval", "compare", "baseline.json", home / "evaluations/1", **offline).returncode == 0


def test_failed_cases_and_judges_stay_in_the_summary_until_they_are_tried_again(
    cases, judged_yard, model, judge
):
    cases.write("broken")
    cases.write("sound")
    model.script = [lambda request: status(401, "no credit") if "(broken)" in said(request) else codemap()]
    judge.script = [lambda asked: status(500) if "overflow" in requirement_in(asked) else fair_judge(asked)]
    run, summary = evaluate(judged_yard, cases.folder, workers=1)

    broken, sound = summary.results
    assert (summary.done, summary.failed, summary.judge_errors) == (2, 1, 1)
    assert (
        "no credit" in broken.error and broken.metrics["rubric_score"] == broken.metrics["line_recall"] == 0
    )
    assert (sound.metrics["rubric_score"], sound.metrics["rubric_coverage"]) == (1, 2 / 3)
    assert faults(judged_yard, summary) == [f"failed: broken: {broken.error}"]

    model.script, judge.script, model.requests, judge.requests = [codemap()], [fair_judge], [], []
    summary = TrialRunner(judged_yard, SYSTEM, run).finish(again=True)
    assert (summary.failed, summary.judge_errors, means(summary)["rubric_score"]) == (0, 0, 0.75)
    assert (len(model.requests), len(judge.requests)) == (1, 4)


def started(cases):
    command = [sys.executable, "-m", "testyard", "eval", "run", cases.folder, "--workers", "1"]
    return subprocess.Popen(command, env=os.environ, stderr=subprocess.PIPE, text=True)


def test_an_interrupted_run_stops_its_agent_and_resumes(cases, judged_yard, model, cli):
    for name in "abc":
        cases.write(name, rubrics=[])
    model.script = [codemap(), HANG, codemap()]
    process = started(cases)
    try:
        wait_for(lambda: len(model.requests) == 2, 300)
        with pytest.raises(Conflict, match="still going on"):
            TrialRunner(judged_yard, SYSTEM, find_run(judged_yard.settings, 1)).finish()
        process.send_signal(signal.SIGTERM)
        assert "testyard eval resume 1" in process.communicate(timeout=300)[1] and process.returncode == 130
    finally:
        process.kill()
    assert find_run(judged_yard.settings, 1).summary().done == 1
    assert "is of the model scripted" in cli("eval", "resume", TESTYARD_MODEL="other").stderr

    summary = Summary.model_validate_json(cli("eval", "resume", 1, "--json").stdout)
    assert (summary.done, summary.failed) == (3, 0)
    asked = [next(name for name in "abc" if f"work? ({name})" in said(each)) for each in model.requests]
    assert asked == list("abbc")


@pytest.mark.parametrize("while_it", ["answers", "judges"])
def test_a_killed_run_pays_for_no_finished_work_again(cases, make_yard, model, judge, while_it):
    judges = [{"model": "judge", "base_url": judge.url}]
    yard = make_yard(evaluation={"judges": judges}, agent={"lease": "10s", "renew_every": "1s"})
    cases.write("only")
    hanging, last = (model, 1) if while_it == "answers" else (judge, 2)
    hanging.script = [*hanging.script * (last - 1), HANG, *hanging.script]
    process = started(cases)
    try:
        wait_for(lambda: len(hanging.requests) == last, 300)
    finally:
        process.kill()
        process.communicate()

    summary = TrialRunner(yard, SYSTEM, find_run(yard.settings, 1)).finish()
    assert (means(summary)["rubric_score"], len(list_tasks(yard, SYSTEM).items)) == (0.75, 1)
    assert len(model.requests) + len(judge.requests) == 1 + 3 + 1  # the last is the one that hung


def test_every_bad_case_is_named_before_a_token_is_spent(cases, judged_yard, model):
    cases.write("sound")
    cases.write("commit", commit="0123456789" * 4)
    cases.write("branch", commit="main")
    cases.write("long", ground_truth={"core_regions": [region("calc.py", 5, 7)]})
    cases.write("gone", ground_truth={"core_regions": [region("absent.py", 1, 1)]})
    cases.write("weight", rubrics=[{"requirement": "Flow", "children": [{"requirement": "x", "weight": 0}]}])
    cases.write("twin", id="sound")
    cases.write("escape", id="../up")
    with pytest.raises(BadInput) as refusal:
        evaluate(judged_yard, cases.folder)
    for problem in (
        "commit.yaml: commit: 0123456789",
        "branch.yaml: commit: 'main' is no commit hash",
        "long.yaml: region calc.py:5-7 is past the end of its file, which has 6 lines",
        "absent.py does not exist",
        "weight.yaml: rubrics.0.children.0.weight: a weight must be above zero",
        "twin.yaml: id:",
        "escape.yaml: id:",
    ):
        assert problem in str(refusal.value)
    assert not model.requests and not list(runs(judged_yard.settings))


def test_a_workspace_that_has_been_changed_is_never_scored(cases, judged_yard, model):
    cases.write("only", rubrics=[])
    run = create_run(judged_yard, RunRequest([cases.folder]))
    workspace = judged_yard.settings.home / "cache/workspaces" / cases.commit
    (workspace / "calc.py").write_text("")
    assert means(TrialRunner(judged_yard, SYSTEM, run).finish())["line_recall"] == 1

    def move_head(_):
        (workspace / ".git/HEAD").write_text("0123456789" * 4)
        return codemap()

    model.script = [move_head]
    first, second = evaluate(judged_yard, cases.folder, workers=1, repeat=2)[1].results
    assert first.error is None and f"and not at {cases.commit}" in second.error


def test_with_no_model_locate_answers_and_held_out_cases_run_apart(cases, yard):
    cases.write("open")
    cases.write("secret", held_out=True)
    _, summary = evaluate(yard, cases.folder, held_out=True, repeat=2)
    assert [(result.case, result.repeat) for result in summary.results] == [("secret", 1), ("secret", 2)]
    recall = summary.metrics["region_recall"]
    assert (recall.mean, recall.deviation, summary.generation.dollars) == (1, 0, 0)
    assert "rubric_score" not in summary.metrics


def test_a_retried_nightly_task_takes_up_its_own_run(cases, make_yard):
    cases.write("only")
    yard = make_yard(evaluation={"cases": str(cases.folder)})
    assert [nightly_run(yard, key).config.id for key in ("monday", "tuesday", "monday")] == [1, 2, 1]


def test_the_committed_baseline_is_of_the_shipped_cases():
    shipped = Path(__file__).parents[3] / "evaluation"
    found, problems = read_cases([shipped / "cases"])
    baseline = read_record(shipped / "baselines/locate.json", Summary)
    assert not problems and {case.labelled_by for case in found.values()} == {"model"}
    assert {(result.case, result.fingerprint) for result in baseline.results} == {
        (case.id, case.fingerprint()) for case in found.values() if not case.held_out
    }
