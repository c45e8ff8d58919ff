"""The worker's part in batches: Airflow runs for new ones, and advancing those that have none."""

from functools import cache

from sqlalchemy import or_, select

from testyard.batches.live import copy_watched
from testyard.batches.retention import expire
from testyard.batches.states import UNFINISHED, AdvancedBy, Step
from testyard.batches.tables import batches
from testyard.core.airflow_api import airflow
from testyard.core.store import clock
from testyard.core.yard import Duty, Yard
from testyard.pipeline.advance import Advancer, advance, is_queued
from testyard.pipeline.archiving import remove_scratch
from testyard.pipeline.dispatch import check_silent_runs, dispatch
from testyard.pipeline.lease import is_unattended
from testyard.pipeline.rescue import rescue_evidence


def dispatch_runs(yard: Yard) -> None:
    if client := airflow(yard):
        dispatch(yard, client)


def check_runs(yard: Yard) -> None:
    if client := airflow(yard):
        check_silent_runs(yard, client)


def reconcile(yard: Yard) -> None:
    """Advances the batches that nobody else will: their caller is absent or silent, or they are ending."""
    with yard.store.read() as conn:
        now = clock(conn)
        silent = batches.c.driven_at < now - yard.settings.batches.abandoned_after
        ours = [silent, batches.c.cancelled_by.is_not(None), batches.c.step == Step.CLEAN]
        if not yard.settings.airflow.url:
            ours.append(batches.c.driver == AdvancedBy.WORKER)
        due = select(*batches.c["id", "step"]).where(batches.c.step.in_(UNFINISHED), or_(*ours), ~is_queued())
        rows = conn.execute(due.where(is_unattended(now)).order_by(batches.c.id)).all()
    _advancer(yard).start({row.id: Step(row.step) for row in rows})


def expire_files(yard: Yard) -> None:
    if not yard.settings.airflow.url:  # otherwise the maintenance DAG does it
        expire(yard)


@cache
def _advancer(yard: Yard) -> Advancer:
    return Advancer(lambda batch_id: advance(yard, batch_id, will_call_again=False))


DUTIES = [
    Duty("dispatch batches", 1, dispatch_runs),
    Duty("reconcile batches", 0.5, reconcile),
    Duty("check silent runs", 10, check_runs),
    Duty("copy live logs", 1, copy_watched),
    Duty("remove scratch copies", 10, remove_scratch),
    Duty("archive what machines still keep", 10, rescue_evidence),
    Duty("expire files", 3600, expire_files),
]
