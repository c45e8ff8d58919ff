import base64
import hmac

import pytest

from tests.support.forge_base import TOKEN
from tests.support.forge_servers import GitHubServer, GitLabServer
from tests.support.git_project import GitProject
from testyard.core.sections.forges import ForgeSettings
from testyard.forges.connect import connect, forge_of, git_credentials
from testyard.forges.forge import MARKER, CheckState, ForgeError, RequestState
from testyard.forges.github import api_url
from testyard.forges.webhooks import read_webhook
from testyard.git import repositories
from testyard_base.errors import BadInput, Forbidden, Outage
from testyard_base.git import GitError, git

pytestmark = pytest.mark.forge


def only(server):
    return pytest.mark.parametrize("forge_server", [server], indirect=True)


@pytest.fixture
def project(tmp_path, forge_server):
    project = GitProject(tmp_path / "project", {"a.py": ""})
    project.git("branch", "topic")
    forge_server.push(project)
    return project


@pytest.fixture
def yard(make_yard, forge_server, project, monkeypatch):
    return make_yard(forges={"app": forge_server.settings(monkeypatch)})


@pytest.fixture
def forge(yard):
    return connect(yard.settings, "app")


def test_a_branch_gets_one_request_even_when_a_reply_is_lost(forge, forge_server, project):
    forge_server.push_from_fork(project, forge_server.open("topic", fork=True, title="Theirs"))
    forge_server.lose_replies = 1
    with pytest.raises(Outage, match="502"):
        forge.propose("topic", "main", "First", "one")
    request = forge.propose("topic", "main", "Second", "two")
    assert (request.number, request.title, request.state) == (2, "Second", RequestState.OPEN)
    assert [pull.title for pull in forge_server.pulls.values()] == ["Theirs", "Second"]
    forge_server.pulls[2].state = "merged"
    assert forge.merge_request(2).state == RequestState.MERGED
    assert forge.merge_request(1).from_fork


def test_the_one_comment_is_found_on_any_page_and_is_never_someone_elses(forge, forge_server):
    pull = forge_server.open("topic")
    for _ in range(120):
        forge_server.comment(pull, "stranger", MARKER)
    forge_server.lose_replies = 1
    with pytest.raises(ForgeError):
        forge.keep_comment(1, "first")
    forge.keep_comment(1, "second\n/merge\n" + "x" * 2_000_000)
    *theirs, ours = pull.comments
    assert [each.body for each in theirs] == [MARKER] * 120
    assert "second" in ours.body
    assert pull.state == "open"


def test_review_comments_come_with_their_place_and_their_authors_rights(forge, forge_server):
    pull = forge_server.open("topic")
    for author in ("maintainer", "developer", "stranger"):
        forge_server.comment(pull, author, "Rename this", "a.py", 3, outdated=author == "stranger")
    comments = forge.comments(1)
    assert {(each.body, each.path, each.line) for each in comments} == {("Rename this", "a.py", 3)}
    assert [forge.is_maintainer(each) for each in comments] == [True, False, False]


def test_a_status_can_be_repeated_and_only_the_latest_counts(forge, forge_server, project):
    forge_server.push_from_fork(project, forge_server.open("topic", fork=True))
    request = forge.merge_request(1)
    for state in (CheckState.PENDING, CheckState.PENDING, CheckState.FAILED):
        forge.set_status(request, state, "long " * 100, "http://127.0.0.1/batch")
    assert [(each.name, each.state) for each in forge.checks(request.head)] == [("testyard", "failed")]


