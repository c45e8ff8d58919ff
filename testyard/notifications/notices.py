"""How features tell people things. Call these inside the transaction that makes the news true."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from fnmatch import fnmatchcase

from sqlalchemy import Connection

from testyard.core.sections.notifications import NotificationSettings
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.outbox.events import Key, publish


@dataclass(frozen=True)
class Notice:
    """Plain text, already masked."""

    project: str
    title: str
    text: str
    link: str


def alert(yard: Yard, conn: Connection, key: Key, notice: Notice, owner: str | None) -> None:
    """Tells the owner at once, or the maintainers where there is no owner who can be reached."""
    addresses = _addresses(yard.settings.notifications, {owner})
    publish(conn, key, notice.project, asdict(notice), [f"alert:{address}" for address in addresses])
    announce(yard, conn, key, notice.project, asdict(notice))


def add_to_digests(
    yard: Yard,
    conn: Connection,
    key: Key,
    notice: Notice,
    *,
    owner_needed: bool,
    maintainer_needed: bool,
    tests: Iterable[str] = (),
    suite_owner: str | None = None,
) -> None:
    """Puts a finding in the next digest of those whom its report asks for, and of nobody else."""
    settings = yard.settings.notifications
    people: set[str | None] = {None} if maintainer_needed else set()
    if owner_needed:
        people |= {owner_of(settings, notice.project, test, suite_owner) for test in tests} or {suite_owner}
    destinations = [f"digest:{address}" for address in _addresses(settings, people)]
    due_at = next_digest(settings, clock(conn))
    publish(conn, key, notice.project, asdict(notice), destinations, due_at=due_at)
    needs = {"owner_needed": owner_needed, "maintainer_needed": maintainer_needed}
    announce(yard, conn, key, notice.project, asdict(notice) | needs)


def announce(yard: Yard, conn: Connection, key: Key, project: str, data: Mapping[str, object]) -> None:
    """Tells the webhooks that ask for this kind of event."""
    destinations = [
        f"webhook:{name}"
        for name, webhook in yard.settings.notifications.webhooks.items()
        if _matches(key.kind, webhook.kinds) and _matches(project, webhook.projects)
    ]
    publish(conn, key, project, data, destinations)


def owner_of(settings: NotificationSettings, project: str, test: str, suite_owner: str | None) -> str | None:
    """By the first rule that names the test or a module around it; failing that, the suite's owner."""
    for rule in settings.owners:
        modules = [f"{pattern.rstrip('./')}[./:]*" for pattern in rule.tests]
        if _matches(project, rule.projects) and (test in rule.tests or _matches(test, rule.tests + modules)):
            return rule.owner
    return suite_owner


def next_digest(settings: NotificationSettings, now: float) -> float:
    today = datetime.fromtimestamp(now, settings.time_zone).date()
    hour = time(settings.digest_hour, tzinfo=settings.time_zone)
    moments = (datetime.combine(today + timedelta(days), hour).timestamp() for days in (0, 1))
    return next(moment for moment in moments if moment > now)


def _addresses(settings: NotificationSettings, people: Iterable[str | None]) -> list[str]:
    maintainers = [address for name in settings.maintainers for address in settings.addresses(name)]
    return [address for name in people for address in settings.addresses(name or "") or maintainers]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
