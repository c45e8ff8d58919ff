"""Between our conversation and pydantic-ai's."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import messages as theirs
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from diagnosis_agent.messages import Call, Message, Reply, Shape, as_json_text
from diagnosis_agent.providers.dialects import Dialect
from diagnosis_agent.tools import Tool


def history(messages: Sequence[Message], name: str, dialect: Dialect) -> list[theirs.ModelMessage]:
    turns: list[theirs.ModelMessage] = []
    for earlier, message in zip([None, *messages], messages, strict=False):
        if message.role == "assistant":
            turns.append(_response(message, name))
            continue
        if not dialect.user_after_tool and message.role == "user" and earlier and earlier.answers:
            turns.append(theirs.ModelResponse([theirs.TextPart("OK")]))
        if not turns or not isinstance(request := turns[-1], theirs.ModelRequest):
            turns.append(request := theirs.ModelRequest([]))
        request.parts = [*request.parts, _part(message)]
    return turns


def _part(message: Message) -> theirs.ModelRequestPart:
    if call := message.answers:
        return theirs.ToolReturnPart(call.name, message.text, call.id)
    if message.role == "system":
        return theirs.SystemPromptPart(message.text)
    return theirs.UserPromptPart(message.text)


def _response(message: Message, name: str) -> theirs.ModelResponse:
    """A model gets its own reply back whole, since its reasoning may be signed. Another model must not."""
    if message.author == name and isinstance(message.original, theirs.ModelResponse):
        return message.original
    calls = [theirs.ToolCallPart(call.name, call.parsed(), call.id) for call in message.calls]
    return theirs.ModelResponse([*([theirs.TextPart(message.text)] if message.text else []), *calls])


def parameters(tools: Sequence[Tool[Any]], shape: Shape | None, dialect: Dialect) -> ModelRequestParameters:
    declared = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False
        )
        for tool in tools
    ]
    if shape is None or not dialect.schema:
        # With no text allowed, pydantic-ai demands a call of each model that it knows can take that.
        forced = bool(tools) and dialect.forced
        return ModelRequestParameters(function_tools=declared, allow_text_output=not forced)
    strict = True if dialect.api == "anthropic" else False if dialect.api == "chat" else None
    wanted = OutputObjectDefinition(shape.schema, name=shape.name, strict=strict)
    return ModelRequestParameters(output_mode="native", output_object=wanted)


def reply(response: theirs.ModelResponse, name: str) -> Reply:
    # Some templates open the thinking themselves, so that only its closing tag is in the reply.
    text = (response.text or "").strip()
    text = text if text.startswith("{") else text.rpartition("</think>")[2].strip()
    if response.finish_reason == "length":  # a call that was cut short could write half a file
        return Reply(text, cut=True)
    calls = [Call(call.tool_name, as_json_text(call.args), call.tool_call_id) for call in response.tool_calls]
    return Reply(text, tuple(calls), author=name, original=response if text or calls else None)
