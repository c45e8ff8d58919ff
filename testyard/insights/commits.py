"""What the repositories under test say of a branch's tip, and of the commits between two."""

from dataclasses import dataclass, field

from testyard.core.yard import Yard
from testyard.forges.connect import git_credentials
from testyard.git import repositories
from testyard.insights.snapshots import Ran
from testyard.suites.files import configured_suites
from testyard_base.errors import YardError
from testyard_base.git import commit_of, git

_LISTED = 200
_PATIENCE = 5  # seconds; a page waits for this


@dataclass(frozen=True)
class Commit:
    commit: str
    author: str
    subject: str


@dataclass(frozen=True)
class CommitRange:
    a: str
    b: str
    commits: list[Commit] = field(default_factory=list)  # the newest of those that B has and A has not
    ahead: int = 0  # how many those are
    behind: int = 0  # how many A has and B has not
    problem: str | None = None  # why they could not be listed
    repository: str | None = None


def repositories_of(yard: Yard, ran: list[Ran]) -> dict[tuple[str, str], str]:
    """By project and suite. Uploaded results have that of the configured suite of their name."""
    known = {each.part[:2]: each.repository for each in reversed(ran) if each.repository}
    if any(each.part[:2] not in known for each in ran):
        suites = configured_suites(yard.settings).items.values()
        return {(suite.project, suite.name): suite.repository for suite in suites if suite.repository} | known
    return known


def tip_of(yard: Yard, url: str, branch: str) -> str | None:
    """None if the branch is gone or its host does not answer."""
    try:
        asked = ("ls-remote", "--", url, f"refs/heads/{branch}")
        listed = git(yard.settings.home, *asked, env=git_credentials(yard.settings, url), seconds=_PATIENCE)
    except YardError:
        return None
    tips = {ref: commit for commit, ref in map(str.split, listed.splitlines())}
    return tips.get(f"refs/heads/{branch}")


def ranges_between(yard: Yard, a: list[Ran], b: list[Ran]) -> list[CommitRange]:
    """One for each repository whose newest tested commits differ."""
    urls = repositories_of(yard, [*b, *a])
    old, new = (
        {urls.get(each.part[:2]): each.commit for each in reversed(side) if each.commit} for side in (a, b)
    )
    return [
        _range(yard, url, old[url], commit) for url, commit in new.items() if old.get(url, commit) != commit
    ]


def _range(yard: Yard, url: str | None, a: str, b: str) -> CommitRange:
    if url is None:
        return CommitRange(a, b, problem="no suite of these names has a repository")
    try:
        old, new = (commit_of(repositories.mirror(yard, url, having=each), each) for each in (a, b))
        mirror = repositories.mirror(yard, url, having=new)
        behind, ahead = git(mirror, "rev-list", "--left-right", "--count", f"{old}...{new}").split()
        log = git(mirror, "log", "-z", f"--max-count={_LISTED}", "--format=%H%n%an%n%s", f"{old}..{new}")
    except YardError as error:
        return CommitRange(a, b, problem=str(error))
    entries = log.encode(errors="replace").decode().split("\0")[:-1]
    listed = [Commit(*each.split("\n", 2)) for each in entries]
    return CommitRange(a, b, listed, int(ahead), int(behind), repository=url)
