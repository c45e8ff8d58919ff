import httpx
import pytest
from sqlalchemy import func, select

from tests.support.api import serving
from tests.support.forge_servers import GitHubServer, GitLabServer
from tests.support.pages import signed_in, text, visit
from tests.support.shop import BROKEN_CART, FILES, QUICK, shop, shop_suite
from tests.support.waiting import wait_for
from tests.support.yards import run_suite
from testyard.batches.queries import list_batches
from testyard.batches.states import Origin
from testyard.batches.submit import Submission, submit
from testyard.batches.tables import batches
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.deliveries import drain
from testyard.merge_requests.polling import poll
from testyard.merge_requests.receiving import receive
from testyard.merge_requests.review import approve_commit, list_merge_requests, retest_merge_request
from testyard.outbox.tables import outbox_events
from testyard.selection.importing import ListedTest, import_tests
from testyard.selection.tables import breakages
from testyard.triage.tables import red_tests
from testyard.worker import working
from testyard_base.errors import Conflict, Forbidden

pytestmark = pytest.mark.forge

OLD_AND_FLAKY = """
import os
from cart import total

def test_discount():
    raise NotImplementedError("discounts are not written yet")

def test_network():
    if not os.path.exists("warm"):
        open("warm", "w").close()
        raise ConnectionResetError("reset by peer")
"""


@pytest.fixture
def project(tmp_path, forge_server):
    project = shop(tmp_path / "shop", {"tests/test_cart_extras.py": OLD_AND_FLAKY})
    forge_server.push(project)
    project.git("switch", "-qc", "topic")
    return project


@pytest.fixture
def configuration(forge_server, monkeypatch, home):
    shop_suite(home, forge_server.git_url, reruns=1)
    return {"forges": {"app": forge_server.settings(monkeypatch, suites="unit")}, **QUICK}


@pytest.fixture
def yard(make_yard, configuration):
    yard = make_yard(**configuration)
    import_tests(yard, SYSTEM, [ListedTest("tests/test_cart.py::test_total")])
    return yard


@pytest.fixture
def tell(yard, forge_server):
    """Delivers a webhook and does the worker's part, but starts no batch."""

    def deliver(pull, note=None, event=None):
        headers, body = event or forge_server.webhook(pull, note)
        receive(yard, "app", {name.lower(): value for name, value in headers.items()}, body)
        drain(yard)

    return deliver


def submitted(yard):
    return [(batch.commit, bool(batch.cancelled_by)) for batch in reversed(list_batches(yard, SYSTEM).items)]


def ours(pull):
    (comment,) = [note.body for note in pull.comments if note.author == "bot"]
    return comment


def last_status(server, commit):
    return next((each["state"] for each in reversed(server.statuses) if each["sha"] == commit), None)


@pytest.mark.parametrize(
    ("forge_server", "store_url"),
    [(GitHubServer, "sqlite"), pytest.param(GitLabServer, "mysql", marks=pytest.mark.mysql)],
    indirect=True,
)
def test_from_webhook_to_one_comment_that_sorts_the_failures(
    make_yard, store_url, configuration, forge_server, project, home
):
    yard = make_yard(store=store_url, **configuration)
    assert run_suite(yard, home / "suites" / "unit.yaml").outcome == "failed"
    pull = forge_server.open("topic")
    with serving(yard) as url, working(yard):

        def push(files):
            commit = project.commit(files)
            forge_server.push(project)
            headers, body = forge_server.webhook(pull)
            assert httpx.post(f"{url}/api/v1/webhooks/app", content=body).status_code == 403
            assert httpx.post(f"{url}/api/v1/webhooks/app", content=body, headers=headers).status_code == 202
            wait_for(lambda: last_status(forge_server, commit) not in (None, "pending"), 300)
            return last_status(forge_server, commit)

        assert push(BROKEN_CART) in ("failed", "failure")
        _, new, on_base, flaky, suspects = ours(pull).partition("<details>")[0].split("\n\n**")
        assert new.startswith("New failures** (1)") and "test_total" in new
        assert on_base.startswith("Already failing on `main`** (1)") and "test_discount" in on_base
        assert flaky.startswith("Known flaky** (1)") and "test_network" in flaky
        assert (
            suspects.startswith("Suspects, not proven** (1)") and project.git("rev-parse", "HEAD") in suspects
        )
        assert "4 of 5 tests" in ours(pull) and "test_rate" not in ours(pull)

        assert push({"cart.py": FILES["cart.py"] + "# mended\n"}) == "success"
        assert "No new failures" in ours(pull)
    # The page keeps to the comment, even when main has been mended since.
    with yard.store.write() as conn:
        conn.execute(red_tests.delete())
    with signed_in(yard):
        page = text(visit("merge_requests?merge_request=1"))
    assert "Passed" in page and "New" not in page
    assert "test_discount" in page.partition("Already failing on the target branch 1 test")[2]
    with yard.store.read() as conn:
        lessons = conn.execute(select(breakages.c.files, breakages.c.failed)).all()
    assert lessons == [(["cart.py"], ["tests/test_cart.py::test_total"])]


