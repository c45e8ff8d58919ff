"""Charts by day, each with its table as a download."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from streamlit_app.components import downloads
from streamlit_app.components.markup import h, show
from streamlit_app.components.parts import empty, muted, side_by_side
from testyard.insights.exports import to_csv
from testyard.insights.period import Daily, Period

Scope = tuple[str | None, Period]
"""A project, or all of them, and the days to chart."""

COUNT = ",d"
FILLS = {
    "red": "#dc4c46",
    "amber": "#e9a425",
    "green": "#3aa56b",
    "blue": "#5b84ea",
    "violet": "#9470dd",
    "grey": "#c3cad5",
}


def by_day(figures: Daily[Any]) -> pd.DataFrame:
    return pd.DataFrame([{"day": day, **vars(each)} for day, each in figures.days.items()])


def export(name: str, table: pd.DataFrame) -> None:
    file = f"testyard-{name.lower().replace(' ', '-')}.csv"
    downloads.button("CSV", file, lambda _: to_csv(table), f"csv-{name}")


def chart(
    title: str,
    unit: str,
    table: pd.DataFrame,
    series: Mapping[str, tuple[pd.Series[Any], str]],
    *,
    lines: bool = False,
    form: str = ",.3~r",
) -> None:
    """`series` has each one's values and tone, for the table's days. They are stacked bars, or else lines."""
    with st.container(border=True, gap="xsmall"):
        with side_by_side():
            show(h("div.row", h("b", title), muted(unit)))
            export(title, table)
        drawn = pd.DataFrame(
            {"day": table["day"], **{name: values.astype(float) for name, (values, _) in series.items()}}
        )
        tones = {name: tone for name, (_, tone) in series.items()}
        points = drawn.melt("day", var_name="series").dropna()
        if points.empty:
            empty("Nothing to chart")
            return
        spec = _spec(list(table["day"].unique()), tones, lines, form)
        st.vega_lite_chart(points, spec, height=220, alt=f"{title}, {unit}")


def _spec(days: list[str], tones: Mapping[str, str], lines: bool, form: str) -> dict[str, Any]:
    labelled = days[:: -(len(days) // 8 + 1)]
    day_axis = {"labelAngle": 0, "values": labelled, "labelExpr": "utcFormat(toDate(datum.value), '%-d %b')"}
    colours = {"domain": list(tones), "range": [FILLS[tone] for tone in tones.values()]}
    legend = {"orient": "bottom", "title": None, "offset": 4, "padding": 0} if len(tones) > 1 else None
    return {
        "mark": {"type": "line", "point": True} if lines else {"type": "bar"},
        "transform": [{"calculate": f"indexof({json.dumps(list(tones))}, datum.series)", "as": "layer"}],
        "padding": {"top": 6, "bottom": 0},
        "encoding": {
            "x": {
                "field": "day",
                "type": "ordinal",
                "title": None,
                "scale": {"domain": days},
                "axis": day_axis,
            },
            "y": {
                "field": "value",
                "type": "quantitative",
                "title": None,
                "axis": {"format": form, "tickCount": 4, **({"tickMinStep": 1} if form == COUNT else {})},
                "scale": {"zero": not (lines and "%" in form)},
            },
            "color": {"field": "series", "scale": colours, "legend": legend},
            **({} if lines else {"order": {"field": "layer"}}),
            "tooltip": [
                {"field": "day"},
                {"field": "series"},
                {"field": "value", "type": "quantitative", "format": form},
            ],
        },
    }
