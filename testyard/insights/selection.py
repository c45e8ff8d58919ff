"""What test selection would have missed in the nightlies of a period."""

from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.insights.period import Calendar, Period
from testyard.selection.checks import SelectionCheck, list_selection_checks


def recent_selection_checks(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> list[SelectionCheck]:
    """The period's checks, newest first."""
    if project:
        actor.require(Role.VIEWER, project)
    with yard.store.read() as conn:
        start = Calendar(conn, period).start
    found: list[SelectionCheck] = []
    cursor = None
    while True:
        page = list_selection_checks(yard, actor, project, cursor=cursor, limit=200)
        found += [check for check in page.items if check.at >= start]
        if (cursor := page.next) is None or page.items[-1].at < start:
            return found
