"""`testyard task`: start code tasks, and watch and direct any task of the agent."""

import sys
import time
from base64 import b64decode
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import arguments, session
from testyard.cli.output import AsJson, note, print_json, print_table, say, when
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from testyard.agent_tasks.creation import Started
    from testyard.agent_tasks.queries import TaskDetail, Trace
    from testyard.code_tasks.changes import Change
    from testyard.code_tasks.validation import Budget

group = typer.Typer(help="Start code tasks; watch, steer and stop any task.", no_args_is_help=True)

TaskId = Annotated[int, typer.Argument(metavar="TASK", min=1, max=2**63 - 1)]
Detach = Annotated[bool, typer.Option("--detach", help="Leave it to a worker, and return at once.")]
Check = Annotated[str | None, typer.Option(help="A shell command that must pass, in the sandbox.")]
Steps = Annotated[int | None, typer.Option(help="At most this many turns of the model.")]
Timeout = Annotated[str | None, typer.Option(help="At most this long, such as 20m.")]
Cost = Annotated[float | None, typer.Option(help="At most this many US dollars.")]
Reference = Annotated[str | None, typer.Option(help="A reference from `testyard knowledge`.")]
Names = list[str] | None


@group.command()
def start(
    request: Annotated[str | None, typer.Argument(help="What to change. Or give --request-file.")] = None,
    request_file: Path | None = None,
    repo: Annotated[str | None, typer.Option(help="A git address or folder; by default the suite's.")] = None,
    check: Check = None,
    suite: Annotated[str | None, typer.Option(help="A configured suite that must pass, on its pool.")] = None,
    test: Annotated[Names, typer.Option(help="Only this test of the suite. Repeat for more.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="The proof must also fail before the patch.")] = False,
    target: Annotated[str | None, typer.Option(help="The branch to start from and merge into.")] = None,
    branch: Annotated[str | None, typer.Option(help="A name for the new branch.")] = None,
    project: str | None = None,
    plan: Annotated[str, typer.Option(help="Your plan, in place of the model's.")] = "",
    knowledge: Reference = None,
    grant: Annotated[Names, typer.Option(help="A capability that is off by default: network.")] = None,
    deny: Annotated[Names, typer.Option(help="shell, git, browser or forge.")] = None,
    steps: Steps = None,
    timeout: Timeout = None,
    cost: Cost = None,
    private: Annotated[bool, typer.Option("--private", help="Hide it from the rest of the project.")] = False,
    pod_profile: str | None = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Turn a request into a proven branch and a pull request. Exits 1 if nothing came of it."""
    from diagnosis_agent.code.contract import Capability
    from testyard.agent_tasks.states import Visibility
    from testyard.code_tasks.start import USUAL_CAPABILITIES, CodeTask, start_code_task

    if unknown := {*(grant or ()), *(deny or ())} - set(Capability):
        raise BadInput(f"{min(unknown)!r} is no capability; there are {', '.join(Capability)}")
    granted = {*USUAL_CAPABILITIES, *(grant or ())} - set(deny or ())
    task = CodeTask(
        arguments.text_or_file(request, request_file, "request"),
        repository=repo and arguments.repository(repo),
        project=project, check=check, suite=suite, tests=test, fix=fix, target=target, branch=branch,
        plan=plan, knowledge=knowledge, pod_profile=pod_profile,
        capabilities=[capability for capability in Capability if capability in granted],
        budget=budget(steps, timeout, cost),
        visibility=Visibility.PRIVATE if private else Visibility.PROJECT,
    )  # fmt: skip
    _conclude(session.call(start_code_task, task), detach, as_json)


@group.command("fix")
def fix_cluster(
    cluster: Annotated[int, typer.Argument(min=1, max=2**63 - 1)],
    advice: Annotated[str, typer.Argument(help="Anything that the agent should know.")] = "",
    check: Check = None,
    target: Annotated[
        str | None, typer.Option(help="The branch to mend; by default where it failed.")
    ] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Propose a fix for a cluster. Its tests must fail on the pool before the patch, and pass after."""
    from testyard.code_tasks.start import propose_fix

    _conclude(session.call(propose_fix, cluster, advice, check, target), detach, as_json)


@group.command("revert")
def revert_culprit(
    cluster: Annotated[int, typer.Argument(min=1, max=2**63 - 1)],
    commit: Annotated[str | None, typer.Option(help="In place of the cluster's proven culprit.")] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Propose to revert a cluster's culprit, with no model. Its tests must fail before, and pass after."""
    from testyard.code_tasks.reverts import propose_revert

    _conclude(session.call(propose_revert, cluster, commit), detach, as_json)


@group.command("follow-up")
def follow_up(task_id: TaskId, request: str, detach: Detach = False, as_json: AsJson = False) -> None:
    """Go on with an ended task, on the same branch and pull request."""
    from testyard.agent_tasks import actions

    _conclude(session.call(actions.follow_up, task_id, request), detach, as_json)


@group.command("list")
def list_(
    kind: Annotated[str | None, typer.Option(help="diagnosis, code or codemap.")] = None,
    project: str | None = None,
    limit: int = 30,
    as_json: AsJson = False,
) -> None:
    """The latest tasks."""
    from testyard.agent_tasks.queries import list_tasks

    found = session.call(list_tasks, kind=kind, project=project, limit=limit)
    if as_json:
        return print_json(found)
    rows = [(t.id, t.kind, t.state, t.owner, when(t.created_at), t.title[:80]) for t in found.items]
    return print_table(("Task", "Kind", "State", "Owner", "Created", "Title"), rows, "No tasks.")


@group.command()
def show(task_id: TaskId, as_json: AsJson = False) -> None:
    """A task's sessions, what they cost, and its branch and pull request."""
    from testyard.agent_tasks.queries import get_task

    _show(session.call(get_task, task_id), as_json)


@group.command()
def watch(task_id: TaskId, as_json: AsJson = False) -> None:
    """Everything that the agent said and did, and what follows until the task ends."""
    from testyard.agent_tasks.queries import get_task
    from testyard.agent_tasks.states import UNFINISHED
    from testyard.cli.following import follow

    live, cursor = True, None
    while live:
        live = session.call(get_task, task_id).task.state in UNFINISHED
        cursor = follow(task_id, print_json if as_json else _show_trace, cursor)
        time.sleep(1 if live else 0)


@group.command()
def steer(task_id: TaskId, message: str) -> None:
    """Tell a running agent something. It reads it before its next turn."""
    from testyard.agent_tasks.actions import steer_task

    session.call(steer_task, task_id, message)


@group.command()
def stop(task_id: TaskId) -> None:
    """Stop a task. Its context and its diff are kept for a follow-up."""
    from testyard.agent_tasks.actions import stop_task

    session.call(stop_task, task_id)


@group.command()
def share(
    task_id: TaskId,
    people: Annotated[Names, typer.Argument(help="They may see and direct it. Replaces the list.")] = None,
    private: Annotated[bool | None, typer.Option("--private/--project", help="Who else sees it.")] = None,
) -> None:
    """Choose who sees a task, and who may direct it."""
    from testyard.agent_tasks.actions import share_task
    from testyard.agent_tasks.states import Visibility

    visibility = {True: Visibility.PRIVATE, False: Visibility.PROJECT, None: None}[private]
    session.call(share_task, task_id, visibility, people or (None if visibility else []))


@group.command()
def patch(task_id: TaskId) -> None:
    """Print the latest session's patch, for `git apply`."""
    from testyard.code_tasks.changes import export_patch

    data = b64decode(session.call(export_patch, task_id))
    if sys.stdout.isatty():
        say(data.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(data)


@group.command()
def approve(
    task_id: TaskId, commit: Annotated[str, typer.Argument(help="The one that you have read.")]
) -> None:
    """Prove a patch again, with its suite's secrets. For maintainers."""
    from testyard.code_tasks.changes import approve_secrets

    session.call(approve_secrets, task_id, commit)


def budget(steps: int | None, timeout: str | None, cost: float | None) -> Budget:
    from testyard.code_tasks.validation import Budget

    return Budget(steps, arguments.seconds(timeout, "--timeout") if timeout else None, cost)


def _conclude(started: Started, detach: bool, as_json: bool) -> None:
    if detach:
        return print_json(started) if as_json else say(f"Task {started.task_id} waits for a worker.")
    from testyard.cli.following import see_through

    note(f"Task {started.task_id}")
    detail = see_through(started.task_id, started.session_id)
    change = _show(detail, as_json)
    stuck = change and change.patches and change.patches[-1].problem
    raise typer.Exit(0 if detail.task.state == "succeeded" and not stuck else 1)


def _show(detail: TaskDetail, as_json: bool) -> Change | None:
    from testyard.code_tasks.changes import get_change

    task = detail.task
    change = session.call(get_change, task.id) if task.kind == "code" else None
    if as_json:
        print_json({**vars(detail), "change": change})
        return change
    say(f"Task {task.id} ({task.kind}, {task.state}): {task.title}", bold=True)
    for each in detail.sessions:
        why = f": {each.reason}" if each.state == "failed" else ""
        say(f"\nSession {each.number} by {each.started_by}, {each.state}{why}", bold=True)
        say(each.summary)
    if change and change.patches:
        _show_change(change)
    say(f"\n{spent(detail)}")
    return change


def spent(detail: TaskDetail) -> str:
    usage = detail.usage
    cost = "no known price" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
    return (
        f"{tokens}, {cost}, {usage.seconds:.1f} s in the model" if usage.requests else "No model was asked."
    )


def _show_change(change: Change) -> None:
    latest = change.patches[-1]
    say(
        f"\nPatch {(latest.commit or '')[:12]}".rstrip() + f": {latest.stage}. {latest.problem}".rstrip(),
        bold=True,
    )
    for flag in latest.flags:
        say(f"Look at {flag}", colour="yellow")
    if latest.stage == "proving":
        say(f"A worker (`testyard up`) runs suite {change.suite}, and pushes the branch if it passes.")
    if change.head:
        say(f"Branch {change.branch} of {change.repository}")
    if change.pull_url:
        say(f"Pull request ({change.pull_state}): {change.pull_url}")


def _show_trace(trace: Trace) -> None:
    say(f"{when(trace.at)} {trace.kind}: {trace.title} {trace.data.get('arguments', '')}", bold=True)
    if trace.body:
        say("  " + trace.body.replace("\n", "\n  "))
