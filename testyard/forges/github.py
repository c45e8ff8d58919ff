"""GitHub and GitHub Enterprise, through PyGithub."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any
from urllib.parse import urlsplit

from github import Auth, Github, GithubException
from github.Commit import Commit
from github.CommitStatus import CommitStatus
from github.PullRequest import PullRequest
from requests import RequestException

from testyard.core.sections.forges import ForgeSettings
from testyard.forges.forge import (
    MARKER,
    STATUS_NAME,
    TIMEOUT,
    Account,
    Check,
    CheckState,
    Comment,
    MergeRequest,
    QueueEntry,
    RequestState,
    fitted,
    forge_error,
)
from testyard.forges.webhooks import QUEUE_BRANCHES, queued_number

_STATES = {
    CheckState.PENDING: "pending",
    CheckState.PASSED: "success",
    CheckState.FAILED: "failure",
    CheckState.CANCELLED: "error",
}
_CHECK_STATES = {
    None: CheckState.PENDING,
    "pending": CheckState.PENDING,
    "success": CheckState.PASSED,
    "neutral": CheckState.PASSED,
    "cancelled": CheckState.CANCELLED,
    "skipped": CheckState.CANCELLED,
    "stale": CheckState.CANCELLED,
}
_VERDICTS = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes requested", "DISMISSED": "dismissed"}


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except GithubException as error:
        only_words = isinstance(error.data, dict) and not error.data.get("errors")
        said = f"{error.status}: {error.data.get('message', '')}" if only_words else str(error)
        reason = f"GitHub answered {said[:300]}"
        raise forge_error(reason, status=error.status, retry_after=_rate_limit_wait(error)) from None
    except RequestException as error:
        raise forge_error(f"GitHub cannot be reached ({type(error).__name__})") from None


def _rate_limit_wait(error: GithubException) -> float:
    """GitHub's own order: `retry-after`, then the reset of a spent allowance, then a minute."""
    headers = error.headers or {}
    if error.status not in (403, 429):
        return 0
    if "retry-after" in headers:
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 1)
    return 60 if error.status == 429 or "rate limit" in str(error) else 0


def api_url(settings: ForgeSettings) -> str:
    host = urlsplit(settings.url).hostname or ""
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"{settings.root}/api/v3"


class GitHub:
    def __init__(self, settings: ForgeSettings, account: Account) -> None:
        self._client = Github(
            base_url=api_url(settings),
            auth=Auth.Token(account.token),
            timeout=TIMEOUT,
            per_page=100,
            retry=None,  # its retries sleep through a rate limit, and would hold up the worker
            seconds_between_requests=None,
            lazy=True,
        )
        self._login = account.login
        self._owner = settings.path.partition("/")[0]
        self._repository = self._client.get_repo(settings.path)

    @explained()
    def merge_request(self, number: int) -> MergeRequest:
        return _request(self._repository.get_pull(number))

    @explained()
    def open_requests(self) -> list[MergeRequest]:
        return [_request(pull) for pull in self._repository.get_pulls(state="open")]

    @explained()
    def queue(self) -> dict[int, QueueEntry]:
        refs = self._repository.get_git_matching_refs(f"heads/{QUEUE_BRANCHES}")
        return {
            number: QueueEntry(each.ref.removeprefix("refs/heads/"), each.object.sha)
            for each in refs
            if (number := queued_number(each.ref))
        }

    @explained()
    def propose(self, branch: str, target: str, title: str, body: str) -> MergeRequest:
        title, body = fitted(title, 256), fitted(body)
        for pull in self._repository.get_pulls(state="open", head=f"{self._owner}:{branch}"):
            pull.edit(title=title, body=body)
            return _request(pull)
        return _request(self._repository.create_pull(target, branch, title=title, body=body))

    @explained()
    def checks(self, commit: str) -> list[Check]:
        found = self._repository.get_commit(commit)
        statuses = [
            _check(each.context, each.state, each.description, each.target_url)
            for each in _latest_statuses(found).values()
        ]
        return statuses + _check_runs(found)

    @explained()
    def set_status(self, request: MergeRequest, state: CheckState, description: str, url: str) -> None:
        commit = self._repository.get_commit(request.head)
        status = _STATES[state], url, fitted(description, 140)
        last = _latest_statuses(commit).get(STATUS_NAME)
        # A commit takes 1,000 statuses of one name, and anyone's comment can make Testyard report again.
        if not last or (last.state, last.target_url, last.description) != status:
            commit.create_status(*status, STATUS_NAME)

    @explained()
    def comments(self, number: int) -> list[Comment]:
        pull = self._repository.get_pull(number)
        dated = [(each.created_at, _comment(each)) for each in pull.get_issue_comments()]
        dated += [
            (each.submitted_at, _comment(each, verdict=verdict))
            for each in pull.get_reviews()
            if each.state != "PENDING" and ((verdict := _VERDICTS.get(each.state, "")) or each.body)
        ]
        dated += [  # a remark on a line that has since changed has only its original one
            (each.created_at, _comment(each, path=each.path, line=each.line or each.original_line))
            for each in pull.get_review_comments()
        ]
        return [comment for _, comment in sorted(dated, key=itemgetter(0))]

    @explained()
    def keep_comment(self, number: int, body: str) -> None:
        me, issue = self._login or self._client.get_user().login, self._repository.get_issue(number)
        text = fitted(f"{MARKER}\n{body}")
        for comment in issue.get_comments():
            if _comment(comment).author == me and comment.body.startswith(MARKER):
                if comment.body != text:
                    comment.edit(text)
                return
        issue.create_comment(text)

    @explained()
    def is_maintainer(self, comment: Comment) -> bool:
        try:
            return self._repository.get_collaborator_role_name(comment.author) in ("admin", "maintain")
        except GithubException as error:
            if error.status == 404:
                return False
            raise


def _latest_statuses(commit: Commit) -> dict[str, CommitStatus]:
    return {each.context: each for each in reversed(list(commit.get_statuses()))}  # listed newest first


def _check_runs(commit: Commit) -> list[Check]:
    try:
        return [
            _check(run.name, run.conclusion, run.output.summary or run.output.title, run.html_url)
            for run in commit.get_check_runs()
        ]
    except GithubException as error:
        if error.status != 403 or _rate_limit_wait(error):
            raise
    # A fine-grained token cannot be given the Checks permission.
    return [Check("check runs", CheckState.PENDING, "unknown, as the token may not read them", "")]


def _check(name: str, state: str | None, description: str | None, url: str | None) -> Check:
    return Check(name, _CHECK_STATES.get(state, CheckState.FAILED), description or "", url or "")


def _comment(found: Any, **more: Any) -> Comment:
    author, author_id = (found.user.login, found.user.id) if found.user else ("ghost", 0)  # a deleted account
    return Comment(found.id, author, author_id, found.body or "", **more)


def _request(pull: PullRequest) -> MergeRequest:
    return MergeRequest(
        number=pull.number,
        url=pull.html_url,
        title=pull.title,
        state=RequestState.MERGED if pull.merged_at else RequestState(pull.state),
        author=pull.user.login,
        source_branch=pull.head.ref,
        target_branch=pull.base.ref,
        head=pull.head.sha,
        from_fork=not pull.head.repo or pull.head.repo.id != pull.base.repo.id,  # a deleted fork has none
        updated_at=(pull.updated_at or pull.created_at).timestamp(),
    )
