import json

import pytest
from sqlalchemy import select

from tests.support.git_project import GitProject
from tests.support.shop import QUICK
from tests.support.suites import GREEN, RED, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import run_suite
from testyard.batches.queries import list_batches
from testyard.bisection.actions import list_bisections, start_bisection, stop_bisection
from testyard.bisection.duties import carry_all_on, start_due
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.outbox.tables import outbox_events
from testyard.triage.history import batch_clusters
from testyard.worker import working
from testyard_base.errors import BadInput, Forbidden

# Once the bug is in, `balance` fails, except on the first run of any commit from 22 to 63.
RUNNER = """
if [ -s "$TESTYARD_TESTS" ]; then cat "$TESTYARD_TESTS" >> "$SEEN/asked"; else
  other='<testcase classname="t" name="other"/>'; fi
n=$(cat built)
if [ -e bug ] && ! { [ $n -gt 21 -a $n -lt 64 ] && mkdir "$SEEN/flake"; }; then
  failure='<failure message="AssertionError: the ledger is off by one"/>'; fi
echo "<testsuite><testcase classname='t' name='balance'>$failure</testcase>$other</testsuite>" > report.xml
"""


def history(yard, tmp_path, length, culprit, unbuildable=(), **keys):
    """Runs the suite on a good commit and on the last one. Returns the commits and the new cluster."""
    project = GitProject(tmp_path / "ledger", {"run.sh": RUNNER, "number": "0"})
    keys |= {"build": {"command": "test ! -e broken && cp number built", "outputs": "built"}}
    keys |= {"command": "sh run.sh", "env": {"SEEN": str(tmp_path)}, "preserve": "never"}
    suite = write_suite(yard.settings.home / "suites", repository=str(project.folder), **keys)
    run_suite(yard, suite)
    commits = {}
    for n in range(1, length + 1):
        files = {"number": str(n)} | ({"bug": ""} if n == culprit else {})
        files |= {"broken": ""} if n in unbuildable else {"broken": None} if n - 1 in unbuildable else {}
        commits[n] = project.commit(files, f"Step {n}", f"author{n} <author{n}@example.com>")
    (batch,) = run_suite(yard, suite).batches
    with yard.store.read() as conn:
        return commits, batch_clusters(conn, batch.id)[0].id


def test_a_planted_commit_is_found_among_64_past_a_flaky_test_and_a_broken_build(
    make_yard, tmp_path, monkeypatch
):
    monkeypatch.setenv("AUTHOR", "json://127.0.0.1:1/")
    notifications = {"recipients": {"author21@example.com": "env:AUTHOR"}}
    yard = make_yard(pools={"local": {"machines": 3}}, notifications=notifications, **QUICK)
    commits, cluster = history(yard, tmp_path, 64, culprit=21, unbuildable=(31, 32, 33), bisect=True)
    with working(yard):
        (found,) = wait_for(
            lambda: [each for each in list_bisections(yard, SYSTEM, cluster).items if each.ended_at], 500, 0.3
        )
    assert (found.state, [each.commit for each in found.suspects]) == ("found", [commits[21]])
    runs = [(run.commit, run.result) for run in found.runs]
    assert "unbuildable" in dict(runs).values()
    assert any((commits[n], "passed") in runs for n in range(22, 64))  # the flake
    assert runs.count((commits[20], "passed")) >= 2
    assert set((tmp_path / "asked").read_text().split()) == {"t::balance"}
    probes = [batch for batch in list_batches(yard, SYSTEM, limit=500).items if batch.origin == "bisection"]
    assert {batch.priority for batch in probes} == {-100}
    assert len({batch.submission_id for batch in probes}) < len(runs)
    with yard.store.read() as conn:
        told = conn.scalars(select(outbox_events.c.destination).filter_by(kind="bisection.found")).all()
    assert told == ["alert:author21@example.com#1"]


def test_the_command_bisects_with_no_server_running(make_yard, cli, tmp_path):
    commits, cluster = history(make_yard(**QUICK), tmp_path, 2, culprit=2)
    done = cli("bisect", cluster, "--wait", "--json")
    assert done.returncode == 0, done.stderr
    assert [each["commit"] for each in json.loads(done.stdout)["suspects"]] == [commits[2]]
    assert "author2: Step 2" in cli("bisect", cluster, "--show").stdout
    assert "by author2: Step 2" in cli("cluster", "show", cluster).stdout


def test_one_bisection_runs_at_a_time_and_stopping_it_cancels_its_batches(make_yard, store_url, tmp_path):
    yard = make_yard(store=store_url, **QUICK)
    commits, cluster = history(yard, tmp_path, 4, culprit=2, bisect=True)
    with pytest.raises(Forbidden):
        start_bisection(yard, Actor("viewer", {"default": Role.VIEWER}), cluster)
    with pytest.raises(BadInput, match="one commit"):
        start_bisection(yard, SYSTEM, cluster, good=commits[4])
    start_due(yard)
    (started,) = list_bisections(yard, SYSTEM).items
    assert start_bisection(yard, SYSTEM, cluster).id == started.id
    carry_all_on(yard)
    assert stop_bisection(yard, SYSTEM, started.id).state == "stopped"
    assert {bool(b.cancelled_by) for b in list_batches(yard, SYSTEM).items if b.origin == "bisection"} == {
        True
    }
    start_due(yard)
    assert len(list_bisections(yard, SYSTEM).items) == 1


# From the bug on, `read` crashes if `write` ran before it. One commit dies earlier, in another way.
CRASHING = """
[ -s "$TESTYARD_TESTS" ] || { echo run write; echo ok write; wrote=yes; }
[ ! -e early ] || { echo run open; echo "FATAL: no such file"; exit 1; }
echo run read
[ ! -e bug ] || [ -z "$wrote" ] || { echo "Segmentation fault"; exit 139; }
echo ok read
"""


def test_a_crash_is_never_taken_for_a_pass_and_may_need_the_whole_suite(make_yard, tmp_path):
    yard = make_yard(**QUICK)
    project = GitProject(tmp_path / "store", {"run.sh": CRASHING})
    keys = {"printed": {"start": "^run (.+)", "pass": "^ok (.+)", "fail": "^no (.+)"}, "reports": None}
    suite = write_suite(tmp_path, repository="store", command="sh run.sh", preserve="never", **keys)
    run_suite(yard, suite)
    commits = [project.commit(files) for files in ({"bug": "", "early": ""}, {"early": None})]
    (batch,) = run_suite(yard, suite).batches
    with yard.store.read() as conn:
        (cluster,) = batch_clusters(conn, batch.id)

    start_bisection(yard, SYSTEM, cluster.id)
    with working(yard):
        (found,) = wait_for(
            lambda: [each for each in list_bisections(yard, SYSTEM).items if each.ended_at], 500, 0.3
        )

    assert [each.commit for each in found.suspects] == commits
    assert {run.result for run in found.runs if run.commit == commits[0]} == {"unclear"}


def test_a_test_that_has_failed_since_it_was_added_leads_to_that_commit(make_yard, tmp_path):
    yard, project = make_yard(**QUICK), GitProject(tmp_path / "store", {"run.sh": GREEN})
    suite = write_suite(tmp_path, repository="store", command="sh run.sh", preserve="never")
    run_suite(yard, suite)
    added = project.commit({"run.sh": RED})
    run_suite(yard, suite)

    start_bisection(yard, SYSTEM, 1)
    with working(yard):
        wait_for(lambda: list_bisections(yard, SYSTEM).items[0].ended_at, 500, 0.3)

    assert [each.commit for each in list_bisections(yard, SYSTEM).items[0].suspects] == [added]
