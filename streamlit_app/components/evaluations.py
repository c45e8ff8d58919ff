"""Evaluation runs' scores and costs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st
from markupsafe import Markup

from streamlit_app.components.address_bar import choice
from streamlit_app.components.markup import h, link
from streamlit_app.components.parts import badge, muted, section, side_by_side, table
from streamlit_app.components.words import count, dollars, duration, spoken
from testyard.evaluation.comparing import QUALITY, Change
from testyard.evaluation.records import Cost, Overview, Spread

COSTS: dict[str, Callable[[Cost], float | None]] = {
    "tokens": lambda cost: cost.prompt_tokens + cost.completion_tokens,
    "dollars": lambda cost: cost.dollars,
    "seconds": lambda cost: cost.seconds,
}


def run_link(run: Overview) -> Markup:
    return link("evaluation", run.config.id, f"Run {run.config.id}", style="name")


def run_state(run: Overview) -> Markup:
    marks = [
        not run.finished and badge(f"{run.done} of {run.trials} done", "blue"),
        bool(run.failed) and badge(f"{run.failed} failed", "red"),
        bool(run.judge_errors) and badge(count(run.judge_errors, "judge error"), "amber"),
    ]
    return h("span.row", marks if any(marks) else badge("done", "green"))


def number(value: float | None) -> str:
    return "—" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3f}"


def spread(found: Spread | None) -> Markup:
    if found is None or found.deviation is None:
        return h("span", number(found.mean if found else None))
    return h(
        "span", number(found.mean), " ", muted(f"± {found.deviation:.3f}, least {number(found.minimum)}")
    )


def change(found: Change) -> Markup:
    gap = found.after - found.before
    if abs(gap) < 0.0005:
        return muted("same")
    return h(f"span.toned.{'red' if found.loss > 0 else 'green'}", "+" if gap > 0 else "-", number(abs(gap)))


def show_side_by_side(runs: Sequence[Overview]) -> None:
    """A column for each run."""
    rows: dict[str, Callable[[Overview], object]] = {
        "Model": lambda run: run.config.model or muted("none"),
        "Judges": lambda run: ", ".join(judge.model for judge in run.config.judges) or muted("none"),
        "Trials": lambda run: h("span.row", run.trials, run_state(run)),
    }
    for name in dict.fromkeys(name for run in runs for name in run.metrics):
        rows[spoken(name)] = partial(_metric, name)
    rows["Judges' agreement with people"] = _agreement
    rows["Generation"] = lambda run: cost(run.generation)
    rows["Judging"] = lambda run: cost(run.judging)
    columns = {f"Run {run.config.id}": partial(_cell, rows, run) for run in runs}
    table(rows, {"": lambda name: name, **columns})


def cost(spent: Cost) -> Markup:
    lines = [
        f"{spent.prompt_tokens:,} prompt tokens",
        f"{spent.cached_tokens:,} cached, {spent.uncached_tokens:,} uncached",
        f"{spent.completion_tokens:,} completion, in {count(spent.calls, 'call')}",
    ]
    money = "No known price" if spent.dollars is None else dollars(spent.dollars)
    return h(
        "div", f"{money} · {duration(spent.seconds)}", (h("div.muted", line) for line in lines if spent.calls)
    )


def show_quality_against_cost(runs: Sequence[Overview]) -> None:
    having = Counter(name for name in QUALITY for run in runs if name in run.metrics)
    measured = [name for name, _ in having.most_common()]
    if not measured:
        return
    section("Quality against cost")
    with side_by_side():
        quality = st.selectbox(
            "Quality", measured, format_func=spoken, label_visibility="collapsed", width=260
        )
        unit = choice("cost", {name: spoken(name) for name in COSTS})
    points = [
        {
            "run": f"Run {run.config.id}",
            "model": run.config.model or "none",
            "quality": run.metrics[quality].mean,
            "cost": spent / run.done,
        }
        for run in runs
        if quality in run.metrics and (spent := COSTS[unit](run.generation)) is not None
    ]
    st.vega_lite_chart(points, _scatter(spoken(quality), f"{spoken(unit)} for an answer"), height=320)


def _scatter(quality: str, unit: str) -> dict[str, Any]:
    axes = {
        "x": {
            "field": "cost",
            "type": "quantitative",
            "title": unit,
            "axis": {"tickCount": 8, "format": ",.3~r"},
        },
        "y": {"field": "quality", "type": "quantitative", "title": quality, "axis": {"tickCount": 5}},
    }
    dots = {
        "mark": {"type": "circle", "size": 130, "opacity": 0.9, "tooltip": True},
        "encoding": {
            "color": {"field": "model", "title": "Model", "legend": {"orient": "bottom"}},
            "detail": {"field": "run"},
        },
    }
    names = {
        "mark": {"type": "text", "align": "left", "dx": 9, "dy": -7},
        "encoding": {"text": {"field": "run"}},
    }
    return {"encoding": axes, "layer": [dots, names]}


def _metric(name: str, run: Overview) -> Markup:
    return spread(run.metrics.get(name))


def _cell(rows: dict[str, Callable[[Overview], object]], run: Overview, name: str) -> object:
    return rows[name](run)


def _agreement(run: Overview) -> object:
    if (agreed := run.agreement) is None:
        return "—"
    kappa = "" if agreed.kappa is None else f", kappa {agreed.kappa:.2f}"
    return h("span", f"{agreed.share:.0%} ", muted(f"on {count(agreed.leaves, 'leaf', 'leaves')}{kappa}"))
