"""Insights: how the tests, the machines, the reviews and the agents have done."""

import streamlit as st

from streamlit_app.components.address_bar import choice, tabs
from streamlit_app.components.branches import branch_filter
from streamlit_app.components.insights.agents import show_agents
from streamlit_app.components.insights.runs import show_reviews, show_runs
from streamlit_app.components.insights.selection import show_selection
from streamlit_app.components.parts import heading, side_by_side
from streamlit_app.components.words import zone
from testyard.insights.period import Period


def main() -> None:
    with side_by_side():
        heading("Insights", "How the tests, machines, reviews and agents have done")
        project = st.text_input(
            "Project",
            placeholder="Every project",
            key="project",
            bind="query-params",
            label_visibility="collapsed",
            width=170,
        )
        branch = branch_filter() if st.query_params.get("tab") != "Agents" else None
        days = choice("period", {14: "14 days", 30: "30 days", 90: "90 days"})
    scope = (project.strip() or None, Period(days, str(zone())))
    tabs(
        {
            "Tests and machines": lambda: show_runs(scope, branch),
            "Triage": lambda: show_reviews(scope, branch),
            "Agents": lambda: show_agents(scope),
            "Test selection": lambda: show_selection(scope, branch),
        }
    )


main()
