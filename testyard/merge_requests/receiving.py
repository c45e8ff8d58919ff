"""Takes in a forge's webhook. The work is left to the worker, because forges wait only ten seconds."""

from collections.abc import Mapping

from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.forges.webhooks import read_webhook
from testyard.merge_requests.record import nudge
from testyard.suites.files import configured_suites
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput


def receive(yard: Yard, forge: str, headers: Mapping[str, str], body: bytes) -> bool:
    """False for an event that is of no concern."""
    delivery = read_webhook(yard.settings, forge, headers, body)
    if delivery is None:
        return False
    project = suites_of(yard.settings, forge)[0].project
    with yard.store.write() as conn:
        nudge(conn, forge, delivery.number, delivery.queued, project, delivery.key)
    return True


def suites_of(settings: Settings, forge: str) -> list[Suite]:
    """The suites that test a forge's merge requests. They share its repository, and one project."""
    shelf, configured = configured_suites(settings), settings.forges.get(forge)
    if not (configured and configured.suites):
        raise BadInput(f"forges.{forge}.suites: is missing; name the suites that test merge requests")
    suites = [shelf.get(name) for name in dict.fromkeys(configured.suites)]
    for suite in suites:
        if not configured.hosts(suite.repository or ""):
            raise BadInput(f"forges.{forge}.suites: {suite.name} should have `repository: {configured.url}`")
        if suite.project != suites[0].project:
            raise BadInput(f"forges.{forge}.suites: should all be of one project")
    return suites
