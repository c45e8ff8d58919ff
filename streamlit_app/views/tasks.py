"""Agent tasks: diagnoses, code tasks and codemaps."""

import streamlit as st

from diagnosis_agent.code.contract import Capability
from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, paged, search_box
from streamlit_app.components.markup import h, link
from streamlit_app.components.parts import badge, empty, heading, muted, side_by_side, table
from streamlit_app.components.task import KINDS, VISIBILITIES, pull_request, show_task, started
from streamlit_app.components.words import spoken, when
from streamlit_app.session import actor, call, linked, may, yard
from testyard.agent_tasks.queries import Task, get_task, list_tasks
from testyard.batches.queries import SuiteEntry, list_configured
from testyard.code_tasks.codemaps import CodeQuestion, start_codemap
from testyard.code_tasks.progress import progress_of, status_of
from testyard.code_tasks.start import CodeTask, list_repositories, start_code_task
from testyard.core.actor import EVERY_PROJECT
from testyard.core.paging import Page

VIEWS = {
    "all": "All",
    "diagnosis": "Diagnoses",
    "code": "Code tasks",
    "codemap": "Codemaps",
    "evaluations": "For evaluations",
}

Places = dict[tuple[str, str], str]
"""Labels, by project and repository."""


def main() -> None:
    if task_id := linked("task"):
        show_task(call(get_task, task_id))
        return
    with side_by_side():
        heading("Agent tasks", "Diagnoses, code changes and codemaps")
        suites = call(list_configured).suites
        if places := _places(suites):
            _ask_for_a_codemap(places)
            if yard().settings.model:
                _ask_for_a_change(places, suites)
    with side_by_side():
        view = choice("view", VIEWS)
        text = search_box("Search by title, owner or number", "text")
    _list(view, text)


def _list(view: str, text: str | None) -> None:
    kind = view if view in KINDS else None

    def fetch(cursor: int | None) -> Page[Task]:
        return call(list_tasks, kind, cursor=cursor, limit=30, text=text, evaluations=view == "evaluations")

    with paged("tasks", fetch, view, text) as tasks:
        if not tasks and (text or view != "all"):
            empty("No task matches")
            return
        if not tasks:
            no_model = (
                "Diagnoses and code tasks need a model, which ",
                h("span.mono", "TESTYARD_MODEL"),
                " names.",
            )
            empty(
                "No tasks yet",
                "Each new cause of failure gets a diagnosis." if yard().settings.model else no_model,
            )
            return
        made = call(progress_of, [task.id for task in tasks if task.kind == "code"])
        table(
            tasks,
            {
                "Task": lambda task: (link("task", task.id, task.title, style="name"), muted(f" #{task.id}")),
                "Kind": lambda task: KINDS.get(task.kind, task.kind),
                "State": lambda task: badge(status_of(task, made.get(task.id))),
                "Pull request": lambda task: pull_request(made.get(task.id)),
                "Owner": lambda task: task.owner,
                "Started": lambda task: when(task.created_at),
            },
            wide="Task",
        )


def _places(suites: list[SuiteEntry]) -> Places:
    projects = sorted({"default", *actor().roles, *(suite.project for suite in suites)} - {EVERY_PROJECT})
    return {
        (project, repository): repository if project == "default" else f"{project}: {repository}"
        for project in projects
        if may(project)
        for repository in call(list_repositories, project)
    }


def _ask_for_a_codemap(places: Places) -> None:
    with actions.asking("New codemap", "", "account_tree") as form:
        question = form.text(
            "What do you want to understand?", hint="How does a write reach the disk?", lines=3
        )
        place = form.one_of("Repository", places)
        revision = form.text("Branch or commit", hint="The default branch")

        def asked() -> CodeQuestion:
            project, repository = place()
            return CodeQuestion(question(), repository, project, revision() or None)

        form.submit("Explore", lambda: call(start_codemap, asked()), started)


def _ask_for_a_change(places: Places, suites: list[SuiteEntry]) -> None:
    with actions.asking("New code task", "", "add", "primary") as form:
        request = form.text("What should change?", lines=4)
        place = form.one_of("Repository", places)
        check = form.text("A command that proves it", hint="Such as pytest tests/unit")
        provers = {suite.name: suite.name for suite in suites if suite.repository}
        suite = form.one_of("Or a suite that proves it, on the pool", {"": "None", **provers})
        with st.expander("More", type="compact"):
            fix = form.one_of("Is it a fix?", {False: "No", True: "Yes: the proof must fail before it"})
            target = form.text("Target branch", hint="The default branch")
            allowed = form.some_of(
                "It may use", {each: spoken(each) for each in Capability}, CodeTask("").capabilities
            )
            seen_by = form.one_of("Who sees it?", VISIBILITIES)

        def task() -> CodeTask:
            project, repository = place()
            proof = (check() or None, suite() or None)
            return CodeTask(
                request(),
                repository,
                project,
                *proof,
                fix=fix(),
                target=target() or None,
                capabilities=allowed(),
                visibility=seen_by(),
            )

        form.submit("Start", lambda: call(start_code_task, task()), started)


main()
