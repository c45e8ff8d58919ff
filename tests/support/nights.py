"""Batches with made-up results, taken in by triage as the real ones are."""

from failure_analysis.reports.cases import Case, Status
from testyard.batches.tables import artifacts, batches, submissions
from testyard.core.actor import Actor, Role
from testyard.triage.history import batch_clusters
from testyard.triage.intake import take_in

DEVELOPER = Actor("dev", {"db": Role.DEVELOPER})


def passed(name, duration=1.0):
    return Case("tests.test_db", name, Status.PASSED, duration)


def crashed(name, error="KeyError: 'page'", where="db/pager.py:40: in fetch\n    return self.pages[key]"):
    """A failure as pytest writes it with --tb=short."""
    text = f"tests/test_db.py:7: in {name}\n    {name.removeprefix('test_')}()\n{where}\nE   {error}"
    return Case("tests.test_db", name, Status.FAILED, 1.0, message=error, text=text)


def overflowed(name):
    return crashed(
        name, "OverflowError: year is out of range", "db/dates.py:9: in parse\n    date(year, 1, 1)"
    )


def add_batch(yard, *, log=None, machine="m1", submission_id=None, **columns):
    common = {"project": "db", "origin": "plan", "submitted_by": "dev", "submitted_at": yard.store.now()}
    common |= {name: columns[name] for name in common.keys() & columns.keys()}
    row = {"suite": "unit", "title": "unit", "branch": "main", "state": "done", "step": "finished"}
    with yard.store.write() as conn:
        submission_id = submission_id or conn.execute(submissions.insert(), common).lastrowid
        batch_id = conn.execute(
            batches.insert(), common | row | columns | {"submission_id": submission_id}
        ).lastrowid
        if log:
            file = yard.settings.home / "test.log"
            file.write_text(log)
            stored = {"key": f"{batch_id}/test.log", "size": yard.archive.put(f"{batch_id}/test.log", file)}
            named = {
                "machine": machine,
                "role": "test",
                "kind": "log",
                "name": f"{machine}/test.log",
                "is_main": True,
            }
            conn.execute(artifacts.insert(), {"batch_id": batch_id, **stored, **named})
    return batch_id


def clusters_of(yard, batch_id):
    with yard.store.read() as conn:
        return batch_clusters(conn, batch_id)


def night(yard, *cases, reruns=(), failure=None, machine_problems=(), **columns):
    """Takes in one batch, and returns its clusters."""
    batch_id = add_batch(yard, **columns)
    take_in(yard, batch_id, cases, reruns=reruns, failure=failure, machine_problems=machine_problems)
    return clusters_of(yard, batch_id)
