"""Messages to people, in chat or by mail, through Apprise."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from urllib.parse import quote

from apprise import Apprise, NotifyFormat, OverflowMode

from testyard.core.secrets import reveal
from testyard.core.yard import Yard
from testyard.notifications.notices import Notice
from testyard.outbox.events import DeliveryFailed, Event, Undeliverable
from testyard_base.masking import Masker

TIMEOUT_SECONDS = 45
TITLE_LENGTH = 150
SUMMARY_LENGTH = 250
ALERT_LENGTH = 3000
DIGEST_FINDINGS = 25

# Apprise leaves Markdown links alive in a Teams title, and mentions in Feishu's plain text.
_STILL_ALIVE = re.compile(r"\](?=\()|<(?=\s*at\b)", re.IGNORECASE)


def send_alert(yard: Yard, address: str, events: Sequence[Event]) -> None:
    [event] = events
    notice = Notice(**event.payload)
    _send(yard, address, _headline(notice), f"{notice.text[:ALERT_LENGTH]}\n{notice.link}")


def send_digest(yard: Yard, address: str, events: Sequence[Event], leads: Mapping[str, str]) -> None:
    """`leads` says who broke what, by the findings' links."""
    # A cluster that was diagnosed twice appears once, with the later finding.
    by_link = {event.payload["link"]: Notice(**event.payload) for event in sorted(events, key=lambda e: e.id)}
    notices = list(by_link.values())
    entries = [_entry(notice, leads.get(notice.link, "")) for notice in notices[:DIGEST_FINDINGS]]
    if more := len(notices[DIGEST_FINDINGS:]):
        entries.append(f"And {more} more: {yard.settings.workbench_url}")
    count = "1 failure needs" if len(notices) == 1 else f"{len(notices)} failures need"
    _send(yard, address, f"Testyard: {count} {address.rpartition('#')[0]}", "\n\n".join(entries))


def _entry(notice: Notice, lead: str) -> str:
    said = (_one_line(text, SUMMARY_LENGTH) for text in (notice.text, lead) if text)
    return "\n".join([_headline(notice), *said, notice.link])


def _headline(notice: Notice) -> str:
    return _one_line(f"{notice.project}: {notice.title}", TITLE_LENGTH)


def _one_line(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def _send(yard: Yard, address: str, title: str, body: str) -> None:
    url = _url(yard, address)
    # Declared as text, it is escaped for services that read Markdown or HTML.
    outcome = _service(url).notify(
        _inert(body), _inert(title), body_format=NotifyFormat.TEXT, timeout=TIMEOUT_SECONDS
    )
    if not outcome:
        said = "; ".join(entry.message for entry in outcome.logs()) or outcome.status.name.lower()
        raise DeliveryFailed(Masker([url]).mask(said))


def _inert(text: str) -> str:
    return _STILL_ALIVE.sub("\\g<0>\N{ZERO WIDTH SPACE}", Masker().mask(text))


def _url(yard: Yard, address: str) -> str:
    settings = yard.settings.notifications
    name, _, which = address.rpartition("#")
    if address not in settings.addresses(name):
        raise Undeliverable(f"notifications.recipients no longer has {address!r}")
    if which == "mail" and settings.mail:
        url = reveal(yard.settings, settings.mail)
        return f"{url}{'&' if '?' in url else '?'}to={quote(name, safe='')}"
    return reveal(yard.settings, settings.recipients[name][int(which) - 1])


@cache
def _service(url: str) -> Apprise:
    """Kept between messages, because it paces itself to the service's rate limit."""
    service = Apprise()
    if not service.add(url):
        raise Undeliverable("Apprise does not understand this recipient's URL")
    for each in service:
        if each.overflow_mode is OverflowMode.UPSTREAM:  # the default, which sends any length whole
            each.overflow_mode = OverflowMode.SPLIT
    return service
