"""The agent's loop against a stand-in for each provider."""

import json
import re

import pytest
from pydantic import BaseModel

from diagnosis_agent import messages
from diagnosis_agent.checkup import check_up
from diagnosis_agent.loop import run_loop
from diagnosis_agent.model_errors import ContextFull, ModelError
from diagnosis_agent.model_settings import ModelSettings
from diagnosis_agent.protocol import Limits, Reason
from diagnosis_agent.providers.dialects import first_dialect
from diagnosis_agent.run import AgentRun
from diagnosis_agent.run_folder import RunFolder
from diagnosis_agent.tools import Finish, Hook, NoArguments, Profile, Tool
from failure_analysis.diagnosis import Diagnosis
from tests.support import providers
from tests.support.model_server import Cut, ModelServer, call, raw, said, status

LOOK, DONE = call("look"), call("done")
OPENING = [messages.system("Be brief."), messages.user("Go.")]
TOOLS = [
    Tool("look", "Looks.", NoArguments, lambda _: "the disk is full"),
    Tool("done", "Ends.", NoArguments, lambda _: Finish({})),
    Tool("report", "Has a nested schema.", Diagnosis, lambda _: Finish({})),
]

# The provider, the model's name and the API, if it is not the one for an unknown address.
PROVIDERS = {
    "Gemini through Chat Completions": (providers.GeminiChat(), "gemini-3.1-pro-preview", None),
    "Gemini": (providers.Gemini(), "gemini-3.1-pro-preview", "gemini"),
    "OpenRouter": (providers.OpenRouter(), "google/gemini-3.1-pro-preview", "openrouter"),
    "DeepSeek": (providers.DeepSeek(), "deepseek-v4-pro", None),
    "Qwen": (providers.Qwen(), "qwen3.5-plus", None),
    "Kimi": (providers.Qwen(), "moonshotai/kimi-k3", None),
    "Anthropic through Chat Completions": (providers.AnthropicChat(), "claude-opus-5-6", None),
    "Anthropic": (providers.Anthropic(), "claude-opus-5-6", "anthropic"),
    "Mistral": (providers.Mistral(), "mistral-large-latest", None),
    "OpenAI behind a gateway": (providers.OpenAI(), "openai/gpt-6-sol", None),
    "OpenAI": (providers.OpenAI(), "gpt-6-sol", "responses"),
    "Ollama": (providers.Ollama(), "qwen3:14b", None),
}


class Sum(BaseModel):
    total: int


class Advice(Hook):
    def advise(self, progress):
        return "Conclude." if progress.turns == 1 else None


@pytest.fixture
def work(tmp_path):
    def run(model, prompt="The goal.", tools=TOOLS, **limits):
        profile = Profile("test", "Be brief.", prompt, tools, [Advice()])
        return run_loop(profile, AgentRun(model, Limits(**limits), RunFolder(tmp_path)))

    return run


@pytest.mark.parametrize("aliased", [False, True])
@pytest.mark.parametrize("which", PROVIDERS)
def test_each_provider_calls_tools_and_gives_typed_replies(work, which, aliased):
    """Under a gateway's alias, only the refusals tell the provider."""
    provider, name, api = PROVIDERS[which]
    name = "team/house" if aliased and api in (None, "openrouter") else name
    with ModelServer([LOOK, LOOK], LOOK, DONE, {"total": 5}, provider=provider) as server:
        model = server.model(name=name, api=api)
        assert work(model).reason is Reason.FINISHED
        assert "tools" in server.requests[-1]
        assert json.dumps(server.requests[-1]).count("the disk is full") == 3
        assert model.ask("Add.", "2 + 3?", Sum) == Sum(total=5)
    assert len(server.requests) <= 4 + 2, "a refusal is met only once"
    assert re.search(r'"max_?(completion_|output_?)?tokens": 8000', json.dumps(server.requests[-1]), re.I)
    assert model.usage.output_tokens > 0


