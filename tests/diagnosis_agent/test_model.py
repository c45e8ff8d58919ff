import pytest
from pydantic import BaseModel

from diagnosis_agent import messages
from diagnosis_agent.model import Model
from diagnosis_agent.model_errors import ModelError
from diagnosis_agent.tools import NoArguments, Tool
from tests.support.model_server import HANG, ModelServer, call, raw, said, status
from testyard_base.errors import AgentError

OPENING = [messages.system("Be brief."), messages.user("Go.")]
TOOLS = [Tool("look", "Looks.", NoArguments, lambda _: "seen")]


class Choice(BaseModel):
    tests: list[str]


def test_no_model_is_used_unless_one_is_named(monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", " ")
    assert Model.from_env() is None


def test_a_bad_setting_names_its_variable(monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", "any")
    monkeypatch.setenv("TESTYARD_MODEL_TIMEOUT", "soon")
    with pytest.raises(AgentError, match="TESTYARD_MODEL_TIMEOUT"):
        Model.from_env()


def test_a_typed_reply_that_does_not_fit_is_sent_back_once():
    with ModelServer({"tests": 3}, '```json\n{"tests": ["a"]}\n```', "no") as server:
        model = server.model()
        assert model.ask("Choose.", "Which?", Choice) == Choice(tests=["a"])
        assert "tests: Input should be a valid" in said(server.requests[1])
        with pytest.raises(ModelError, match="twice"):
            model.ask("Choose.", "Which?", Choice)
        assert len(server.requests) == 4


def test_tokens_cost_and_time_are_recorded():
    with ModelServer({"tests": []}) as server:
        listed, own, unknown = server.model(name="gpt-4o"), server.model(input_price=2), server.model()
        for model in (listed, own, unknown):
            model.ask("Choose.", "Which?", Choice)
    assert 0 < listed.usage.cached_tokens < listed.usage.input_tokens
    assert listed.usage.cost_usd > 0 and listed.usage.seconds > 0
    assert own.usage.cost_usd == pytest.approx(own.usage.input_tokens * 2e-6)
    assert unknown.usage.cost_usd is None


def test_throttling_and_server_errors_are_retried():
    with ModelServer(status(429), status(500), call("look")) as server:
        assert server.model().act(OPENING, TOOLS).calls[0].name == "look"


@pytest.mark.parametrize("fault", [status(500), status(404), HANG, raw(b"<html>"), raw(b"{}"), raw(b"[]")])
def test_the_fallback_model_takes_over_and_stays(fault):
    with ModelServer(lambda request: call("look") if request["model"] == "spare" else fault) as server:
        model = server.model(fallback="spare", retries=0, timeout=2)
        assert model.act(OPENING, TOOLS).calls and model.act(OPENING, TOOLS).calls
    assert [request["model"] for request in server.requests] == ["scripted", "spare", "spare"]


def test_a_refused_key_is_not_repeated_in_the_error():
    with ModelServer(status(401, "wrong key sk-0123456789")) as server, pytest.raises(ModelError) as caught:
        server.model(api_key="sk-0123456789").act(OPENING, TOOLS)
    assert "401" in str(caught.value) and "0123456789" not in str(caught.value)


@pytest.mark.parametrize("reaction", ["I would look.", status(400, "tool choice is not enabled")])
def test_a_server_without_tools_is_asked_for_json_from_then_on(reaction):
    with ModelServer(lambda request: reaction if "tools" in request else call("look")) as server:
        model = server.model()
        first = model.act(OPENING, TOOLS)
        second = model.act([*OPENING, first.message(), messages.observation(first.calls[0], "seen")], TOOLS)
    assert second.calls[0].name == "look"
    assert ["tools" in request for request in server.requests][-3:] == [True, False, False]
    assert [m["role"] for m in server.requests[-1]["messages"]] == ["system", "user", "assistant", "user"]
