"""From a finished session to its pull request. Each step may be repeated, and ends in one guarded move."""

from collections.abc import Callable

from diagnosis_agent.code.patches import violations, weakened_tests
from testyard.code_tasks import branches, pull_requests
from testyard.code_tasks.stages import Stage, Work, latest_work, move, reject
from testyard.code_tasks.suite_proof import submit_suite
from testyard.code_tasks.tables import changes, patches
from testyard.code_tasks.validation import check_branch
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.forges.forge import RequestState
from testyard.git.repositories import mirror
from testyard_base.errors import BadInput, Conflict, YardError
from testyard_base.markdown import defused
from testyard_base.masking import Masker


def advance(yard: Yard, task_id: int) -> None:
    """Takes every step that is due. A `Conflict` is final; any other failure is noted and raised."""
    while True:
        with yard.store.read() as conn:
            work = latest_work(conn, task_id)
        if work is None or work.stage not in _STEPS:
            return
        try:
            _STEPS[work.stage](yard, work)
        except Conflict as refusal:
            with yard.store.write() as conn:
                reject(conn, work, Masker().mask(str(refusal)))
        except Exception as error:
            _note(
                yard,
                work,
                str(error) if isinstance(error, YardError) else "Testyard failed; see the worker's log.",
            )
            raise


def _check(yard: Yard, work: Work) -> None:
    """The agent applied the same rules, but it ran beside the model's code: its word is not taken."""
    spec, result, start = work.spec, work.result, work.patch.start
    if spec.check and not (result.before and result.after and result.after.passed):
        raise Conflict("The task's check did not pass with this patch.")
    if spec.check and spec.fix and result.before and result.before.passed:
        raise Conflict("The task's check passed without this patch too.")
    folder = mirror(yard, spec.repository, having=start)
    words = defused(Masker().mask(f"{result.title.strip()}\n\n{result.description.strip()}"))
    message = f"{words}\n\nTestyard-Task: {work.task_id}\n"
    commit = branches.commit_patch(yard, folder, start, result.patch, message, work.patch.created_at)
    if problems := violations(
        branches.difference(folder, f"{start}..{commit}"), yard.settings.code.protected_paths
    ):
        raise Conflict(" ".join(problems))
    flags = weakened_tests(pull_requests.whole_change(yard, spec, commit))
    submissions = submit_suite(yard, work, commit) if spec.suite else {}
    stage, news = (
        (Stage.PROVING, f"Running suite {spec.suite}") if spec.suite else (Stage.PUSHING, "Patch checked")
    )
    with yard.store.write() as conn:
        move(conn, work, stage, news, "\n".join(flags), commit=commit, flags=flags, **submissions)


def _push(yard: Yard, work: Work) -> None:
    try:
        check_branch(yard.settings, work.spec.branch, work.spec.target)
    except BadInput as error:
        raise Conflict(str(error)) from None
    _require_open(yard, work)
    branches.push(yard, work.spec, work.patch.start, work.patch.commit)
    pushed = {"head": work.patch.commit}
    if work.patch.start != (work.change.head or work.spec.base):
        pushed["changed_by_others"] = True
    with yard.store.write() as conn:
        if move(conn, work, Stage.PROPOSING, f"Pushed {work.patch.commit[:12]} to {work.spec.branch}"):
            conn.execute(changes.update().where(changes.c.task_id == work.task_id).values(pushed))


def _propose(yard: Yard, work: Work) -> None:
    _require_open(yard, work)
    request = pull_requests.propose(yard, work)
    news = f"Pull request: {request.url}" if request else "No forge hosts the repository; the branch is ready"
    with yard.store.write() as conn:
        if move(conn, work, Stage.PUBLISHED, news) and request:
            pull = {"pull_number": request.number, "pull_url": request.url, "pull_state": request.state}
            times = {"opened_at": work.change.opened_at or clock(conn), "looked_at": clock(conn)}
            conn.execute(changes.update().where(changes.c.task_id == work.task_id).values(**pull, **times))


def _require_open(yard: Yard, work: Work) -> None:
    """Once people have closed or merged a task's pull request, it never gets a second."""
    if work.change.pull_number:
        state = pull_requests.refresh(yard, work.task_id, work.spec.repository, work.change.pull_number)
        if state not in (None, RequestState.OPEN):
            raise Conflict(f"The pull request is {state}. Start a new task.")


def _note(yard: Yard, work: Work, problem: str) -> None:
    with yard.store.write() as conn:
        same = (patches.c.session_id == work.patch.session_id, patches.c.stage == work.stage)
        conn.execute(patches.update().where(*same).values(problem=Masker().mask(problem)))


_STEPS: dict[Stage, Callable[[Yard, Work], None]] = {
    Stage.CHECKING: _check,
    Stage.PUSHING: _push,
    Stage.PROPOSING: _propose,
}
