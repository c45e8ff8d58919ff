"""GitLab, through python-gitlab."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gitlab import Gitlab, GitlabError
from gitlab.const import AccessLevel
from requests import RequestException, Response

from testyard.core.sections.forges import ForgeSettings
from testyard.forges.forge import (
    MARKER,
    STATUS_NAME,
    TIMEOUT,
    Check,
    CheckState,
    Comment,
    MergeRequest,
    RequestState,
    fitted,
    forge_error,
)

_STATES = {
    CheckState.PENDING: "pending",
    CheckState.PASSED: "success",
    CheckState.FAILED: "failed",
    CheckState.CANCELLED: "canceled",
}
_CHECK_STATES = {name: state for state, name in _STATES.items()} | {"skipped": CheckState.CANCELLED}
_REQUEST_STATES = {"merged": RequestState.MERGED, "closed": RequestState.CLOSED}
_QUICK_ACTION = re.compile(r"^(?=/\w+(\s|$))", re.MULTILINE)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except GitlabError as error:
        raise forge_error(f"GitLab answered {str(error)[:300]}", status=error.response_code) from None
    except RequestException as error:
        raise forge_error(f"GitLab cannot be reached ({type(error).__name__})") from None


def _refuse_to_wait(response: Response, **_: object) -> None:
    """The client would sleep through a rate limit, and hold up the worker."""
    if response.status_code == 429:
        wait = response.headers.get("Retry-After", "")
        raise forge_error("GitLab's rate limit", status=429, retry_after=int(wait) if wait.isdigit() else 60)


class GitLab:
    def __init__(self, settings: ForgeSettings, token: str) -> None:
        self._client = Gitlab(settings.root, token, timeout=TIMEOUT, per_page=100, keep_base_url=True)
        self._client.session.hooks["response"].append(_refuse_to_wait)
        self._project = self._client.projects.get(settings.path, lazy=True)

    @_explained()
    def merge_request(self, number: int) -> MergeRequest:
        return _request(self._project.mergerequests.get(number))

    @_explained()
    def propose(self, branch: str, target: str, title: str, body: str) -> MergeRequest:
        requests = self._project.mergerequests
        text = {"title": fitted(title, 255), "description": fitted(_inert(body))}
        for found in map(_request, requests.list(state="opened", source_branch=branch, iterator=True)):
            if not found.from_fork:
                requests.update(found.number, text)
                return self.merge_request(found.number)
        return _request(requests.create({"source_branch": branch, "target_branch": target, **text}))

    @_explained()
    def checks(self, commit: str) -> list[Check]:
        return [
            Check(
                each.name,
                _CHECK_STATES.get(each.status, CheckState.PENDING),
                each.description or "",
                each.target_url or "",
            )
            for each in self._project.commits.get(commit, lazy=True).statuses.list(iterator=True)
        ]

    @_explained()
    def set_status(self, request: MergeRequest, state: CheckState, description: str, url: str) -> None:
        ref = self._status_ref(request)
        status = {"name": STATUS_NAME, "ref": ref, "description": fitted(description, 255), "target_url": url}
        try:
            self._project.commits.get(request.head, lazy=True).statuses.create(
                {**status, "state": _STATES[state]}
            )
        except GitlabError as error:
            if "Cannot transition status" not in str(error):  # GitLab's answer to pending after pending
                raise

    def _status_ref(self, request: MergeRequest) -> str:
        """A status joins the pipeline of its commit and ref, or else starts one.

        Beside a merge request pipeline, a branch's would be ignored or, in older releases, replace it.
        A fork's commit is on no branch of this project.
        """
        own = f"refs/merge-requests/{request.number}/head"
        if request.from_fork or self._project.pipelines.list(sha=request.head, ref=own, get_all=False):
            return own
        return request.source_branch

    @_explained()
    def comments(self, number: int) -> list[Comment]:
        found = []
        for note in self._project.mergerequests.get(number, lazy=True).notes.list(sort="asc", iterator=True):
            if not (note.system or note.attributes.get("internal")):  # a model might repeat those in public
                at = note.attributes.get("position") or {}
                line = at.get("new_line") or at.get("old_line")  # a removed line has no new number
                author = note.author["username"], note.author["id"]
                found.append(Comment(note.id, *author, note.body, at.get("new_path"), line))
        return found

    @_explained()
    def keep_comment(self, number: int, body: str) -> None:
        self._client.auth()
        assert self._client.user
        notes = self._project.mergerequests.get(number, lazy=True).notes
        text = fitted(f"{MARKER}\n{_inert(body)}")
        for comment in self.comments(number):
            if comment.author_id == self._client.user.id and comment.body.startswith(MARKER):
                if comment.body != text:
                    notes.update(comment.id, {"body": text})
                return
        notes.create({"body": text})

    @_explained()
    def is_maintainer(self, comment: Comment) -> bool:
        try:
            return bool(
                self._project.members_all.get(comment.author_id).access_level >= AccessLevel.MAINTAINER
            )
        except GitlabError as error:
            if error.response_code == 404:
                return False
            raise


def _inert(text: str) -> str:
    """GitLab obeys a line such as `/merge` with the token's rights, unless something comes before it."""
    return _QUICK_ACTION.sub("\N{ZERO WIDTH SPACE}", text.replace("\r", ""))


def _request(found: Any) -> MergeRequest:
    return MergeRequest(
        number=found.iid,
        url=found.web_url,
        title=found.title,
        state=_REQUEST_STATES.get(found.state, RequestState.OPEN),
        author=found.author["username"],
        source_branch=found.source_branch,
        target_branch=found.target_branch,
        head=found.sha,
        from_fork=found.source_project_id != found.target_project_id,
    )
