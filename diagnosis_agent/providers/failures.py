"""Turns a provider's error into one of ours, which says what to change."""

import re
from json import JSONDecodeError
from urllib.parse import urlsplit

from pydantic_ai import exceptions as theirs

from diagnosis_agent.model_errors import ContextFull, ModelError, Rejected, Throttled, Unavailable
from diagnosis_agent.model_settings import ModelSettings

# pydantic-ai knows each provider's wording at its own API, but not through a gateway, nor llama.cpp's.
TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|input token count", re.IGNORECASE)


def explained(error: Exception, name: str, settings: ModelSettings) -> ModelError:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    inner = body.get("error", body) if isinstance(body, dict) else None
    words = inner.get("message") if isinstance(inner, dict) else None
    complaint = f"{status}: {words or body}" if status else str(error)
    if len(settings.api_key) >= 8:  # some servers quote the key that they refuse
        complaint = complaint.replace(settings.api_key, "***")
    host = urlsplit(settings.base_url or "").netloc.rpartition("@")[2] or "the provider"

    def said(sentences: str) -> str:
        return f"{name} {sentences} ({' '.join(complaint.split())[:400]})"

    wait = getattr(error, "retry_after", None)
    match error:
        case theirs.ModelQuotaExceededError():
            return ModelError(said("has no credit left. Add some, or set another OPENAI_API_KEY"))
        case theirs.ModelRateLimitError() | theirs.ModelOverloadedError():
            advice = "Raise the key's rate limit, lower agent.concurrency, or set TESTYARD_MODEL_FALLBACK"
            return Throttled(said(f"is rate-limited for longer than there was time to wait. {advice}"), wait)
        case _ if (
            isinstance(error, theirs.ModelContextWindowExceededError)
            or status == 413
            or TOO_LONG.search(complaint)
        ):
            return ContextFull(said("found the prompt too long. Set TESTYARD_MODEL_CONTEXT to its context"))
        case theirs.ModelAuthenticationError():
            return ModelError(said(f"refused the key. Set OPENAI_API_KEY to a key for {host}"))
        case _ if isinstance(error, theirs.ModelNotFoundError) or status in (404, 405):
            advice = "Check TESTYARD_MODEL, and OPENAI_BASE_URL, which usually ends in /v1"
            return ModelError(said(f"was not found at {host}. {advice}"))
        case theirs.ModelTimeoutError() | theirs.ModelRequestTimeout():
            advice = "Raise TESTYARD_MODEL_TIMEOUT"
            return Unavailable(said(f"did not answer in {settings.timeout:g} seconds. {advice}"))
        case theirs.ModelConnectionError():
            return Unavailable(said(f"cannot be reached at {host}. Check OPENAI_BASE_URL and any proxy"))
        # llama.cpp without --jinja refuses tools with a 500.
        case _ if isinstance(error, theirs.ModelRequestRejectedError) or (
            status == 500 and "tools" in complaint
        ):
            advice = "Check TESTYARD_MODEL, TESTYARD_MODEL_API and TESTYARD_MODEL_REPLY_TOKENS"
            feature = getattr(error, "feature", "")
            return Rejected(said(f"refused the request. {advice}"), f"{complaint} {feature}")
        case _ if status:
            advice = "Look at the server's log, or set TESTYARD_MODEL_FALLBACK"
            return Unavailable(said(f"failed at {host}. {advice}"), wait)
    advice = "Check that OPENAI_BASE_URL is the API's address, which usually ends in /v1"
    if isinstance(error, JSONDecodeError) or isinstance(error.__cause__, JSONDecodeError):
        complaint = "it is not JSON"
    return ModelError(said(f"sent something that is no model's reply. {advice}"))
