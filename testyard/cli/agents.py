"""`testyard agent`: watch and direct the agent's tasks."""

import time
from typing import Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, print_json, print_table, say, when

app = typer.Typer()
group = typer.Typer(help="Watch, steer and stop the agent's diagnoses and code tasks.", no_args_is_help=True)
app.add_typer(group, name="agent")

TaskId = Annotated[int, typer.Argument(metavar="TASK", min=1, max=2**63 - 1)]


@group.command("list")
def list_(
    kind: Annotated[str | None, typer.Option(help="diagnosis, code or codemap.")] = None,
    project: str | None = None,
    limit: int = 30,
    as_json: AsJson = False,
) -> None:
    """The latest tasks."""
    from testyard.attempts.queries import list_tasks

    found = session.call(list_tasks, kind=kind, project=project, limit=limit)
    if as_json:
        return print_json(found)
    rows = [(t.id, t.kind, t.state, t.owner, when(t.created_at), t.title[:80]) for t in found.items]
    return print_table(("Task", "Kind", "State", "Owner", "Created", "Title"), rows, "No tasks.")


@group.command()
def show(task_id: TaskId, as_json: AsJson = False) -> None:
    """A task's sessions, how they ended and what they cost."""
    from testyard.attempts.queries import get_task

    detail = session.call(get_task, task_id)
    if as_json:
        return print_json(detail)
    say(f"Task {task_id} ({detail.task.kind}, {detail.task.state}): {detail.task.title}", bold=True)
    for each in detail.sessions:
        why = f": {each.reason}" if each.state == "failed" else ""
        say(f"\nSession {each.number} by {each.started_by}, {each.state}{why}", bold=True)
        say("\n".join(filter(None, [each.request, each.summary])))
    usage = detail.usage
    cost = "no known price" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
    return say(f"\n{tokens}, {cost}, {usage.seconds:.1f} s in the model")


@group.command()
def traces(
    task_id: TaskId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Everything that the agent said and did, in order."""
    from testyard.attempts.queries import get_task, list_traces
    from testyard.attempts.states import UNFINISHED

    cursor = None
    while True:
        live = follow and session.call(get_task, task_id).task.state in UNFINISHED
        found = session.call(list_traces, task_id, cursor=cursor)
        for trace in found.items:
            cursor = trace.id
            if as_json:
                print_json(trace)
                continue
            say(f"{when(trace.at)} {trace.kind}: {trace.title} {trace.data.get('arguments', '')}", bold=True)
            if trace.body:
                say("  " + trace.body.replace("\n", "\n  "))
        if found.next is None:
            if not live:
                return
            time.sleep(1)


@group.command()
def steer(task_id: TaskId, message: str) -> None:
    """Tell a running agent something before its next turn."""
    from testyard.attempts.actions import steer_task

    session.call(steer_task, task_id, message)
    say(f"Task {task_id} will read it before its next turn.")


@group.command()
def stop(task_id: TaskId) -> None:
    """Stop a task. Its context and its work so far are kept."""
    from testyard.attempts.actions import stop_task

    session.call(stop_task, task_id)
    say(f"Task {task_id} is stopping.")


@group.command("follow-up")
def follow_up(task_id: TaskId, request: str, as_json: AsJson = False) -> None:
    """Continue an ended task in a new session."""
    from testyard.attempts import actions

    started = session.call(actions.follow_up, task_id, request)
    return print_json(started) if as_json else _queued(task_id)


@group.command()
def share(
    task_id: TaskId,
    people: Annotated[list[str] | None, typer.Option("--with", help="Replaces the collaborators.")] = None,
    private: Annotated[bool | None, typer.Option("--private/--public", help="Within its project.")] = None,
) -> None:
    """Choose who sees a task and who may direct it."""
    from testyard.attempts.actions import share_task
    from testyard.attempts.states import Visibility

    visibility = {True: Visibility.PRIVATE, False: Visibility.PROJECT, None: None}[private]
    session.call(share_task, task_id, visibility, people)
    say(f"Task {task_id} is updated.")


@group.command()
def diagnose(
    cluster_id: Annotated[int, typer.Argument(metavar="CLUSTER", min=1, max=2**63 - 1)],
    hint: Annotated[str, typer.Option(help="What you suspect or know.")] = "",
    as_json: AsJson = False,
) -> None:
    """Diagnose a failure cluster again."""
    from testyard.attempts.diagnoses import diagnose_again

    started = session.call(diagnose_again, cluster_id, hint)
    return print_json(started) if as_json else _queued(started.task_id)


def _queued(task_id: int) -> None:
    say(f"Queued for a worker. Watch it with: testyard agent traces {task_id} --follow")
