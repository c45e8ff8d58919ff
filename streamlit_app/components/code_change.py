"""What a code task has made: its patch, the proof, and the pull request."""

from base64 import b64decode

from markupsafe import Markup

from diagnosis_agent.code.contract import Ran
from streamlit_app.components import actions, downloads
from streamlit_app.components.address_bar import choice
from streamlit_app.components.logs import excerpt
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.parts import (
    badge,
    callout,
    commit,
    empty,
    facts,
    folded,
    muted,
    panel,
    section,
    side_by_side,
)
from streamlit_app.components.words import count, plain
from streamlit_app.session import call, call_once, may, yard
from testyard.agent_tasks.queries import Task
from testyard.batches.queries import list_configured
from testyard.code_tasks.changes import Change, SessionPatch, approve_secrets, export_change, export_patch
from testyard.code_tasks.stages import Stage
from testyard.core.actor import Role

LONGEST_DIFF = 3000
_TONES = {"+": "green", "-": "red", "@": "grey"}


def show_change(task: Task, change: Change) -> None:
    if not change.patches:
        empty("No patch yet", "A session leaves one when it finishes, fails or is stopped.")
        return
    patch, published = change.patches[-1], [each for each in change.patches if each.stage is Stage.PUBLISHED]
    if published and len(change.patches) > 1:
        views = {"whole": "The whole change", "latest": "The latest patch"}
        if choice("patch", views) == "whole":
            _whole(task, change, published[-1])
            return
    panel(_proof(change, patch))
    if patch.problem and patch.stage is Stage.REJECTED:
        callout("red", h("div.prose", plain(patch.problem)))
    for flag in patch.flags:
        callout("amber", flag)
    for title, ran in {
        "The check before the patch": change.before,
        "The check after it": patch.after,
    }.items():
        if ran and ran.output:
            show(folded(title, ran.output))
    if patch.diff:
        with side_by_side():
            section(patch.title or "Patch")
            _buttons(task, change, patch)
        show(diff_excerpts(patch.diff))


def _whole(task: Task, change: Change, published: SessionPatch) -> None:
    """What reviewers see on the branch, whatever has become of later sessions."""
    panel(_proof(change, published))
    if (latest := change.patches[-1]).stage in (Stage.REJECTED, Stage.DRAFT):
        callout("amber", h("div.prose", f"The latest patch is not part of this. {plain(latest.problem)}"))
    for flag in published.flags:
        callout("amber", flag)
    with side_by_side():
        section(published.title or "The whole change")
        downloads.button(
            "Download the whole change",
            f"task-{task.id}-whole.patch",
            lambda actor: b64decode(export_change(yard(), actor, task.id)),
            f"whole-{task.id}",
        )
    show(diff_excerpts(b64decode(call_once(export_change, task.id)).decode(errors="replace")))


def _proof(change: Change, patch: SessionPatch) -> Markup:
    def outcome(ran: Ran | None) -> Markup:
        return badge("not run" if ran is None else "passed" if ran.passed else "failed")

    runs = {"before": patch.suite_before, "after": patch.suite_after}
    return facts(
        {
            "Patch": (
                badge(patch.stage),
                " ",
                commit(patch.commit, change.repository if patch.commit == change.head else None),
            ),
            "Branch": change.head
            and (h("span.mono", change.branch), " into ", h("span.mono", change.target)),
            "Pull request": change.pull_url
            and (badge(change.pull_state or "open"), " ", outside(change.pull_url, "Review it")),
            "Check": change.check
            and (outcome(change.before), " → ", outcome(patch.after), " ", h("span.mono", change.check)),
            "Suite": change.suite
            and h("div.row", change.suite, (link("submission", id, name) for name, id in runs.items() if id)),
        }
    )


def _may_approve(task: Task, change: Change, patch: SessionPatch) -> bool:
    """Whether the want of its secrets may be why the suite rejected the patch."""
    rejected = patch.stage is Stage.REJECTED and patch.suite_after and not patch.approved_by
    if not (rejected and may(task.project, Role.MAINTAINER)):
        return False
    return any(suite.has_secrets for suite in call(list_configured).suites if suite.name == change.suite)


def _buttons(task: Task, change: Change, patch: SessionPatch) -> None:
    if (sha := patch.commit) and _may_approve(task, change, patch):
        with actions.asking("Prove with secrets", sha) as form:
            show(h("p", "Commit ", commit(sha), " will run with the suite's secrets. Read its patch first."))
            form.submit(
                "Approve this commit", lambda: call(approve_secrets, task.id, sha), "Proving it again."
            )
    downloads.button(
        "Download patch",
        f"task-{task.id}.patch",
        lambda actor: b64decode(export_patch(yard(), actor, task.id)),
        f"patch-{task.id}",
    )


def diff_excerpts(diff: str) -> list[Markup]:
    lines = diff.split("\n")
    files: list[tuple[str, list[Markup]]] = []
    in_header = False
    for line in lines[:LONGEST_DIFF]:
        if line.startswith("diff --git ") or not files:
            files.append((line.rpartition(" b/")[2], []))
            in_header = True
        elif not (in_header and line.startswith(("index ", "--- ", "+++ "))):
            in_header &= not line.startswith("@@")
            sign, text = (line[:1], line[1:]) if not in_header and line[:1] in "+- " else ("", line)
            files[-1][1].append(h(f"div.{_TONES.get(line[:1], '')}", h("span", sign), h("span", text)))
    shown = [excerpt(h("b.mono", path), h("div.lines", body)) for path, body in files]
    rest = len(lines) - LONGEST_DIFF
    return [*shown, muted(f"The download has {count(rest, 'more line')}.")] if rest > 0 else shown
