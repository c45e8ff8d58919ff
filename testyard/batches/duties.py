"""The worker's part in batches: Airflow runs for new ones, and a driver for those that have none."""

import logging
from functools import cache

from sqlalchemy import or_, select

from testyard.batches.advance import Advancer, advance
from testyard.batches.collect import remove_scratch
from testyard.batches.dispatch import check_run, dispatch
from testyard.batches.lease import is_unattended
from testyard.batches.live import copy_watched
from testyard.batches.queueing import is_queued
from testyard.batches.retention import expire
from testyard.batches.states import UNFINISHED, Driver, Step
from testyard.batches.tables import batches
from testyard.duty import Duty
from testyard.orchestrator import AirflowUnavailable, airflow
from testyard.store import clock
from testyard.yard import Yard

log = logging.getLogger(__name__)


def dispatch_runs(yard: Yard) -> None:
    if client := airflow(yard):
        try:
            dispatch(yard, client)
        except AirflowUnavailable as error:
            log.warning("batches are waiting for their runs: %s", error)


def reconcile(yard: Yard) -> None:
    """Advances the batches that nobody else will: without a driver, with a silent one, or being cancelled."""
    with yard.store.read() as conn:
        now = clock(conn)
        silent = batches.c.driven_at < now - yard.settings.batches.abandoned_after
        ours = [silent, batches.c.cancelled_by.is_not(None), batches.c.step == Step.CLEAN]
        if not yard.settings.airflow.url:
            ours.append(batches.c.driver == Driver.WORKER)
        due = select(batches.c.id).where(batches.c.step.in_(UNFINISHED), or_(*ours), ~is_queued())
        ids = list(conn.scalars(due.where(is_unattended(now)).order_by(batches.c.id)))
    _advancer(yard).start(ids)


def check_silent_runs(yard: Yard) -> None:
    if not (client := airflow(yard)):
        return
    with yard.store.read() as conn:
        silent = batches.c.driven_at < clock(conn) - yard.settings.batches.abandoned_after / 2
        driven = select(batches.c.id).where(
            batches.c.step.in_(UNFINISHED), batches.c.driver == Driver.AIRFLOW
        )
        ids = list(conn.scalars(driven.where(silent)))
    try:
        for batch_id in ids:
            check_run(yard, client, batch_id)
    except AirflowUnavailable as error:
        log.warning("cannot ask about silent runs: %s", error)


def expire_files(yard: Yard) -> None:
    if not yard.settings.airflow.url:  # otherwise the maintenance DAG does it
        expire(yard)


@cache
def _advancer(yard: Yard) -> Advancer:
    return Advancer(lambda batch_id: advance(yard, batch_id, as_driver=False))


DUTIES = [
    Duty("dispatch batches", 1, dispatch_runs),
    Duty("reconcile batches", 0.5, reconcile),
    Duty("check silent runs", 10, check_silent_runs),
    Duty("copy live logs", 1, copy_watched),
    Duty("remove scratch copies", 10, remove_scratch),
    Duty("expire files", 3600, expire_files),
]
