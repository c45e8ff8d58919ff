"""Signed webhooks."""

import hmac
import json
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from testyard.core.secrets import reveal
from testyard.core.yard import Yard
from testyard.outbox.events import DeliveryFailed, Event, Undeliverable

TIMEOUT_SECONDS = 15


def post_event(yard: Yard, name: str, events: Sequence[Event]) -> None:
    [event] = events
    webhook = yard.settings.notifications.webhooks.get(name)
    if webhook is None:
        raise Undeliverable(f"notifications.webhooks no longer has {name!r}")
    about = {"key": event.key, "kind": event.kind, "project": event.project, "at": event.created_at}
    body = json.dumps({**about, "data": event.payload}).encode()
    sent_at = str(int(time.time()))
    secret = reveal(yard.settings, webhook.secret).encode()
    headers = {
        "Content-Type": "application/json",
        "Testyard-Event-Key": quote(event.key, safe=":/"),
        "Testyard-Timestamp": sent_at,
        "Testyard-Signature": "sha256="
        + hmac.new(secret, sent_at.encode() + b"." + body, "sha256").hexdigest(),
    }
    reply = _poster(name, str(webhook.url))(body=body, headers=headers, redirect=False)
    if not 200 <= reply.status < 300:
        asked = reply.headers.get("Retry-After", "")
        raise DeliveryFailed(
            f"{webhook.url.host} answered {reply.status} {reply.reason}",
            retry_after=int(asked) if asked.isdecimal() else 0,
        )


@cache
def _poster(_name: str, url: str) -> Callable[..., urllib3.BaseHTTPResponse]:
    """Each webhook keeps a connection of its own open, because several may post to one URL at once.

    From urllib3, because a request by httpx costs more than all the outbox's own work on an event.
    """
    target = urlsplit(url)
    proxy = None if proxy_bypass(target.netloc) else getproxies().get(target.scheme)
    if not proxy:
        direct = urllib3.connection_from_url(url, timeout=TIMEOUT_SECONDS, retries=False)
        return partial(direct.urlopen, "POST", urllib3.util.parse_url(url).request_uri)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    auth = urllib3.util.parse_url(proxy).auth
    login = urllib3.make_headers(proxy_basic_auth=auth and unquote(auth))
    proxied = urllib3.ProxyManager(proxy, proxy_headers=login, timeout=TIMEOUT_SECONDS, retries=False)
    return partial(proxied.urlopen, "POST", url)
