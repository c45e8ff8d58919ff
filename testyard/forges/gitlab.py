"""GitLab, through python-gitlab."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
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
    QueueEntry,
    RequestState,
    fitted,
    forge_error,
)

RECENT_PIPELINES = 20

_STATES = {
    CheckState.PENDING: "pending",
    CheckState.PASSED: "success",
    CheckState.FAILED: "failed",
    CheckState.CANCELLED: "canceled",
}
_CHECK_STATES = {name: state for state, name in _STATES.items()} | {"skipped": CheckState.CANCELLED}
_UNFINISHED = ("created", "waiting_for_resource", "preparing", "pending", "running")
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
        self._path = settings.path
        self._project = self._client.projects.get(settings.path, lazy=True)

    @_explained()
    def merge_request(self, number: int) -> MergeRequest:
        return _request(self._project.mergerequests.get(number))

    @_explained()
    def open_requests(self) -> list[MergeRequest]:
        return [_request(each) for each in self._project.mergerequests.list(state="opened", iterator=True)]

    def queue(self) -> dict[int, QueueEntry]:
        return {}  # a merge train is one more pipeline of the request, and gets its status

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
        """GitLab keeps a status in one pipeline, and lets only the request's newest pipeline stop a merge."""
        status = {"name": STATUS_NAME, "description": fitted(description, 255), "target_url": url}
        # With no pipeline, the status starts one. A fork's commit is on no branch of this project.
        ref = f"refs/merge-requests/{request.number}/head" if request.from_fork else request.source_branch
        places = [(each.sha, {"ref": each.ref, "pipeline_id": each.id}) for each in self._pipelines(request)]
        for commit, place in places or [(request.head, {"ref": ref})]:
            self._post(commit, {**status, **place}, _STATES[state])

    def _pipelines(self, request: MergeRequest) -> list[Any]:
        """The newest pipeline of the request's head, and older ones that may be waiting for the status."""
        found = self._project.mergerequests.get(request.number, lazy=True)
        recent = found.pipelines.list(per_page=RECENT_PIPELINES, get_all=False)
        newest: list[Any] = []
        for each in recent:
            if (not newest or each.status in _UNFINISHED) and self._tests(each, request):
                newest.append(each)
        return newest

    def _tests(self, pipeline: Any, request: MergeRequest) -> bool:
        if f"/{self._path}/-/pipelines/".lower() not in pipeline.web_url.lower():  # it ran in a fork
            return False
        if re.fullmatch(r"refs/merge-requests/\d+/(merge|train)", pipeline.ref):  # on a merge made for it
            return request.head in self._project.commits.get(pipeline.sha).parent_ids
        return bool(pipeline.sha == request.head)

    def _post(self, commit: str, status: dict[str, Any], state: str) -> None:
        """Only if it is news, since each status changes its pipeline, and that sends a webhook."""
        statuses = self._project.commits.get(commit, lazy=True).statuses
        wanted = {**status, "status": state}
        if state == "pending":  # GitLab refuses pending after pending, whatever its words
            del wanted["description"], wanted["target_url"]
        if not any(
            wanted.items() <= each.attributes.items()
            for each in statuses.list(name=STATUS_NAME, iterator=True)
        ):
            try:
                statuses.create({**status, "state": state})
            except GitlabError as error:
                if "Cannot transition status" not in str(error):
                    raise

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
        updated_at=datetime.fromisoformat(found.updated_at).timestamp(),
    )
