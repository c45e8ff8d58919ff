"""What agents cost, and what comes of code tasks."""

from dataclasses import asdict

import pandas as pd
import streamlit as st

from streamlit_app.components.charts import Scope, by_day, chart, export
from streamlit_app.components.parts import (
    empty,
    figure,
    figures,
    section,
    side_by_side,
    table,
)
from streamlit_app.components.words import count, dollars, duration, percent, spoken
from streamlit_app.session import call
from testyard.insights.agents import CodeTaskFigures, code_task_figures, model_spend


def show_agents(scope: Scope) -> None:
    spend, code = call(model_spend, *scope), call(code_task_figures, *scope)
    whole, days = spend.whole, by_day(spend)
    if not whole.tasks and not code.tasks:
        empty("No model was asked in these days", "Tokens, cost and the fate of code tasks are charted here.")
        return
    unpriced = whole.unpriced_attempts and f"without {count(whole.unpriced_attempts, 'run')} of unknown price"
    figures(
        figure("Tasks that asked a model", f"{whole.tasks:,}"),
        figure(
            "Input tokens",
            f"{whole.input_tokens:,}",
            f"{percent(whole.cached_tokens, whole.input_tokens)} cached",
        ),
        figure("Output tokens", f"{whole.output_tokens:,}"),
        figure("Cost", dollars(whole.cost_usd), unpriced),
    )
    tokens = {"Input": (days.input_tokens, "blue"), "Output": (days.output_tokens, "violet")}
    with st.grid(2):
        chart("Tokens", "by the day a task began", days, tokens, form="~s")
        chart("Cost", "US dollars", days, {"Cost": (days.cost_usd, "blue")}, form="$,.3~f")
    if code.tasks:
        _code_tasks(code)


def _code_tasks(code: CodeTaskFigures) -> None:
    reasons = [
        (end, why, number) for end in ("failed", "stopped") for why, number in getattr(code, end).items()
    ]
    with side_by_side():
        section("Code tasks", count(code.tasks, "task"))
        export("Code tasks", pd.json_normalize(asdict(code), sep=": "))
    figures(
        figure(
            "Tests passed",
            percent(code.patches_passed, code.patches_tested),
            f"of {count(code.patches_tested, 'patch', 'patches')}",
        ),
        figure("First pass", percent(code.first_pass, code.ended), "with no follow-up"),
        figure("Follow-ups", f"{code.follow_ups / code.tasks:.2g}", "per task"),
        figure("Pull requests", code.pulls_opened, f"{code.pulls_merged} merged"),
        figure("Reviewers changed", code.pulls_changed_by_reviewers, "of those"),
        figure("Time to a pull request", duration(code.median_seconds_to_pull), "median"),
    )
    if reasons:
        columns = {
            "Why sessions did not succeed": lambda row: spoken(row[1]),
            "End": lambda row: spoken(row[0]),
            "Sessions": lambda row: row[2],
        }
        table(reasons, columns)
