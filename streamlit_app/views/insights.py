"""Insights: how the tests, the machines, the reviews and the agents have done."""

from dataclasses import asdict

import pandas as pd
import streamlit as st

from streamlit_app.components.charts import by_day, chart, export
from streamlit_app.components.markup import link
from streamlit_app.components.parts import (
    choice,
    commit,
    empty,
    figure,
    figures,
    folded,
    heading,
    section,
    side_by_side,
    table,
    tabs,
)
from streamlit_app.components.words import clock, count, dollars, duration, percent, spoken, when, zone
from streamlit_app.session import call
from testyard.insights.agents import CodeTaskFigures, code_task_figures, model_spend
from testyard.insights.period import Period
from testyard.insights.reviews import review_figures
from testyard.insights.runs import pass_rates, queue_waits, utilisation
from testyard.insights.selection import recent_selection_checks

Scope = tuple[str | None, Period]

USES = {
    "working": "blue",
    "preserved": "violet",
    "cleaning": "amber",
    "out_of_service": "red",
    "free": "grey",
}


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
        days = choice("period", {14: "14 days", 30: "30 days", 90: "90 days"})
    scope = (project.strip() or None, Period(days, str(zone())))
    tabs(
        {
            "Tests and machines": lambda: _runs(scope),
            "Triage": lambda: _reviews(scope),
            "Agents": lambda: _agents(scope),
            "Test selection": lambda: _selection(scope),
        }
    )


def _runs(scope: Scope) -> None:
    rates, waits, hours = (
        call(pass_rates, *scope),
        call(queue_waits, *scope),
        call(utilisation, None, scope[1]),
    )
    if not rates.whole.batches and not waits.whole.batches:
        empty(
            "No batch has ended in these days", "Pass rates, waits and the use of machines are charted here."
        )
        return
    ran, used = rates.whole.passed + rates.whole.failed, hours.whole
    in_service = used.working + used.preserved + used.cleaning + used.free
    figures(
        figure("Pass rate", percent(rates.whole.passed, ran), f"of {count(ran, 'result')}"),
        figure(
            "Median wait",
            duration(waits.whole.median_seconds),
            f"of {count(waits.whole.batches, 'batch', 'batches')}",
        ),
        figure("Longest wait", duration(waits.whole.longest_seconds)),
        figure("Utilisation", percent(used.working, in_service), "of all machines' time in service"),
        figure("Preserved", percent(used.preserved, in_service), f"{used.preserved:,.1f} machine hours"),
    )
    with st.grid(2):
        tests = by_day(rates)
        chart(
            "Pass rate",
            "of tests on branches",
            tests,
            {"Passed": (tests.passed / (tests.passed + tests.failed), "green")},
            True,
            ".1~%",
        )
        chart("Failed tests", "results", tests, {"Failed": (tests.failed, "red")}, form=",")
        queue = by_day(waits)
        series = {
            "Median": (queue.median_seconds / 60, "blue"),
            "Longest": (queue.longest_seconds / 60, "amber"),
        }
        chart("Waits for machines", "minutes", queue, series, lines=True)
        use = by_day(hours)
        chart(
            "Utilisation",
            "machine hours",
            use,
            {spoken(name): (use[name], tone) for name, tone in USES.items()},
        )


def _reviews(scope: Scope) -> None:
    reviews = call(review_figures, *scope)
    whole, days = reviews.whole, by_day(reviews)
    if not whole.verdicts:
        empty(
            "No verdicts in these days",
            "Confirming or correcting a diagnosis shows how far it can be trusted.",
        )
        return
    by_rules, by_agent = (
        whole.rules_confirmed + whole.rules_corrected,
        whole.agent_confirmed + whole.agent_corrected,
    )
    figures(
        figure("Verdicts by people", f"{whole.verdicts:,}"),
        figure(
            "Agreed with the rules", percent(whole.rules_confirmed, by_rules), f"of {by_rules:,} reviewed"
        ),
        figure(
            "Agreed with the agent", percent(whole.agent_confirmed, by_agent), f"of {by_agent:,} reviewed"
        ),
        figure("Time to triage", duration(whole.median_seconds), "median, from failure to verdict"),
    )
    with st.grid(2):
        confirmed, corrected = (
            days.rules_confirmed + days.agent_confirmed,
            days.rules_corrected + days.agent_corrected,
        )
        chart(
            "Agreement",
            "diagnoses",
            days,
            {"Confirmed": (confirmed, "green"), "Corrected": (corrected, "amber")},
        )
        chart(
            "Time to triage",
            "median hours",
            days,
            {"Median": (days.median_seconds / 3600, "blue")},
            lines=True,
        )


def _agents(scope: Scope) -> None:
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
    with st.grid(2):
        chart(
            "Tokens",
            "by the day a task began",
            days,
            {"Input": (days.input_tokens, "blue"), "Output": (days.output_tokens, "violet")},
            form="~s",
        )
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


def _selection(scope: Scope) -> None:
    if not (checks := call(recent_selection_checks, *scope)):
        empty(
            "Nothing to compare yet", "Each nightly on a new commit shows what selection would have missed."
        )
        return
    found = pd.DataFrame([{"day": clock(check.at, "%F"), **asdict(check)} for check in checks]).sort_values(
        "at"
    )
    found["missed_tests"] = found.missed_tests.str.join(" ")
    days = found.groupby("day", as_index=False)[["selected", "total", "broken", "missed"]].sum()
    broken, missed = int(days.broken.sum()), int(days.missed.sum())
    figures(
        figure("Broken tests caught", percent(broken - missed, broken), f"of {broken:,}"),
        figure("Missed", missed, tone="red" if missed else ""),
        figure(
            "Tests selected",
            percent(days.selected.sum(), days.total.sum()),
            f"in {count(len(checks), 'check')}",
        ),
    )
    with st.grid(2):
        chart(
            "Broken tests",
            "that selection would have run",
            days,
            {"Caught": (days.broken - days.missed, "green"), "Missed": (days.missed, "red")},
        )
        chart(
            "Tests selected",
            "share of the suite",
            days,
            {"Selected": (days.selected / days.total, "blue")},
            form=".0%",
        )
    with side_by_side():
        section("Misses")
        export("Selection checks", found)
    if not missed:
        empty("Selection would have caught every broken test")
        return
    table(
        (check for check in checks if check.missed),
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


main()
