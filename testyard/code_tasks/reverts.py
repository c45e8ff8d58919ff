"""Proposes to revert the commit behind a cluster. No model is involved."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from diagnosis_agent.code.contract import CodeResult
from diagnosis_agent.code.hooks import MAX_TITLE
from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.creation import NewTask, Started, create_task
from testyard.agent_tasks.leases import end_unattended
from testyard.code_tasks.fix_request import describe_cluster
from testyard.code_tasks.start import CodeTask, pinned, with_suite
from testyard.code_tasks.tables import changes
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.git.repositories import mirror
from testyard_base.errors import BadInput, Conflict
from testyard_base.git import GitError, find_commit, git


def propose_revert(yard: Yard, actor: Actor, cluster_id: int, commit: str | None = None) -> Started:
    """Reverts a cluster's culprit, or else `commit`. Its tests must fail before that, and pass after."""
    failure = describe_cluster(actor, yard, cluster_id)
    if not (wanted := commit or failure.culprit):
        raise Conflict(f"cluster {cluster_id} has no proven culprit; bisect it, or name the commit to revert")
    asked = CodeTask("", suite=failure.suite, tests=failure.tests, fix=True, target=failure.branch)
    task = with_suite(actor, yard.settings, asked)
    repository = task.repository or ""
    folder = mirror(yard, repository)
    if not (culprit := find_commit(folder, wanted)):
        raise BadInput(f"commit: {repository} has no commit {wanted!r}")
    subject = git(folder, "log", "-1", "--format=%s", culprit).encode(errors="replace").decode()
    title = f'Revert "{subject[: MAX_TITLE - 10]}"'
    spec = pinned(yard, task, repository, title)
    description = (
        f"This reverts commit {culprit}, to mend this failure of suite {failure.suite}: {failure.title}"
    )
    result = CodeResult(patch=_undoing(folder, culprit, spec.base), title=title, description=description)
    ending = Ending(reason=Reason.FINISHED, summary=description, result=result.model_dump(mode="json"))
    new = NewTask("code", task.project or "default", title, description, spec.model_dump(mode="json"))
    with yard.store.write() as conn:
        started = create_task(conn, actor, replace(new, cluster_id=cluster_id, batch_id=failure.batch_id))
        conn.execute(changes.insert(), {"task_id": started.task_id, "start": spec.base})
        end_unattended(yard, conn, started.attempt_id, ending)
    return started


def _undoing(folder: Path, commit: str, base: str) -> bytes:
    """The patch that takes `commit` out of `base`. A merge is undone against its first parent."""
    if git(folder, "rev-list", "-1", commit, f"^{base}"):
        raise BadInput(f"commit: {commit:.12} is not on the branch")
    if not find_commit(folder, f"{commit}^"):
        raise BadInput(f"commit: {commit:.12} is the first of the repository")
    diff = ("diff-tree", "-p", "--binary", "--full-index")
    backwards = git(folder, *diff, "--find-renames", commit, f"{commit}^") + "\n"
    with TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(folder, "read-tree", base, env=index)
        try:
            git(folder, "apply", "--cached", "--3way", "--whitespace=nowarn", env=index, stdin=backwards)
        except GitError:
            raise Conflict(f"later commits conflict with a revert of {commit:.12}; propose a fix") from None
        tree = git(folder, "write-tree", env=index)
    if not (patch := git(folder, *diff, base, tree)):
        raise Conflict(f"{commit:.12} is already undone on the branch")
    return f"{patch}\n".encode(errors="surrogateescape")
