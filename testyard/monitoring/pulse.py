"""A cheap sign that the audit trail has changed, which any number of readers can share."""

from sqlalchemy import func, select

from testyard.core.audit import audit_trail
from testyard.core.yard import Yard

LATE_ENTRIES = 1000  # MySQL may commit an entry after others with higher ids


def pulse(yard: Yard) -> tuple[int, int]:
    latest = select(audit_trail.c.id).order_by(audit_trail.c.id.desc()).limit(LATE_ENTRIES).subquery()
    with yard.store.read() as conn:
        count, total = conn.execute(select(func.count(), func.sum(latest.c.id))).one()
    return count, int(total or 0)
