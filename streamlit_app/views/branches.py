"""Branches: whether each can be released, and how its suites did on recent commits."""

from urllib.parse import urlencode

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import following
from streamlit_app.components.clusters import verdict_of
from streamlit_app.components.markup import h, inside, joined, link, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    commit,
    empty,
    figure,
    figures,
    heading,
    muted,
    section,
    table,
)
from streamlit_app.components.words import count, when
from streamlit_app.session import call
from testyard.insights.branches import BranchEntry, BranchReport, SuiteRow, list_branches, show_branch


def main() -> None:
    project, branch = (st.query_params.get(name, "").strip() or None for name in ("project", "branch"))
    known = call(list_branches, project)
    named = [each for each in known if branch in (None, each.branch)]
    if branch and (project or len(named) < 2):
        _branch(project or (named[0].project if named else "default"), branch)
        return
    heading("Branches", "Whether each can be released")
    if not named:
        empty("No branch has been tested", "A suite that names a repository runs on one of its branches.")
        return
    table(
        named,
        {
            "Branch": _named,
            "Causes": lambda each: (
                h("span.toned.red", f"{each.needs_person} unreviewed")
                if each.needs_person
                else "None unreviewed",
                aside(f"{each.open} open"),
            ),
            "Last run": lambda each: when(each.last_run_at),
        },
    )


def _named(each: BranchEntry) -> Markup:
    page = _address("branches", project=each.project, branch=each.branch)
    return h(
        "div",
        inside(page, each.branch, style="name wraps"),
        aside(each.project != "default" and each.project),
    )


def _address(page: str, **query: object) -> str:
    return f"{page}?{urlencode(query)}"


def _branch(project: str, branch: str) -> None:
    following.slowly()
    report = call(show_branch, project, branch)
    tips = joined(dict.fromkeys(commit(row.tip, row.repository) for row in report.suites), ", ")
    heading(
        branch,
        aside(
            project != "default" and project,
            tips and ("tip " if report.tip_confirmed else "newest tested commit ", tips),
            inside(_address("compare", project=project, b=f"branch:{branch}"), "Compare"),
            inside(_address("batches", branch=branch), "Batches"),
        ),
        back=("branches", "Branches"),
    )
    _readiness(report)
    figures(
        figure("Need a person", report.needs_person, tone="red" if report.needs_person else "green"),
        figure("New causes", report.new, "or returned"),
        figure("Open causes", report.open, f"{report.open - report.needs_person} handled"),
        figure("Fixed causes", len(report.fixed), f"in the last {count(len(report.commits), 'commit')}"),
    )
    _suites(report)
    _causes(report)


def _readiness(report: BranchReport) -> None:
    inbox = _address("", project=report.project, branch=report.branch)
    if report.ready:
        handled = report.open and f" Still failing, but handled: {count(report.open, 'cause')}."
        callout("green", h("b", "Nothing unreviewed blocks a release."), handled)
    else:
        reasons = [
            report.needs_person
            and inside(inbox, f"Nobody has reviewed {count(report.needs_person, 'cause')}."),
            *(f"On the tip, {row.suite} {row.gap}." for row in report.suites if row.gap),
        ]
        callout(
            "amber", h("b", "Not ready for release"), h("ul", (h("li", each) for each in reasons if each))
        )
    notes = [
        not report.tip_confirmed and "No repository confirmed the tip, so the branch may have newer commits.",
        report.unused_suites
        and f"Not run on this branch, and not counted: {', '.join(report.unused_suites)}.",
    ]
    if any(notes):
        show(muted(joined(notes, " ")))


def _suites(report: BranchReport) -> None:
    section("Suites", "newest commit first")
    names = [h("th", "Suite")]
    for place, each in enumerate(report.commits):
        earlier = next((other.commit for other in report.commits[place + 1 :] if other.commit), None)
        label = commit(each.commit) or "No commit"
        if each.commit and earlier:
            page = _address(
                "compare", project=report.project, a=f"commit:{earlier}", b=f"commit:{each.commit}"
            )
            label = inside(page, label, " Δ", title="Compare with the commit before")
        names.append(h("th", label, h("div", when(each.at))))
    lines = (
        h("tr", h("td", h("b", row.suite)), (h("td", _cell(row, at)) for at in range(len(report.commits))))
        for row in report.suites
    )
    show(h("div.scrolls", h("table", h("thead", h("tr", names)), h("tbody", lines))))


def _cell(row: SuiteRow, place: int) -> Markup:
    if (cell := row.cells[place]) is None:
        return muted("Not run")
    tally = (
        f"{cell.failed:,} of {cell.passed + cell.failed:,}"
        if cell.failed
        else cell.passed and count(cell.passed, "test")
    )
    return h(
        "div", link("submission", cell.submission_id, badge(cell.status)), aside(tally), title=cell.gap or ""
    )


def _causes(report: BranchReport) -> None:
    if report.causes:
        inbox = _address("", view="all", project=report.project, branch=report.branch)
        section("Open causes", report.open > len(report.causes) and inside(inbox, f"see all {report.open:,}"))
        table(
            report.causes,
            {
                "Cause": lambda cause: (
                    link("cluster", cause.id, cause.title, style="name"),
                    h(
                        "div.row",
                        badge(cause.mark or ""),
                        aside(
                            count(cause.tests, "test") if cause.tests else "the whole batch",
                            ", ".join(cause.suites),
                            cause.excused and "quarantined",
                        ),
                    ),
                ),
                "Verdict": verdict_of,
            },
            wide="Cause",
        )
    if report.fixed:
        section("Fixed causes")
        table(
            report.fixed[:50],
            {
                "Cause": lambda cause: link("cluster", cause.id, cause.title, style="name"),
                "Passed on": lambda cause: commit(cause.commit),
            },
            wide="Cause",
        )


main()
