"""The manual's commands for backup and restore, run as they are written."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url, select

from tests.support.manual import follow
from tests.support.mysql import find_mysqld
from tests.support.sshd import ssh_lab  # noqa: F401
from tests.support.suites import GREEN, RED, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import archived, machine_states
from testyard.access.sign_in import sign_in_token
from testyard.batches.queries import get_submission
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.installation import all_metadata, open_yard
from testyard.triage.details import list_batch_clusters


def shell_variables(store_url, folder):
    url, programs = make_url(store_url), [os.environ["PATH"]]
    variables = {"BACKUP": folder}
    if url.host:
        (folder / "client.cnf").write_text(
            f"[client]\nhost={url.host}\nport={url.port}\nuser={url.username}\n"
        )
        variables |= {"CLIENT": folder / "client.cnf", "DATABASE": url.database}
        programs.insert(0, str(Path(find_mysqld()).parent))
    return variables | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *programs])}


@contextmanager
def worker():
    with subprocess.Popen([sys.executable, "-m", "testyard", "worker"]) as process:
        try:
            yield
        finally:
            process.terminate()


def every_row(yard):
    tables = [table for metadata in all_metadata() for table in metadata.tables.values()]
    with yard.store.read() as conn:
        return {table.name: sorted(map(repr, conn.execute(select(table)))) for table in tables}


def start(yard, suite):
    return submit(yard, SYSTEM, Submission(suite)).id


def finished(yard, submission_id):
    wait_for(lambda: get_submission(yard, SYSTEM, submission_id).ended and machine_states(yard) == ["free"])
    return get_submission(yard, SYSTEM, submission_id)


@pytest.mark.ssh
def test_a_restored_store_is_whole_and_runs_batches(store_url, make_yard, home, tmp_path, ssh_lab):  # noqa: F811
    ssh_lab.add()
    started, go_on = tmp_path / "started", tmp_path / "go-on"
    write_suite(home / "suites", "red", pool="lab", command=f"echo 'naïve 磁盘 🔥'; {RED}", env={"A": "🔥"})
    waiting = f"touch {started}; until test -e {go_on}; do sleep 0.1; done; {GREEN}"
    write_suite(home / "suites", "slow", pool="lab", command=waiting)
    pools = {"local": {"machines": 0}, "lab": ssh_lab.pool()}
    yard = make_yard(store=store_url, pools=pools, batches={"poll": "0.2s", "lease": "5s"})
    kind, variables = "MySQL" if "mysql:" in store_url else "SQLite", shell_variables(store_url, tmp_path)
    with worker():
        (red,) = finished(yard, start(yard, "red")).batches
        slow = start(yard, "slow")
        wait_for(started.exists)
    rows, token = every_row(yard), sign_in_token(yard.settings)

    for heading in (f"Back up {kind}", "Back up the home"):
        follow("operations.md", heading, tmp_path, **variables)
    go_on.touch()
    with worker():  # the machine moves on, past the token that the backup knows
        finished(yard, slow)
    yard.store.close()
    home.rename(tmp_path / "lost")
    for heading in ("Restore the home", f"Restore {kind}"):
        follow("operations.md", heading, tmp_path, **variables)

    yard = open_yard()
    assert every_row(yard) == rows and sign_in_token(yard.settings) == token
    assert "naïve 磁盘 🔥" in archived(yard, red.id, "lab-1/test.log")
    with worker():
        (retry,) = finished(yard, slow).batches
        (again,) = finished(yard, start(yard, "red")).batches
    assert retry.outcome == "passed" and retry.retry_of
    before, after = ([each.id for each in list_batch_clusters(yard, SYSTEM, b.id)] for b in (red, again))
    assert before == after != []
    yard.store.close()
