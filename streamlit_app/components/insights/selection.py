"""What test selection would have caught of the tests that each nightly newly broke."""

from dataclasses import asdict

import pandas as pd
import streamlit as st

from streamlit_app.components.charts import COUNT, Scope, chart, export
from streamlit_app.components.markup import link
from streamlit_app.components.parts import (
    commit,
    empty,
    figure,
    figures,
    folded,
    section,
    side_by_side,
    table,
)
from streamlit_app.components.words import clock, count, percent, when
from streamlit_app.session import call
from testyard.insights.runs import recent_selection_checks
from testyard.selection.checks import SelectionCheck


def show_selection(scope: Scope, branch: str | None) -> None:
    if not (checks := call(recent_selection_checks, *scope, branch)):
        empty(
            "Nothing to compare yet", "Each nightly on a new commit shows what selection would have missed."
        )
        return
    found = pd.DataFrame([{"day": clock(each.at, "%F"), **asdict(each)} for each in checks]).sort_values("at")
    found["missed_tests"] = found.missed_tests.str.join(" ")
    _charts(
        found.groupby("day", as_index=False)[["selected", "total", "broken", "missed"]].sum(), len(checks)
    )
    with side_by_side():
        section("Misses")
        export("Selection checks", found)
    if misses := [check for check in checks if check.missed]:
        _misses(misses)
    else:
        empty("Selection would have caught every broken test")


def _charts(days: pd.DataFrame, checks: int) -> None:
    broken, missed = int(days.broken.sum()), int(days.missed.sum())
    figures(
        figure("Broken tests caught", percent(broken - missed, broken), f"of {broken:,}"),
        figure("Missed", missed, tone="red" if missed else ""),
        figure(
            "Tests selected", percent(days.selected.sum(), days.total.sum()), f"in {count(checks, 'check')}"
        ),
    )
    caught = {"Caught": (days.broken - days.missed, "green"), "Missed": (days.missed, "red")}
    selected = {"Selected": (days.selected / days.total, "blue")}
    with st.grid(2):
        chart("Broken tests", "that selection would have run", days, caught, form=COUNT)
        chart("Tests selected", "share of the suite", days, selected, form=".0%")


def _misses(checks: list[SelectionCheck]) -> None:
    table(
        checks,
        {
            "Nightly": lambda check: link("submission", check.submission_id, check.suite),
            "When": lambda check: when(check.at),
            "Change": lambda check: (
                commit(check.base),
                " to ",
                commit(check.commit),
                f", {count(check.files, 'file')}",
            ),
            "Missed": lambda check: folded(
                f"{check.missed} of {count(check.broken, 'broken test')}", "\n".join(check.missed_tests)
            ),
        },
        wide="Missed",
    )
