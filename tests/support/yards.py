"""Driving batches in the test's own process, and looking at what they left."""

import psutil
from sqlalchemy import select

from machine_pool import tables
from testyard.batches.files import get_file
from testyard.batches.queries import get_submission
from testyard.batches.submit import Submission
from testyard.core.actor import SYSTEM
from testyard.foreground import Foreground


def run_suite(yard, path, **request):
    running = Foreground(yard, SYSTEM, path, Submission("", **request))
    running.run(lambda: None)
    return get_submission(yard, SYSTEM, running.submission_id)


def machine_states(yard):
    with yard.store.read() as conn:
        return sorted(conn.scalars(select(tables.machines.c.state)))


def archived(yard, batch_id, name):
    return yard.archive.local(get_file(yard, SYSTEM, batch_id, name).key).read_text()


def is_alive(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
