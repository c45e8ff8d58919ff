"""What Testyard asks of GitLab and GitHub, in one vocabulary."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from testyard_base.errors import Outage, YardError

TIMEOUT = 30
STATUS_NAME = "testyard"
MAX_BODY = 65_536  # GitHub's limit for a comment or a description, in characters; GitLab's is 1,000,000


class ForgeError(YardError):
    def __init__(self, reason: str, *, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after


class ForgeDown(Outage, ForgeError):
    """The forge is away or overloaded, or wants fewer calls."""


def forge_error(reason: str, *, status: int | None = None, retry_after: float = 0) -> ForgeError:
    down = status is None or status >= 500 or status == 429 or retry_after
    return (ForgeDown if down else ForgeError)(reason, status=status, retry_after=retry_after)


class RequestState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class CheckState(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    CANCELLED = "cancelled"  # or skipped


@dataclass(frozen=True)
class Account:
    token: str = field(repr=False)
    login: str | None = None  # an app's, whose token may not ask who it is


@dataclass(frozen=True)
class MergeRequest:
    number: int
    url: str
    title: str
    state: RequestState
    author: str
    source_branch: str
    target_branch: str
    head: str
    from_fork: bool
    updated_at: float


@dataclass(frozen=True)
class QueueEntry:
    """The commit that a merge queue has made of a request and those before it."""

    branch: str
    head: str


@dataclass(frozen=True)
class Check:
    name: str
    state: CheckState
    description: str
    url: str


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    author_id: int
    body: str
    path: str | None = None
    line: int | None = None
    verdict: str = ""  # a review's, such as "changes requested"


class Forge(Protocol):
    """One repository. Calls are tried once and raise ForgeError; each is safe to repeat."""

    def merge_request(self, number: int) -> MergeRequest: ...

    def open_requests(self) -> list[MergeRequest]: ...

    def queue(self) -> dict[int, QueueEntry]:
        """By the number of the request."""

    def propose(self, branch: str, target: str, title: str, body: str) -> MergeRequest:
        """Opens a merge request for a pushed branch, or updates the one that is open."""

    def checks(self, commit: str) -> list[Check]: ...

    def set_status(self, request: MergeRequest, state: CheckState, description: str, url: str) -> None:
        """On the request's head."""

    def comments(self, number: int) -> list[Comment]:
        """What people wrote, oldest first: the conversation, reviews, and remarks on lines."""

    def keep_comment(self, number: int, body: str) -> None:
        """Makes this the text of Testyard's one comment on the request."""

    def is_maintainer(self, comment: Comment) -> bool:
        """Whether the comment's author maintains the repository."""


MARKER = "<!-- testyard -->"  # with its author, this finds the comment again, even after a lost reply


def fitted(text: str, limit: int = MAX_BODY) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