def test_a_redelivery_starts_nothing_and_a_new_push_cancels_the_old_batch(yard, tell, forge_server, project):
    first, pull = project.commit(BROKEN_CART), forge_server.open("topic")
    forge_server.push(project)
    event = forge_server.webhook(pull)
    for _ in range(2):
        tell(pull, event=event)
    with yard.store.read() as conn:
        assert conn.scalar(select(func.count()).select_from(outbox_events)) == 1
    tell(pull)  # its title was edited, say
    assert submitted(yard) == [(first, False)]

    second = project.commit({"cart.py": "# again\n"})
    forge_server.push(project)
    tell(pull)
    assert submitted(yard) == [(first, True), (second, False)]
    assert second in ours(pull)
    assert last_status(forge_server, first) in ("canceled", "error")
    assert not list_batches(yard, SYSTEM).items[0].trusted

    pull.state = "closed"
    tell(pull)
    assert submitted(yard) == [(first, True), (second, True)]
    assert last_status(forge_server, second) != "pending"


def test_a_fork_runs_only_the_very_commit_that_a_maintainer_approved(yard, tell, forge_server, project):
    first, pull = project.commit(BROKEN_CART), forge_server.open("topic", fork=True)
    forge_server.push_from_fork(project, pull)
    tell(pull)
    assert f"/testyard approve {first}" in ours(pull)
    for author, commit in (("stranger", first), ("developer", first), ("maintainer", first[:7])):
        tell(pull, forge_server.comment(pull, author, f"/testyard approve {commit}"))
    retest_merge_request(yard, SYSTEM, 1)
    drain(yard)
    assert submitted(yard) == []
    tell(pull, forge_server.comment(pull, "maintainer", f"/testyard approve {first}\r\n"))
    assert submitted(yard) == [(first, False)]

    second = project.commit({"cart.py": "# swapped in\n"})
    forge_server.push_from_fork(project, pull)
    tell(pull)
    with pytest.raises(Conflict, match=second):
        approve_commit(yard, SYSTEM, 1, first)
    with pytest.raises(Forbidden):
        approve_commit(yard, Actor("dev", {"default": Role.DEVELOPER}), 1, second)
    assert submitted(yard) == [(first, True)]

    approve_commit(yard, SYSTEM, 1, second)
    third = project.commit({"cart.py": "# pushed before the worker looked\n"})
    forge_server.push_from_fork(project, pull)
    drain(yard)
    assert submitted(yard) == [(first, True)]
    approve_commit(yard, SYSTEM, 1, third)
    drain(yard)
    assert submitted(yard) == [(first, True), (third, False)]


def test_a_forks_commit_cannot_be_submitted_past_its_approval(yard, tell, forge_server, project):
    developer = Actor("dev", {"default": Role.DEVELOPER})

    def trust(actor, **where):
        batch_id = submit(yard, actor, Submission("unit", **where)).batch_ids[0]
        with yard.store.read() as conn:
            return conn.execute(select(*batches.c["trusted", "gets_secrets"]).filter_by(id=batch_id)).one()

    commit, pull = project.commit(BROKEN_CART), forge_server.open("topic", fork=True)
    forge_server.push_from_fork(project, pull)
    tell(pull)
    for actor, where in (
        (developer, {"commit": commit}),
        (developer, {"branch": commit[:12]}),
        (developer, {"branch": f"refs/pinned/{commit}", "origin": Origin.MERGE_REQUEST}),
        (SYSTEM, {"commit": commit[:12]}),
    ):
        with pytest.raises(Forbidden, match="may be a fork's"):
            trust(actor, **where)
    assert submitted(yard) == []
    assert trust(SYSTEM, commit=commit) == (False, False)
    approve_commit(yard, SYSTEM, 1, commit)
    assert trust(developer, commit=commit) == (False, False)
    forge_server.push(project, "topic:main")
    assert trust(SYSTEM, commit=commit) == (True, True)


