"""How real providers answer, for the scripted server. Each behaviour names its source.

A source is an issue on GitHub, or a file of pydantic-ai, whose authors check against the live services.
"""

import base64
import json
import re
from dataclasses import dataclass

SIGNATURE = base64.b64encode(b"signed thoughts").decode()


@dataclass
class Refused(Exception):
    code: int
    body: object


def refused(message, code=400, **more):
    return Refused(code, {"error": {"message": message, "type": "invalid_request_error", **more}})


def count_tokens(value):
    text = json.dumps(value)
    return max(len(text) // 4, len(re.findall(r"[^\W_]+", text)))


def earlier_calls(request):
    return [message for message in request["messages"] if message.get("tool_calls")]


class Chat:
    """Chat Completions, with no demands. `reply` gets the script's text, calls and reason to finish."""

    path = "/v1/chat/completions"

    def admit(self, path, request):
        if path.partition("?")[0] != self.path:
            raise refused("Not Found", 404)
        self.check(request)

    def check(self, request):
        pass

    def dress(self, completion, message, request):
        pass

    def reply(self, request, text, calls, cut):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [
                {"id": f"call_{n}", "type": "function", "function": vars(one)} for n, one in enumerate(calls)
            ]
        sent = count_tokens(request["messages"])
        received = request.get("max_tokens", 1000) if cut else count_tokens(message)
        reason = "length" if cut else "tool_calls" if calls else "stop"
        completion = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": sent,
                "completion_tokens": received,
                "total_tokens": sent + received,
                "prompt_tokens_details": {"cached_tokens": count_tokens(request["messages"][0])},
            },
        }
        self.dress(completion, message, request)
        return completion


