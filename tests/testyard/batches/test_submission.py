from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support.git_project import GitProject
from tests.support.suites import GREEN, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import is_alive, machine_states
from testyard.batches.cancel import cancel_batch
from testyard.batches.live import live_output
from testyard.batches.queries import get_batch, get_submission, list_batches
from testyard.batches.states import Step
from testyard.batches.submit import Submission, submit, submit_plan
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.core.concurrency import LeaseLost
from testyard.machines import reserving
from testyard.pipeline.advance import advance, reaches
from testyard.pipeline.lease import leased
from testyard.worker import working
from testyard_base.errors import BadInput, Conflict, Forbidden

DEVELOPER = Actor("developer", {"default": Role.DEVELOPER})


def write_plan(home, **keys):
    (home / "plans").mkdir(exist_ok=True)
    (home / "plans/nightly.yaml").write_text(yaml.safe_dump({"name": "nightly", **keys}))


def test_a_plan_pins_each_branch_for_all_its_suites(yard, home, tmp_path):
    project = GitProject(tmp_path / "project", {"a": "1"})
    old = project.git("rev-parse", "HEAD")
    project.git("branch", "release")
    new = project.commit({"a": "2"})
    for name in ("one", "two"):
        write_suite(home / "suites", name, repository=str(project.folder))
    write_plan(home, suites=["one", "two"], branches=["main", "release"], priority=5)

    submitted = submit_plan(yard, SYSTEM, "nightly")
    project.commit({"a": "3"})

    found = get_submission(yard, SYSTEM, submitted.id).batches
    assert [(batch.branch, batch.commit, batch.priority) for batch in found] == [
        ("main", new, 5),
        ("release", old, 5),
    ] * 2


def test_a_newer_nightly_takes_the_place_of_one_that_has_not_started(any_yard, home):
    yard = any_yard
    write_suite(home / "suites", "started", machines=4)
    write_suite(home / "suites", "queued", machines=4)
    write_plan(home, suites=["started", "queued"])
    started, queued = submit_plan(yard, SYSTEM, "nightly").batch_ids
    advance(yard, started)
    reserving.admit(yard)
    assert reaches(yard, started, Step.LAUNCH)
    advance(yard, queued)

    follower, heir = submit_plan(yard, SYSTEM, "nightly").batch_ids

    assert advance(yard, queued).state == "cancelled"
    assert not get_batch(yard, SYSTEM, started).cancelled_by
    advance(yard, heir)
    with yard.store.read() as conn:
        assert reserving.reservation(conn, heir).first_wait == get_batch(yard, SYSTEM, queued).first_wait
    assert get_batch(yard, SYSTEM, follower).first_wait > get_batch(yard, SYSTEM, started).first_wait


def test_a_plan_with_one_bad_suite_writes_nothing(yard, home):
    write_suite(home / "suites", "good")
    write_suite(home / "suites", "wide", machines=50)
    write_plan(home, suites=["good", "wide"])
    with pytest.raises(BadInput, match=r"wide\.yaml: machines"):
        submit_plan(yard, SYSTEM, "nightly")
    assert list_batches(yard, SYSTEM).items == []


def test_twin_submissions_make_one_set_of_batches_and_one_build(any_yard, home, tmp_path):
    project = GitProject(tmp_path / "project", {"a": "1"})
    write_suite(home / "suites", repository=str(project.folder), build={"command": "true", "outputs": ["a"]})

    with ThreadPoolExecutor(6) as threads:
        results = list(
            threads.map(lambda key: submit(any_yard, SYSTEM, Submission("suite", key=key)), "aaabbb")
        )

    assert len({result.id for result in results}) == 2
    assert sorted(batch.is_build for batch in list_batches(any_yard, SYSTEM).items) == [False, False, True]


def test_a_developers_own_commit_is_untrusted(yard, home, tmp_path):
    project = GitProject(tmp_path / "project", {"a": "1"})
    project.git("branch", "mine")
    write_suite(home / "suites", repository=str(project.folder))

    def trusted(**request):
        return get_batch(
            yard, SYSTEM, submit(yard, DEVELOPER, Submission("suite", **request)).batch_ids[0]
        ).trusted

    assert trusted() and not trusted(branch="mine")
    with pytest.raises(Forbidden):
        trusted(branch="mine", secrets=True)


