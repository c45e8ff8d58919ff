"""Hosts that are down or silent, and fetches that were killed."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from tests.support.api import http_client, new_token, serving
from tests.support.git_project import GitProject
from tests.support.suites import write_suite
from tests.support.waiting import wait_for
from tests.support.yards import run_suite
from tests.testyard.git.test_submodules import head, link
from testyard.batches import submit
from testyard.batches.queries import list_batches
from testyard.core.actor import SYSTEM
from testyard.git.checkouts import checkout_tar
from testyard.git.hosts import HostDown
from testyard.git.repositories import mirror, resolve
from testyard_base import git


@contextmanager
def silent_host():
    """It takes every call and never answers, until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener, f"127.0.0.1:{listener.getsockname()[1]}/app.git"


@pytest.fixture
def app(tmp_path):
    return GitProject(tmp_path / "app", {"README": "app"})


@pytest.mark.parametrize("scheme", ["http", "git"])
def test_a_silent_host_is_given_up_and_no_process_is_left(scheme, yard, monkeypatch):
    monkeypatch.setattr(git, "SILENT_SECONDS", 1)
    with silent_host() as (_, address):
        with pytest.raises(HostDown, match="no answer in 1 s"):
            mirror(yard, f"{scheme}://{address}")
        wait_for(lambda: not [p for p in psutil.process_iter(["cmdline"]) if address in str(p.info)])


def test_a_silent_submodule_holds_up_no_other_repository(yard, app, tmp_path):
    other = GitProject(tmp_path / "other", {"README": "other"})
    with ThreadPoolExecutor() as threads, silent_host() as (listener, address):
        commit = link(app, "library", f"git://{address}", head(other))
        stuck = threads.submit(checkout_tar, yard, str(app.folder), commit)
        with listener.accept()[0]:
            assert checkout_tar(yard, str(other.folder), head(other)).exists()
            assert not stuck.done()
        with pytest.raises(HostDown, match="submodule library"):
            stuck.result()


def test_submissions_that_wait_for_a_host_stall_no_other_route(make_yard, home, monkeypatch):
    waiting, pinned = threading.Semaphore(0), submit._pinned
    monkeypatch.setattr(submit, "_pinned", lambda *given: waiting.release() or pinned(*given))
    with ThreadPoolExecutor(45) as threads, silent_host() as (listener, address):
        write_suite(home / "suites", repository=f"git://{address}")
        yard = make_yard()
        with serving(yard) as url, http_client(url, new_token(yard)) as api:
            posts = [threads.submit(api.post, "/submissions", json={"suite": "suite"}) for _ in range(45)]
            with listener.accept()[0]:
                assert all(waiting.acquire(timeout=20) for _ in posts)
                assert [api.get(path).status_code for path in ("/batches", f"{url}/readyz")] == [200, 200]
                assert not any(post.done() for post in posts)
                listener.close()
            assert {post.result().status_code for post in posts} == {503}


def test_a_batch_is_retried_when_a_submodules_host_is_down(make_yard, app, tmp_path):
    yard = make_yard(batches={"unreachable_grace": "1s"})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        link(app, "library", f"git://127.0.0.1:{closed.getsockname()[1]}/library", head(app))
        run_suite(yard, write_suite(tmp_path, repository=str(app.folder), retries=1))
    retry, first = list_batches(yard, SYSTEM).items
    assert (first.retried_by, "cannot be reached" in first.reason) == (retry.id, True)


def test_the_locks_of_a_killed_fetch_refuse_nothing(yard, app):
    folder = mirror(yard, str(app.folder))
    for name in ("refs/heads/main", "refs/default", "packed-refs", "shallow"):
        (folder / f"{name}.lock").touch()
    assert app.commit({"README": "newer"}) == resolve(yard, str(app.folder), "main")