def test_an_ignored_change_passes_without_a_batch(yard, tell, forge_server, project):
    commit = project.commit({"README.md": "Hello\n"})
    forge_server.push(project)
    tell(forge_server.open("topic"))
    assert (submitted(yard), last_status(forge_server, commit)) == ([], "success")


def test_the_page_says_when_the_forge_refuses_the_result(yard, tell, forge_server, project):
    project.commit({"README.md": "Words"})
    forge_server.push(project)
    forge_server.forbidden = True
    tell(forge_server.open("topic"))
    with signed_in(yard):
        assert "answered 403" in text(visit("merge_requests?merge_request=1"))


def test_broken_rules_are_explained_as_text_in_the_comment(yard, tell, forge_server, project):
    project.commit(BROKEN_CART)
    project.git("switch", "-q", "main")
    project.commit({".testyard/selection.yaml": '"`@all <b>\\n/merge": x\n'})
    forge_server.push(project)
    tell(pull := forge_server.open("topic"))
    assert list_merge_requests(yard, SYSTEM).items[0].stage == "failed"
    (line,) = [line for line in ours(pull).splitlines() if "@all" in line]
    assert line.startswith("- `.testyard/selection.yaml: unknown key") and line.count("`") == 2


def test_a_rate_limit_puts_the_event_off_for_as_long_as_the_forge_asks(yard, tell, forge_server, project):
    forge_server.rate_limited = 1
    tell(forge_server.open("topic"))
    with yard.store.read() as conn:
        event = conn.execute(select(outbox_events)).one()
    assert (event.state, event.tries) == ("pending", 1)
    assert event.due_at >= event.created_at + 30


def test_polling_finds_what_missed_webhooks_would_have_told(yard, forge_server, project):
    def polled():
        poll(yard, "app")
        drain(yard)
        return submitted(yard)

    first = project.commit(BROKEN_CART)
    forge_server.push(project)
    forge_server.open("topic", updated_at="2020-01-01T00:00:00Z")
    pull = forge_server.open("topic")
    assert polled() == polled() == [(first, False)]
    second = project.commit({"cart.py": FILES["cart.py"] + "\n"})
    forge_server.push(project)
    assert polled() == [(first, True), (second, False)]
    pull.state = "closed"
    assert polled() == [(first, True), (second, True)]


@pytest.mark.parametrize("forge_server", [GitHubServer], indirect=True)
def test_a_merge_queue_s_commit_is_tested_apart_from_the_request(yard, forge_server, project, tell):
    own = project.commit(BROKEN_CART)
    forge_server.push(project)
    tell(pull := forge_server.open("topic"))
    comment, branch = ours(pull), forge_server.enqueue(project, pull)
    queued = forge_server.git("rev-parse", branch)

    tell(pull, event=forge_server.queue_webhook(branch))
    assert submitted(yard) == [(own, False), (queued, False)]
    assert last_status(forge_server, queued) == "pending"

    forge_server.git("branch", "-D", branch)
    tell(pull, event=forge_server.queue_webhook(branch, "destroyed"))
    assert submitted(yard) == [(own, False), (queued, True)]
    assert (ours(pull), last_status(forge_server, own)) == (comment, "pending")

    with working(yard):  # no webhook this time
        forge_server.push(project, f"{branch}:refs/heads/{branch}")
        poll(yard, "app")
        wait_for(lambda: last_status(forge_server, queued) == "failure", 300)


def test_a_merged_request_keeps_its_results_when_someone_asks_for_a_retest(yard, tell, forge_server, project):
    project.commit(BROKEN_CART)
    forge_server.push(project)
    tell(pull := forge_server.open("topic"))
    with yard.store.write() as conn:
        conn.execute(batches.update().values(state="done", step="finished", outcome="timed_out"))
    tell(pull, forge_server.comment(pull, "maintainer", "/testyard"))
    [tested], comment = list_merge_requests(yard, SYSTEM).items, ours(pull)

    pull.state = "merged"  # and its webhook has not come
    retest_merge_request(yard, SYSTEM, 1)
    drain(yard)

    [kept] = list_merge_requests(yard, SYSTEM).items
    assert (kept.stage, kept.submission_id, ours(pull)) == ("failed", tested.submission_id, comment)
    with pytest.raises(Conflict, match="is merged"):
        retest_merge_request(yard, SYSTEM, 1)