@only(GitHubServer)
def test_reviews_take_their_place_in_time_and_drafts_are_left_out(forge, forge_server):
    pull = forge_server.open("topic")
    forge_server.comment(pull, "developer", "Why?", "a.py", 3)
    forge_server.comment(pull, "developer", "", review="COMMENTED")  # it only carries the remark
    forge_server.comment(pull, "maintainer", "Add a test", review="CHANGES_REQUESTED")
    forge_server.comment(pull, "bot", "Not sent yet", review="PENDING")
    forge_server.comment(pull, "stranger", "Me too")
    forge_server.comment(pull, "maintainer", "", review="APPROVED")
    assert [(each.body, each.verdict) for each in forge.comments(1)] == [
        ("Why?", ""),
        ("Add a test", "changes requested"),
        ("Me too", ""),
        ("", "approved"),
    ]


@only(GitHubServer)
def test_check_runs_are_read_from_every_page_if_the_token_may(forge, forge_server):
    head = forge_server.head(forge_server.open("topic"))
    forge_server.add_status(head, "lint", "error")
    ends = [*["success"] * 100, "timed_out", "stale", None]
    output = {"title": "3 errors", "summary": None}
    forge_server.check_runs = [
        {"head_sha": head, "name": f"job {at}", "conclusion": end, "output": output}
        for at, end in enumerate(ends)
    ]
    found = forge.checks(head)
    assert [each.state for each in found] == ["failed", *["passed"] * 100, "failed", "cancelled", "pending"]
    assert found[-3].description == "3 errors"
    forge_server.fine_grained = True
    status, runs = forge.checks(head)
    assert (status.name, "may not read" in runs.description) == ("lint", True)


@only(GitHubServer)
def test_a_report_that_has_not_changed_spends_none_of_the_allowance(forge, forge_server):
    forge_server.open("topic")
    request = forge.merge_request(1)
    for _ in range(2):
        forge.keep_comment(1, "Testing")
        forge.set_status(request, CheckState.PENDING, "Testing", "http://127.0.0.1/batch")
    assert forge_server.writes == 2


@only(GitLabServer)
@pytest.mark.parametrize("ref", ["topic", "refs/merge-requests/1/head"])
def test_a_status_joins_the_requests_own_pipeline(forge, forge_server, ref):
    pipeline = forge_server.add_pipeline(forge_server.head(forge_server.open("topic")), ref)
    forge.set_status(forge.merge_request(1), CheckState.PASSED, "Passed", "http://127.0.0.1/batch")
    assert (forge_server.pipelines, len(forge_server.statuses)) == ([pipeline], 1)


@only(GitLabServer)
def test_no_pipeline_is_left_waiting_when_a_newer_one_starts(forge, forge_server):
    head, request = forge_server.head(forge_server.open("topic")), forge.merge_request(1)
    forge.set_status(request, CheckState.PENDING, "Testing", "http://127.0.0.1/batch")
    forge_server.add_pipeline(head, "refs/merge-requests/1/head")
    for _ in range(2):
        forge.set_status(request, CheckState.FAILED, "1 new failure", "http://127.0.0.1/batch")
    assert [forge_server.state_of(each) for each in forge_server.pipelines] == ["failed", "failed"]
    assert forge_server.writes == 3


@only(GitLabServer)
def test_a_red_status_fails_the_merged_results_pipeline_of_that_commit_only(forge, forge_server, project):
    forge_server.open("topic")
    pipelines = []
    for text in ("old", "new"):
        project.git("switch", "-q", "topic")
        project.commit({"a.py": text})
        project.git("switch", "-qc", text, "main")
        project.git("merge", "-q", "--no-ff", "--no-edit", "topic")
        forge_server.push(project)
        pipelines.append(
            forge_server.add_pipeline(project.git("rev-parse", text), "refs/merge-requests/1/merge")
        )
    forge.set_status(forge.merge_request(1), CheckState.FAILED, "1 new failure", "http://127.0.0.1/batch")
    assert [forge_server.state_of(each) for each in forge_server.pipelines] == ["success", "failed"]


