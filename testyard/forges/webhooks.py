"""Verifies a webhook, and finds the merge request that it is about.

Nothing else is taken from it. Webhooks arrive late and out of order, so the request is then read afresh.
"""

import base64
import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from testyard.core.secrets import reveal
from testyard.core.settings import Settings
from testyard_base.errors import BadInput, Forbidden

QUEUE_BRANCHES = "gh-readonly-queue"
_SIGNING_TOKEN = "whsec_"


@dataclass(frozen=True)
class Delivery:
    key: str  # the same when it is delivered again
    number: int
    queued: bool  # it is about the request's entry in the merge queue


def read_webhook(settings: Settings, name: str, headers: Mapping[str, str], body: bytes) -> Delivery | None:
    """None for an event that concerns no merge request of this repository. Header names are in lower case."""
    forge = settings.forges.get(name)
    secret = reveal(settings, forge.webhook_secret) if forge and forge.webhook_secret else ""
    if not (forge and secret and _is_genuine(forge.kind, secret, headers, body)):
        raise Forbidden("the webhook's secret is not this forge's `webhook_secret`")
    key = headers.get("x-github-delivery") or headers.get("webhook-id") or headers.get("idempotency-key")
    try:
        event = json.loads(body)
        path, number = _github(headers, event) if forge.kind == "github" else _gitlab(event)
        if number is None or path.lower() != forge.path.lower():
            return None
        if not 0 < int(number) < 2**31:
            raise ValueError(number)
        # GitLab before 17.4 sends no key, but repeats the body.
        return Delivery(
            hashlib.sha256(name.encode() + (key.encode() if key else body)).hexdigest(),
            int(number),
            queued=forge.kind == "github" and "merge_group" in event,
        )
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise BadInput(f"not a {forge.kind} event; set the webhook's content type to JSON") from None


def queued_number(ref: str) -> int | None:
    found = re.fullmatch(rf"refs/heads/{QUEUE_BRANCHES}/.+/pr-(\d+)-[0-9a-f]+", ref)
    return int(found[1]) if found else None


def _is_genuine(kind: str, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if kind == "github":
        given = [headers.get("x-hub-signature-256", "")]
        expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    elif secret.startswith(_SIGNING_TOKEN) and "webhook-signature" in headers:  # as in Standard Webhooks
        given = headers["webhook-signature"].split()
        signed = f"{headers.get('webhook-id')}.{headers.get('webhook-timestamp')}.".encode() + body
        key = base64.b64decode(secret.removeprefix(_SIGNING_TOKEN) + "==")
        expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    else:
        given, expected = [headers.get("x-gitlab-token", "")], secret
    return any(hmac.compare_digest(each.encode(), expected.encode()) for each in given)


def _github(headers: Mapping[str, str], event: Any) -> tuple[str, Any]:
    match headers.get("x-github-event"):
        case "pull_request":
            return event["repository"]["full_name"], event["number"]
        case "merge_group":
            return event["repository"]["full_name"], queued_number(event["merge_group"]["head_ref"])
        case "issue_comment" if "pull_request" in event["issue"] and _is_command(event["comment"]["body"]):
            return event["repository"]["full_name"], event["issue"]["number"]
    return "", None


def _gitlab(event: Any) -> tuple[str, Any]:
    match event.get("object_kind"):
        case "merge_request":
            return event["project"]["path_with_namespace"], event["object_attributes"]["iid"]
        case "pipeline" if event.get("merge_request"):  # a new pipeline lacks the status
            return event["project"]["path_with_namespace"], event["merge_request"]["iid"]
        case "note" if "merge_request" in event and _is_command(event["object_attributes"]["note"]):
            return event["project"]["path_with_namespace"], event["merge_request"]["iid"]
    return "", None


def _is_command(comment: str) -> bool:
    return comment.lstrip().startswith("/testyard")