def test_only_a_maintainer_of_every_project_may_name_another_repository(yard, home, tmp_path):
    other = GitProject(tmp_path / "other", {"a": "1"})
    write_suite(home / "suites")
    request = Submission("suite", repository=str(other.folder))
    with pytest.raises(Forbidden, match="every project"):
        submit(yard, Actor("lead", {"default": Role.MAINTAINER}), request)
    assert submit(yard, SYSTEM, request).batch_ids


def test_a_revision_means_what_its_user_meant(yard, home, tmp_path):
    project = GitProject(tmp_path / "project", {"a": "1"})
    old, tip = project.git("rev-parse", "HEAD"), project.commit({"a": "2"})
    project.git("switch", "-qc", "master")
    unmerged = project.commit({"a": "3"})
    project.git("switch", "-q", "main")
    project.git("tag", "main", unmerged)
    write_suite(home / "suites", repository=str(project.folder), branch="main")

    def pinned(**request):
        batch = get_batch(yard, SYSTEM, submit(yard, DEVELOPER, Submission("suite", **request)).batch_ids[0])
        return batch.branch, batch.commit

    assert pinned() == ("main", tip)
    assert pinned(commit="HEAD~1") == ("main", old)
    assert pinned(commit=unmerged) == (None, unmerged)
    assert pinned() == ("main", tip)


def test_cancelling_stops_the_tests_and_frees_the_machines(any_yard, home, tmp_path, monkeypatch):
    yard, pid = any_yard, tmp_path / "pid"
    monkeypatch.setenv("STAGING_KEY", "hunter2-hunter2")
    command = f"echo $$ >{pid}; echo using $KEY; exec sleep 600"
    write_suite(home / "suites", command=command, secrets={"KEY": "env:STAGING_KEY"})
    (batch_id,) = submit(yard, SYSTEM, Submission("suite")).batch_ids

    with working(yard):
        wait_for(lambda: "using ***" in live_output(yard, SYSTEM, batch_id).logs.values(), every=0.3)
        with pytest.raises(Conflict):
            cancel_batch(yard, DEVELOPER, batch_id, version=99)
        cancel_batch(yard, DEVELOPER, batch_id)
        wait_for(lambda: get_batch(yard, SYSTEM, batch_id).step is Step.FINISHED)

    assert get_batch(yard, SYSTEM, batch_id).reason == "cancelled by developer"
    assert not is_alive(pid)
    assert machine_states(yard) == ["free"] * 4


def test_a_build_is_cancelled_with_the_last_batch_that_needs_it(yard, home):
    keys = {"build": {"command": "true", "outputs": ["a"]}, "shards": 2, "list_tests": "true"}
    write_suite(home / "suites", **keys)
    first, second = submit(yard, SYSTEM, Submission("suite")).batch_ids

    build = cancel_batch(yard, SYSTEM, first).build_id
    assert not get_batch(yard, SYSTEM, build).cancelled_by
    cancel_batch(yard, SYSTEM, second)
    assert advance(yard, build).state == "cancelled"


def test_a_holder_whose_lease_lapsed_can_write_nothing(make_yard, store_url, home, monkeypatch):
    yard = make_yard(store=store_url, batches={"lease": "100ms"})
    monkeypatch.setattr("testyard.pipeline.lease.Lease.confirm", lambda _: None)  # as in a paused process
    write_suite(home / "suites", command=GREEN)
    (batch_id,) = submit(yard, SYSTEM, Submission("suite")).batch_ids

    with leased(yard, batch_id) as paused:
        wait_for(lambda: reaches(yard, batch_id, Step.ADMIT))
        with pytest.raises(LeaseLost):
            paused.go(Step.FINISHED)
    assert get_batch(yard, SYSTEM, batch_id).step is Step.ADMIT