@only(GitLabServer)
def test_a_webhook_may_be_signed_with_a_signing_token(yard, forge_server, monkeypatch):
    """GitLab follows the Standard Webhooks specification, and then sends no X-Gitlab-Token."""
    key, (_, body) = b"k" * 32, forge_server.webhook(forge_server.open("topic"))
    monkeypatch.setenv("FORGE_SECRET", f"whsec_{base64.b64encode(key).decode()}")
    signature = base64.b64encode(hmac.digest(key, b"7.1800000000." + body, "sha256")).decode()
    headers = {
        "webhook-id": "7",
        "webhook-timestamp": "1800000000",
        "webhook-signature": f"v1,old v1,{signature}",
    }
    assert read_webhook(yard.settings, "app", headers, body).number == 1
    with pytest.raises(Forbidden):
        read_webhook(yard.settings, "app", headers, body + b" ")


@only(GitHubServer)
def test_an_app_comments_once_and_fetches(make_yard, forge_server, project, monkeypatch):
    yard, pull = make_yard(forges={"app": forge_server.app_settings(monkeypatch)}), forge_server.open("topic")
    for text in ("Testing", "Passed"):
        connect(yard.settings, "app").keep_comment(1, text)
    assert [(note.author, note.body) for note in pull.comments] == [("yard[bot]", f"{MARKER}\nPassed")]
    assert repositories.resolve(yard, forge_server.git_url, "topic") == forge_server.head(pull)

    monkeypatch.setenv("APP_KEY", "not a key")
    with pytest.raises(ForgeError, match="not a private key"):
        connect(yard.settings, "app")


@only(GitLabServer)
def test_internal_notes_are_not_read(forge, forge_server):
    forge_server.comment(forge_server.open("topic"), "maintainer", "Under embargo", internal=True)
    assert forge.comments(1) == []


def test_a_rate_limit_says_how_long_to_wait_instead_of_waiting(forge, forge_server):
    forge_server.open("topic")
    forge_server.rate_limited = 1
    with pytest.raises(ForgeError) as refusal:
        forge.merge_request(1)
    assert refusal.value.retry_after >= 30


def test_git_signs_in_without_leaving_the_token_anywhere(yard, forge_server, project, home):
    url = forge_server.git_url
    with pytest.raises(GitError):
        git(home, "ls-remote", url)
    mirror = repositories.mirror(yard, url)
    git(mirror, "push", url, "main:refs/heads/fix", env=git_credentials(yard.settings, url))
    assert forge_server.git("rev-parse", "fix") == project.git("rev-parse", "main")
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert git_credentials(yard.settings, url.replace("core", "other")) == {}


def test_a_webhook_is_verified_and_keeps_its_key_when_delivered_again(yard, forge_server):
    headers, body = forge_server.webhook(forge_server.open("topic"))
    headers = {name.lower(): value for name, value in headers.items()}
    delivery = read_webhook(yard.settings, "app", headers, body)
    assert delivery.number == 1
    assert delivery == read_webhook(yard.settings, "app", headers, body)
    wrong = {**headers, "x-gitlab-token": "é", "x-hub-signature-256": "sha256=0"}
    for name, sent in (("app", wrong), ("app", {}), ("other", headers), ("other", {})):
        with pytest.raises(Forbidden):
            read_webhook(yard.settings, name, sent, body)
    with pytest.raises((BadInput, Forbidden)):
        read_webhook(yard.settings, "app", headers, b"payload=%7B")


def test_a_repository_is_known_by_any_of_its_addresses(make_yard):
    forge = {"kind": "GitHub", "url": "https://github.com/db/core.git", "token": "env:T"}
    settings = make_yard(forges={"app": forge}).settings
    for url in (
        "git@github.com:db/core.git",
        "ssh://git@github.com:22/DB/core",
        "https://github.com/db/core/",
    ):
        assert forge_of(settings, url) == "app"
    for url in ("https://github.com/db/core2", "https://github.com.example.com/db/core", "/srv/db/core"):
        assert forge_of(settings, url) is None
    assert git_credentials(settings, "http://github.com/db/core") == {}
    assert api_url(ForgeSettings(**forge)) == "https://api.github.com"
