"""Pass rates, waits, what the machines did, and how reviews went."""

import streamlit as st
from markupsafe import Markup

from streamlit_app.components.charts import COUNT, Scope, by_day, chart
from streamlit_app.components.markup import link
from streamlit_app.components.parts import (
    empty,
    figure,
    figures,
    section,
    table,
)
from streamlit_app.components.words import count, duration, percent, spoken
from streamlit_app.session import call
from testyard.insights.runs import (
    MachineHours,
    PassRate,
    Waits,
    pass_rates,
    pass_rates_by_branch,
    queue_waits,
    review_figures,
    utilisation,
)

USES = {
    "working": "blue",
    "preserved": "violet",
    "cleaning": "amber",
    "out_of_service": "red",
    "free": "grey",
}


def show_runs(scope: Scope, branch: str | None) -> None:
    rates, waits = call(pass_rates, *scope, branch), call(queue_waits, *scope, branch)
    if not rates.whole.batches and not waits.whole.batches:
        empty(
            "No batch has ended in these days", "Pass rates, waits and the use of machines are charted here."
        )
        return
    hours = call(utilisation, None, scope[1])
    _figures(rates.whole, waits.whole, hours.whole)
    tests, queue, use = by_day(rates), by_day(waits), by_day(hours)
    passed = {"Passed": (tests.passed / (tests.passed + tests.failed), "green")}
    waited = {"Median": (queue.median_seconds / 60, "blue"), "Longest": (queue.longest_seconds / 60, "amber")}
    used = {spoken(name): (use[name], tone) for name, tone in USES.items()}
    with st.grid(2):
        chart("Pass rate", "of tests on branches", tests, passed, lines=True, form=".1~%")
        chart("Failed tests", "results", tests, {"Failed": (tests.failed, "red")}, form=COUNT)
        chart("Waits for machines", "minutes", queue, waited, lines=True)
        chart("Utilisation", "machine hours", use, used)
    if not branch and any(by_branch := call(pass_rates_by_branch, *scope)):
        _branches(by_branch)


def _branches(rates: dict[str, PassRate]) -> None:
    section("By branch")
    table(
        list(rates)[:50],
        {
            "Branch": lambda name: link("branch", name, name, style="name wraps") if name else "No branch",
            "Pass rate": lambda name: percent(rates[name].passed, rates[name].passed + rates[name].failed),
            "Failed results": lambda name: f"{rates[name].failed:,}",
            "Batches": lambda name: f"{rates[name].batches:,}",
        },
    )


def _figures(rate: PassRate, waits: Waits, hours: MachineHours) -> None:
    ran = rate.passed + rate.failed
    in_service = hours.working + hours.preserved + hours.cleaning + hours.free
    figures(
        figure("Pass rate", percent(rate.passed, ran), f"of {count(ran, 'result')}"),
        figure(
            "Median wait", duration(waits.median_seconds), f"of {count(waits.batches, 'batch', 'batches')}"
        ),
        figure("Longest wait", duration(waits.longest_seconds)),
        figure("Utilisation", percent(hours.working, in_service), "of all machines' time in service"),
        figure("Preserved", percent(hours.preserved, in_service), f"{hours.preserved:,.1f} machine hours"),
    )


def show_reviews(scope: Scope, branch: str | None) -> None:
    reviews = call(review_figures, *scope, branch)
    whole, days = reviews.whole, by_day(reviews)
    if not whole.verdicts:
        empty(
            "No verdicts in these days",
            "Confirming or correcting a diagnosis shows how far it can be trusted.",
        )
        return
    figures(
        figure("Verdicts by people", f"{whole.verdicts:,}"),
        _agreement("the rules", whole.rules_confirmed, whole.rules_corrected),
        _agreement("the agent", whole.agent_confirmed, whole.agent_corrected),
        figure("Time to triage", duration(whole.median_seconds), "median, from failure to verdict"),
    )
    judged = {
        "Confirmed": (days.rules_confirmed + days.agent_confirmed, "green"),
        "Corrected": (days.rules_corrected + days.agent_corrected, "amber"),
    }
    waited = {"Median": (days.median_seconds / 3600, "blue")}
    with st.grid(2):
        chart("Agreement", "diagnoses", days, judged, form=COUNT)
        chart("Time to triage", "median hours", days, waited, lines=True)


def _agreement(who: str, confirmed: int, corrected: int) -> Markup:
    reviewed = confirmed + corrected
    return figure(f"Agreed with {who}", percent(confirmed, reviewed), f"of {reviewed:,} reviewed")
