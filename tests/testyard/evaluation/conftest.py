import pytest

from tests.support.evaluations import Cases, codemap, fair_judge
from tests.support.model_server import ModelServer


@pytest.fixture
def cases(tmp_path):
    return Cases(tmp_path)


@pytest.fixture
def model(monkeypatch):
    """Ask for it before the yard, whose settings read the model's name."""
    with ModelServer(codemap()) as server:
        yield server.use(monkeypatch)


@pytest.fixture
def judge():
    with ModelServer(fair_judge) as server:
        yield server


@pytest.fixture
def judged_yard(model, judge, make_yard):
    return make_yard(evaluation={"judges": [{"model": "judge", "base_url": judge.url, "input_price": 1000}]})