@pytest.mark.parametrize(
    ("url", "api"),
    [
        (None, "responses"),
        ("https://api.anthropic.com/v1/", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://llm.example.com/api.anthropic.com/v1", "chat"),
    ],
)
def test_a_providers_own_address_selects_its_own_api(url, api):
    assert first_dialect(ModelSettings(name="any", base_url=url), "any").api == api


def test_anthropic_caches_a_conversation_and_openai_stores_none(work):
    with ModelServer(LOOK, DONE, provider=providers.Anthropic()) as server:
        work(model := server.model(name="claude-opus-5-6", api="anthropic"))
    assert 0 < model.usage.cached_tokens < model.usage.input_tokens
    with ModelServer(DONE, provider=providers.OpenAI()) as server:
        work(server.model(name="gpt-6-sol", api="responses"))
    assert server.requests[0]["store"] is False


@pytest.mark.parametrize(
    "gateway", [providers.GeminiBehindALossyGateway(), providers.OpenAI(responses=False)]
)
def test_calls_are_spelled_where_a_gateway_cannot_carry_them(work, gateway):
    with ModelServer(LOOK, DONE, provider=gateway) as server:
        assert work(server.model()).reason is Reason.FINISHED
    assert "tools" not in server.requests[-1] and "the disk is full" in said(server.requests[-1])


def test_a_fallback_is_not_sent_the_first_models_reasoning(work):
    def step(request):
        return DONE if request["model"] == "spare" else status(500)

    with ModelServer(LOOK, step, provider=providers.DeepSeek()) as server:
        assert work(server.model(fallback="spare", retries=0)).reason is Reason.FINISHED
    assert "tools" in server.requests[-1] and "Let me think" not in json.dumps(server.requests[-1])


def test_a_refusal_with_another_cause_does_not_cost_the_tools():
    with ModelServer(*[status(400, "no")] * 4, LOOK) as server:
        model = server.model()
        with pytest.raises(ModelError, match="refused the request"):
            model.act(OPENING, TOOLS)
        assert model.act(OPENING, TOOLS).calls
    assert server.requests[-1]["tool_choice"] == "required"


def test_an_overflow_is_known_by_its_code_alone():
    overflow = status(400, "Input tokens exceed the configured limit.", code="context_length_exceeded")
    with ModelServer(overflow, provider=providers.OpenAI()) as server, pytest.raises(ContextFull):
        server.model(api="responses").act(OPENING, TOOLS)


def test_a_silently_cut_prompt_is_never_taken_for_an_answer(work):
    with ModelServer(DONE, provider=providers.Ollama()) as server:
        ending = work(server.model(name="qwen3:14b"), prompt="step 7 ok\n" * 2000)
    assert ending.reason is Reason.CONTEXT_FULL
    assert "read only 2,050 tokens" in ending.summary and "OLLAMA_CONTEXT_LENGTH" in ending.summary


def test_a_history_that_outgrows_a_silent_server_is_compacted(work):
    """Long words make too few to betray the cut, so it shows only as a count that has fallen."""
    tools = [Tool("look", "Looks.", NoArguments, lambda _: "incomprehensibilities " * 300), *TOOLS[1:]]

    def step(request):
        return {"goal": "g"} if "tools" not in request else DONE if "Summary of" in said(request) else LOOK

    with ModelServer(step, provider=providers.Ollama()) as server:
        assert work(server.model(name="qwen3:14b"), tools=tools, turns=4).reason is Reason.FINISHED


@pytest.mark.parametrize("which", ["DeepSeek", "Gemini", "Anthropic", "OpenAI"])
def test_a_model_that_thinks_past_its_limit_is_stopped_at_once(work, which):
    provider, name, api = PROVIDERS[which]
    with ModelServer(Cut(), provider=provider) as server:
        model = server.model(name=name, api=api)
        assert "Raise TESTYARD_MODEL_REPLY_TOKENS" in work(model).summary.partition("\n")[0]
        assert len(server.requests) <= 3 and "cut at 8,000 tokens" in json.dumps(server.requests[-1])
        with pytest.raises(ModelError, match="Raise TESTYARD_MODEL_REPLY_TOKENS"):
            model.ask("Add.", "2 + 3?", Sum)


def test_a_call_that_was_cut_short_is_not_run(work):
    with ModelServer(Cut(DONE), LOOK, DONE) as server:
        assert work(server.model()).reason is Reason.FINISHED
    assert len(server.requests) == 3


def test_prose_in_place_of_calls_ends_the_run(work):
    with ModelServer(LOOK, "I would look again.") as server:
        ending = work(server.model())
    assert ending.reason is Reason.NO_MODEL and "calls no tool" in ending.summary
    assert len(server.requests) == 4


@pytest.mark.parametrize("fallback", [None, "missing"])
def test_a_rate_limit_is_waited_out(work, fallback):
    limits = [status(429, retry_after=0.001)] * 8

    def step(request):
        return status(404) if request["model"] == "missing" else limits.pop() if limits else DONE

    with ModelServer(step) as server:
        assert work(server.model(fallback=fallback)).reason is Reason.FINISHED


@pytest.mark.parametrize(
    ("fault", "change"),
    [
        (status(429, retry_after=3600), "Raise the key's rate limit"),
        (status(429, code="insufficient_quota"), "no credit left"),
        (status(401), "Set OPENAI_API_KEY"),
        (status(404), "Check TESTYARD_MODEL"),
        (status(503), "Look at the server's log"),
        (raw(b"<html>"), "Check that OPENAI_BASE_URL"),
    ],
)
def test_a_failure_says_what_to_change(work, fault, change):
    with ModelServer(fault) as server:
        ending = work(server.model(retries=0))
    assert ending.reason is Reason.NO_MODEL and change in ending.summary[:200]
    assert len(server.requests) == 1


def test_a_bare_reply_of_a_small_server_is_read():
    message = {"role": "assistant", "tool_calls": [{"function": {"name": "look", "arguments": {"a": 1}}}]}
    with ModelServer(raw(json.dumps({"choices": [{"message": message}]}).encode())) as server:
        reply = server.model().act(OPENING, TOOLS)
    assert reply.calls[0].parsed() == {"a": 1} and reply.usage.input_tokens > 0


def test_a_gateways_name_has_its_price_and_a_local_model_has_none():
    costs = {}
    with ModelServer({"total": 5}) as server:
        for name in ("gpt-6-sol", "openai/gpt-6-sol", "deepseek-r1:32b"):
            (model := server.model(name=name)).ask("Add.", "2 + 3?", Sum)
            costs[name] = model.usage.cost_usd
    assert costs["openai/gpt-6-sol"] == costs["gpt-6-sol"] > costs["deepseek-r1:32b"] == 0


def test_the_cost_limit_binds_a_model_with_no_price(work):
    with ModelServer(LOOK) as server:
        ending = work(model := server.model(), cost_usd=0.005)
    assert ending.reason is Reason.COST_LIMIT and "TESTYARD_MODEL_INPUT_PRICE" in ending.summary
    assert model.usage.cost_usd is None


def test_the_checkup_goes_as_far_as_a_second_turn():
    def check(provider, name):
        with ModelServer({"total": 5}, call("read_log"), call("report", code="E42"), provider=provider) as s:
            return check_up(s.model().settings, name)

    assert check(providers.GeminiChat(), "gemini-3.1-pro-preview").endswith("through the chat API")
    assert "one tool a turn" in check(providers.GeminiBehindALossyGateway(), "house")
    assert "calls tools" in check(providers.Ollama(context=64_000), "qwen3:14b")
    with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH"):
        check(providers.Ollama(), "qwen3:14b")
