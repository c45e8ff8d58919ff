import json

from tests.support.api import new_token
from tests.support.evaluations import evaluate, region
from tests.support.pages import drawn, fill, markup, pick, press, signed_in, text, visit
from testyard.core.actor import SYSTEM, Role
from testyard.evaluation.review import get_evaluation


def test_the_page_goes_from_runs_side_by_side_down_to_a_leaf(cases, judged_yard):
    with signed_in(judged_yard):
        assert "No runs yet" in text(visit("evaluation"))
        cases.write("sums", question="How does <img src=x> add work?")
        cases.write(
            "halves", question="How is halve done?", ground_truth={"core_regions": [region("calc.py", 5, 6)]}
        )
        for _ in range(2):
            evaluate(judged_yard, cases.folder, without_a_model=True, judges=["judge"])

        assert "Rubric score 0.750 0.750" in text(visit("evaluation"))
        page = pick(fill(visit("evaluation"), Runs=[1], Quality="line_recall"), "Cost", "seconds")
        assert "Rubric score 0.750 0.750" not in text(page)
        assert "Seconds for an answer" in page.get("vega_lite_chart")[0].proto.spec
        assert "halves 0.750 rubric score" in text(page := visit("evaluation?evaluation=2"))
        assert "against run 1" in text(page)
        assert "against run 2" in text(drawn(fill(visit("evaluation?evaluation=1"), Compare=2)))
        page = visit("evaluation?evaluation=2&case=sums")
        assert "Core, found calc.py:1-2" in text(page) and "<img" not in markup(page)
        press(page, "Not met")
        assert get_evaluation(judged_yard, SYSTEM, 2).agreement.share == 0
        press(page, "Met")
        assert get_evaluation(judged_yard, SYSTEM, 2).agreement.share == 1
        assert "has no case '..'" in text(visit("evaluation?evaluation=2&case=.."))
    with signed_in(judged_yard, new_token(judged_yard, Role.MAINTAINER, "web")):
        assert "no evaluation run 2" in text(visit("evaluation?evaluation=2&case=sums"))


def test_knowledge_and_diagnosis_cases_have_their_own_details(yard, tmp_path):
    (tmp_path / "disks.md").write_text("# Full disks\n")
    cases = {
        "knowledge": {"library": ".", "relevance": {"disks.md": 3}},
        "diagnosis": {"verdict": "flaky", "failure_text": "OSError: No space left on device"},
    }
    for kind, case in cases.items():
        (tmp_path / f"{kind}.json").write_text(json.dumps(case | {"kind": kind, "question": "Full disks"}))
    evaluate(yard, tmp_path)
    with signed_in(yard):
        assert "disks.md 3 Found" in text(visit("evaluation?evaluation=1&case=knowledge"))
        assert "Rules Infrastructure" in text(visit("evaluation?evaluation=1&case=diagnosis"))
