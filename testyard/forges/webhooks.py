"""Verifies a webhook, and finds the merge request that it is about.

Nothing else is taken from it. Webhooks arrive late and out of order, so the request is then read afresh.
"""

import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from testyard.core.secrets import reveal
from testyard.core.settings import Settings
from testyard_base.errors import BadInput, Forbidden


@dataclass(frozen=True)
class Delivery:
    key: str  # the same when it is delivered again
    number: int


def read_webhook(settings: Settings, name: str, headers: Mapping[str, str], body: bytes) -> Delivery | None:
    """None for an event that concerns no merge request of this repository. Header names are in lower case."""
    forge = settings.forges.get(name)
    secret = reveal(settings, forge.webhook_secret) if forge and forge.webhook_secret else ""
    if forge and forge.kind == "github":
        given, key = headers.get("x-hub-signature-256", ""), headers.get("x-github-delivery")
        expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    else:
        given, key, expected = headers.get("x-gitlab-token", ""), headers.get("idempotency-key"), secret
    if not (forge and secret and hmac.compare_digest(given.encode(), expected.encode())):
        raise Forbidden("the webhook's secret is not this forge's `webhook_secret`")
    try:
        event = json.loads(body)
        path, number = _github(headers, event) if forge.kind == "github" else _gitlab(event)
        if number is None or path.lower() != forge.path.lower():
            return None
        if not 0 < int(number) < 2**31:
            raise ValueError(number)
        # GitLab before 17.4 sends no key, but repeats the body.
        return Delivery(
            hashlib.sha256(name.encode() + (key.encode() if key else body)).hexdigest(), int(number)
        )
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise BadInput(f"not a {forge.kind} event; set the webhook's content type to JSON") from None


def _github(headers: Mapping[str, str], event: Any) -> tuple[str, Any]:
    match headers.get("x-github-event"):
        case "pull_request":
            return event["repository"]["full_name"], event["number"]
        case "issue_comment" if "pull_request" in event["issue"] and _is_command(event["comment"]["body"]):
            return event["repository"]["full_name"], event["issue"]["number"]
    return "", None


def _gitlab(event: Any) -> tuple[str, Any]:
    match event.get("object_kind"):
        case "merge_request":
            return event["project"]["path_with_namespace"], event["object_attributes"]["iid"]
        case "note" if "merge_request" in event and _is_command(event["object_attributes"]["note"]):
            return event["project"]["path_with_namespace"], event["merge_request"]["iid"]
    return "", None


def _is_command(comment: str) -> bool:
    return comment.lstrip().startswith("/testyard")
