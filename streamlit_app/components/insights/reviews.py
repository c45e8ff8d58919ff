"""How soon people rule on failures, and how often they agree with the diagnosis."""

import streamlit as st
from markupsafe import Markup

from streamlit_app.components.charts import COUNT, Scope, by_day, chart
from streamlit_app.components.parts import (
    empty,
    figure,
    figures,
)
from streamlit_app.components.words import duration, percent
from streamlit_app.session import call
from testyard.insights.reviews import review_figures


def show_reviews(scope: Scope) -> None:
    reviews = call(review_figures, *scope)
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
