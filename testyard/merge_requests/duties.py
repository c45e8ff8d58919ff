"""Notices that a merge request's tests have ended, or that it has changed."""

from sqlalchemy import select

from testyard.batches.queries import is_under_way
from testyard.core.yard import Duty, Yard
from testyard.forges.tables import merge_requests
from testyard.merge_requests.polling import Poller
from testyard.merge_requests.record import Stage, nudge


def report_ended(yard: Yard) -> None:
    running = is_under_way(merge_requests.c.submission_id)
    with yard.store.read() as conn:
        ended = conn.execute(select(merge_requests).filter_by(stage=Stage.TESTING).where(~running)).all()
    for row in ended:
        with yard.store.write() as conn:
            nudge(conn, row.forge, row.number, row.queued, row.project, f"ended-{row.submission_id}")


DUTIES = [Duty("report on merge requests", 2, report_ended), Duty("poll forges", 5, Poller())]
