"""Tries a model the way that the agent uses it."""

from pydantic import BaseModel

from diagnosis_agent import messages as wire
from diagnosis_agent.messages import Message, Reply
from diagnosis_agent.model import Model
from diagnosis_agent.model_errors import ModelError
from diagnosis_agent.model_settings import ModelSettings
from diagnosis_agent.run import STATE_THE_PRICE
from diagnosis_agent.tools import NoArguments, Tool

# Enough lines to overflow Ollama's default context of 4,096 tokens, as a real diagnosis would.
LOG_LINES, TOKENS_A_LINE = 800, 12


class Sum(BaseModel):
    total: int


class Code(BaseModel):
    code: str


READ = Tool("read_log", "Read the log.", NoArguments, str)
REPORT = Tool("report", "Report the error code that the log gives.", Code, str)


def check_up(settings: ModelSettings, name: str) -> str:
    """How the model works, after a typed request and two turns of tool calls. Raises `ModelError`."""
    model = Model(settings.model_copy(update={"name": name, "fallback": None}))
    model.ask("Answer in JSON.", "What is 2 + 3?", Sum)
    messages = [wire.system("Use your tools."), wire.user("Call read_log, and then report its error code.")]
    first = _calling(model, messages)
    lines = min(LOG_LINES, settings.prompt_room // 2 // TOKENS_A_LINE)
    log = "error code E42\n" + "the next step went as it should\n" * lines
    outputs = [log, *["As above."] * (len(first.calls) - 1)]
    _calling(model, [*messages, first.message(), *map(wire.observation, first.calls, outputs, strict=True)])
    dialect = model.endpoints[name].dialect
    calls = "calls tools" if dialect.tools else "calls one tool a turn, spelled as JSON,"
    price = "" if model.usage.cost_usd is not None else f". Its price is unknown. {STATE_THE_PRICE}"
    return f"{name} {calls} and gives typed replies, through the {dialect.api} API{price}"


def _calling(model: Model, messages: list[Message]) -> Reply:
    """Adds any reminder to `messages`."""
    for _ in range(2):
        reply = model.act(messages, [READ, REPORT])
        if reply.calls:
            return reply
        if reply.cut:
            raise ModelError(model.out_of_room())
        messages += [reply.message(), wire.user("Reply with a tool call.")]
    raise ModelError(model.without_calls())
