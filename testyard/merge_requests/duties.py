"""Notices that a merge request's tests have ended."""

from sqlalchemy import exists, select

from testyard.batches.states import ENDED
from testyard.batches.tables import batches
from testyard.core.duty import Duty
from testyard.core.yard import Yard
from testyard.forges.tables import merge_requests
from testyard.merge_requests.record import Stage, nudge


def report_ended(yard: Yard) -> None:
    running = exists().where(
        batches.c.submission_id == merge_requests.c.submission_id,
        ~batches.c.is_build,
        batches.c.state.not_in(ENDED),
    )
    with yard.store.read() as conn:
        ended = conn.execute(select(merge_requests).filter_by(stage=Stage.TESTING).where(~running)).all()
    for row in ended:
        with yard.store.write() as conn:
            nudge(conn, row.forge, row.number, row.project, f"ended-{row.submission_id}")


DUTIES = [Duty("report on merge requests", 2, report_ended)]
