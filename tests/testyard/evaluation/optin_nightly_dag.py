import pytest

from tests.support.airflow import RealAirflow
from tests.support.evaluations import IN_HALF_A_YEAR, codemap, evaluate
from tests.support.waiting import wait_for
from testyard.core.actor import SYSTEM
from testyard.evaluation.files import write_json
from testyard.evaluation.review import list_evaluations


@pytest.mark.airflow
@pytest.mark.timeout(1800)
def test_the_nightly_dag_fails_once_the_agent_is_worse_than_its_baseline(cases, model, make_yard, home):
    cases.write("only", rubrics=[])
    nightly = {"cases": str(cases.folder), "baseline": "baseline.json", "schedule": IN_HALF_A_YEAR}
    yard = make_yard(evaluation=nightly | {"gates": {"latency_noise": "1h"}})
    write_json(home / "baseline.json", evaluate(yard)[1])
    with RealAirflow(home, worker=False, env=model.env) as airflow:
        airflow.await_dag("evaluation")

        def night(name, answer):
            model.script = [answer]
            airflow.client.trigger("evaluation", name, {})
            return wait_for(lambda: airflow.ended("evaluation", name), 600, 1)

        assert night("as-good", codemap()) == "success"
        assert night("worse", codemap(5, 6)) == "failed"
    worse, as_good, _ = list_evaluations(yard, SYSTEM).items
    assert (worse.metrics["line_recall"].mean, as_good.metrics["line_recall"].mean) == (0, 1)
