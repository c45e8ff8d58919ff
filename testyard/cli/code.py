"""`testyard locate`, `testyard codemap` and `testyard knowledge`."""

from pathlib import Path
from typing import Annotated

import typer

from testyard.cli import arguments, session, tasks
from testyard.cli.output import AsJson, note, print_json, print_table, say, when

app = typer.Typer()
app.add_typer(tasks.group, name="task")

Question = Annotated[str | None, typer.Argument(help="Or give --question-file.", show_default=False)]
QuestionFile = Annotated[Path | None, typer.Option(help="A file with the question; - for standard input.")]


@app.command()
def locate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A source tree, in any language.")],
    question: Question = None,
    question_file: QuestionFile = None,
    limit: Annotated[int, typer.Option(min=1, help="How many regions to give.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Rank the regions of code that a question, an issue or a stack trace is about. Uses no model."""
    from diagnosis_agent.locate import ranking

    regions = ranking.locate(folder, arguments.text_or_file(question, question_file, "question"), limit)
    if as_json:
        return print_json({"regions": regions})
    rows = [(f"{at.path}:{at.start}-{at.end}", at.name, f"{at.score:.2f}") for at in regions]
    return print_table(("Region", "Definition", "Score"), rows, "No file shares a word with the question.")


@app.command()
def codemap(
    repo: Annotated[str, typer.Argument(help="A git address or folder. Only what is committed is read.")],
    question: Question = None,
    question_file: QuestionFile = None,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit.")] = None,
    project: str = "default",
    knowledge: tasks.Reference = None,
    steps: tasks.Steps = None,
    timeout: tasks.Timeout = None,
    cost: tasks.Cost = None,
    save: Annotated[bool, typer.Option("--save", help="Keep it in the project's knowledge.")] = False,
    as_json: AsJson = False,
) -> None:
    """Answer a question with traces through the code of one commit. Exits 1 if the map is not complete."""
    from testyard.cli.following import see_through
    from testyard.code_tasks.codemaps import CodeQuestion, get_codemap, save_codemap, start_codemap
    from testyard_base.errors import NotFound

    text, limits = (
        arguments.text_or_file(question, question_file, "question"),
        tasks.budget(steps, timeout, cost),
    )
    asked = CodeQuestion(text, arguments.repository(repo), project, revision, knowledge, limits)
    started = session.call(start_codemap, asked)
    detail = see_through(started.task_id, started.session_id)
    if detail.task.state != "succeeded":
        note(detail.sessions[-1].summary.partition("\n\n")[0])
    try:
        found = session.call(get_codemap, started.task_id)
    except NotFound:
        raise typer.Exit(1) from None
    if as_json:
        print_json({"task_id": started.task_id, **found.model_dump()})
    else:
        say(found.markdown())
    note(f"Task {started.task_id}, {found.seconds:.1f} s. {tasks.spent(detail)}")
    if save:
        note(f"Saved as {session.call(save_codemap, started.task_id)}")
    raise typer.Exit(0 if found.complete else 1)


@app.command()
def knowledge(question: str, project: str = "default", as_json: AsJson = False) -> None:
    """Show which documents a question would be given, with a reference that pins them for a task."""
    from testyard.knowledge.references import find_knowledge

    found = session.call(find_knowledge, question, project)
    if as_json:
        return print_json(found)
    for problem in found.problems:
        note(problem)
    rows = [(d.path, "how-to" if d.how_to else "reference", d.title, d.stale) for d in found.documents]
    print_table(("Document", "Kind", "Title", ""), rows, "No document fits.")
    return say(f"\nUntil {when(found.expires_at)}: --knowledge={found.reference}")