class GeminiChat(Chat):
    """securo-finance/securo#884, and pydantic_ai/models/openai/_chat_completions.py for the field."""

    extra = {"google": {"thought_signature": SIGNATURE}}

    def check(self, request):
        if any(turn["tool_calls"][0].get("extra_content") != self.extra for turn in earlier_calls(request)):
            words = "Function call is missing a thought_signature in functionCall parts."
            raise Refused(400, [{"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}])

    def dress(self, completion, message, request):
        for call in message.get("tool_calls", [])[:1]:
            call["extra_content"] = self.extra


class GeminiBehindALossyGateway(GeminiChat):
    """labring/aiproxy#450: the signature never reaches the client."""

    dress = Chat.dress


class OpenRouter(Chat):
    """OpenHands/software-agent-sdk#1500, and pydantic_ai/models/openrouter.py for the fields."""

    detail = {"type": "reasoning.encrypted", "data": SIGNATURE, "format": "google-gemini-v1", "id": "call_0"}

    def check(self, request):
        for turn in earlier_calls(request):
            if [detail["data"] for detail in turn.get("reasoning_details", [])] != [SIGNATURE]:
                raise refused("Function call is missing a thought_signature in functionCall parts.")

    def dress(self, completion, message, request):
        completion["provider"] = "Google"
        completion["choices"][0]["native_finish_reason"] = "STOP"
        message["reasoning_details"] = [self.detail]


class DeepSeek(Chat):
    """BerriAI/litellm#37470, earendil-works/pi#3636 and pydantic_ai/providers/deepseek.py."""

    unforced = "Thinking mode does not support this tool_choice"

    def check(self, request):
        if request.get("tool_choice") == "required":
            raise refused(self.unforced)
        if request.get("response_format", {}).get("type") == "json_schema":
            raise refused("This response_format type is unavailable now")
        if any("reasoning_content" not in turn for turn in earlier_calls(request)):
            raise refused("The `reasoning_content` in the thinking mode must be passed back to the API.")

    def dress(self, completion, message, request):
        message["reasoning_content"] = "Let me think."


class Qwen(DeepSeek):
    """cloudwego/eino#994. Kimi refuses the same, by pydantic_ai/providers/moonshotai.py."""

    unforced = (
        "<400> InternalError.Algo.InvalidParameter: "
        "The tool_choice parameter does not support being set to required or object in thinking mode"
    )


class Mistral(Chat):
    """editor-code-assistant/eca#231, BerriAI/litellm#30835 and pydantic_ai/profiles/mistral.py."""

    def check(self, request):
        extra = [["body", "max_completion_tokens"]] if "max_completion_tokens" in request else []
        for n, message in enumerate(request["messages"]):
            if "reasoning_content" in message:
                extra.append(["body", "messages", n, "assistant", "reasoning_content"])
        if extra:
            detail = [
                {"type": "extra_forbidden", "loc": place, "msg": "Extra inputs are not permitted"}
                for place in extra
            ]
            raise Refused(422, {"object": "error", "message": {"detail": detail}})
        for turn in earlier_calls(request):
            if not all(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]) for call in turn["tool_calls"]):
                raise refused("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
        if "tool user" in " ".join(message["role"] for message in request["messages"]):
            raise refused("Unexpected role 'user' after role 'tool'")

    def dress(self, completion, message, request):
        message["reasoning_content"] = "Let me think."  # as LiteLLM hands it on
        if message["content"]:
            message["content"] = [{"type": "text", "text": message["content"]}]


class AnthropicChat(Chat):
    """pydantic_ai/profiles/anthropic.py for forced calls. Its users quote the errors about `strict`."""

    def check(self, request):
        if wanted := request.get("response_format", {}).get("json_schema"):
            if "strict" not in wanted:
                raise refused("response_format.json_schema.strict: Field required")
            if not wanted["strict"]:
                raise refused("response_format.json_schema.strict: Input should be True")
        if request.get("tool_choice") == "required":
            raise refused("tool_choice: forcing a tool is not supported for this model")


class Ollama(Chat):
    """ollama/ollama#17889: a prompt over the context is cut to about half of it, with a status of 200."""

    def __init__(self, context=4096):
        self.context = context

    def dress(self, completion, message, request):
        usage = completion["usage"]
        del usage["prompt_tokens_details"]
        if usage["prompt_tokens"] > self.context:
            usage["prompt_tokens"] = self.context // 2 + 2
        if message["content"]:
            message["content"] = f'<think>Is it {{"total": 0}}?</think>\n{message["content"]}'


class OpenAI(Chat):
    """GoogleChromeLabs/webmcp-tools#417, and the `openai` package's types for the Responses API."""

    def __init__(self, responses=True):
        self.responses = responses

    def admit(self, path, request):
        if path != "/v1/responses" or not self.responses:
            return super().admit(path, request)
        named = any(item.get("type") == "function_call" and "id" in item for item in request["input"])
        if named and SIGNATURE not in json.dumps(request["input"]):
            raise refused("Item of type 'function_call' was provided without its required 'reasoning' item.")
        return None

    def check(self, request):
        if "max_tokens" in request:
            raise refused("'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
        if "tools" in request:
            raise refused(
                f"Function tools with reasoning_effort are not supported for {request['model']} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to "
                "'none'.",
                param="reasoning_effort",
            )

    def reply(self, request, text, calls, cut):
        if "input" not in request:
            return super().reply(request, text, calls, cut)
        turn = len(request["input"])
        output = [{"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": SIGNATURE}]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append({"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": content})
        for n, call in enumerate(calls):
            ids = {"id": f"fc_{turn}_{n}", "call_id": f"call_{turn}_{n}"}
            output.append({"type": "function_call", **ids, **vars(call)})
        return {
            "id": f"resp_{turn}",
            "object": "response",
            "created_at": 1,
            "model": request["model"],
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "usage": {"input_tokens": count_tokens(request["input"]), "output_tokens": 20},
        }


class Anthropic(Chat):
    """pydantic_ai/profiles/anthropic.py, and the `anthropic` package's types for the Messages API."""

    path = "/v1/messages"

    def check(self, request):
        if request.get("tool_choice", {}).get("type") in ("any", "tool"):
            raise refused("tool_choice: forcing a tool is not supported for this model")
        for turn in request["messages"]:
            if (
                "tool_use" in [part["type"] for part in turn["content"]]
                and turn["content"][0].get("signature") != SIGNATURE
            ):
                raise refused("Expected `thinking` or `redacted_thinking`")

    def reply(self, request, text, calls, cut):
        turn = len(request["messages"])
        content = [{"type": "thinking", "thinking": "Let me think.", "signature": SIGNATURE}]
        content += [{"type": "text", "text": text}] if text else []
        content += [
            {"type": "tool_use", "id": f"toolu_{turn}_{n}", "name": c.name, "input": json.loads(c.arguments)}
            for n, c in enumerate(calls)
        ]
        cached = count_tokens(request["messages"][:-1]) if "cache_control" in json.dumps(request) else 0
        fresh = count_tokens(request["messages"]) - cached
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": content,
            "stop_reason": "max_tokens" if cut else "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": 20},
        }


class Gemini(Chat):
    """lbjlaq/Antigravity-Manager#3202, and the `google-genai` package's types."""

    def admit(self, path, request):
        if not re.fullmatch(r"/v1beta/models/[\w.-]+:generateContent", path):
            raise refused("Not Found", 404)
        for turn in request["contents"]:
            calls = [part for part in turn["parts"] if "functionCall" in part]
            if calls and calls[0].get("thoughtSignature") != SIGNATURE:
                raise refused("Function call is missing a thought_signature in functionCall parts.")

    def reply(self, request, text, calls, cut):
        parts = [{"functionCall": {"name": c.name, "args": json.loads(c.arguments)}} for c in calls]
        parts = parts or [{"text": text}]
        parts[0]["thoughtSignature"] = SIGNATURE
        candidate = {"content": {"role": "model", "parts": parts}}
        return {
            "candidates": [candidate | {"finishReason": "MAX_TOKENS" if cut else "STOP"}],
            "usageMetadata": {
                "promptTokenCount": count_tokens(request["contents"]),
                "cachedContentTokenCount": count_tokens(request["contents"][:-1]),
                "candidatesTokenCount": 20,
            },
        }
