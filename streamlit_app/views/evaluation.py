"""Evaluation runs side by side, one against another, and down to a single case."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from streamlit_app import session
from streamlit_app.components import evaluations
from streamlit_app.components.address_bar import paged
from streamlit_app.components.evaluations import change, number, run_link, run_state
from streamlit_app.components.markup import address, h, inside, joined
from streamlit_app.components.parts import badge, callout, empty, heading, muted, section, table
from streamlit_app.components.trials import show_trial
from streamlit_app.components.words import count, dollars, duration, sentence, spoken, when
from testyard.evaluation.comparing import QUALITY, CaseChange
from testyard.evaluation.records import Overview, Result
from testyard.evaluation.review import compare_evaluations, get_evaluation, list_evaluations

SIDE_BY_SIDE = 4
CASES_SHOWN = 500


def main() -> None:
    if (run_id := session.linked("evaluation")) is None:
        _all_runs()
    elif case_id := st.query_params.get("case"):
        show_trial(run_id, case_id, session.linked("repeat") or 1, session.linked("baseline"))
    else:
        _one_run(run_id)


def _all_runs() -> None:
    heading("Evaluation", "Whether a new model, prompt or tool made the agents better, and at what cost")
    with paged("evaluations", lambda cursor: session.call(list_evaluations, cursor)) as runs:
        if not runs:
            empty("No runs yet", "Start one with ", h("span.mono", "testyard eval run CASES"), ".")
            return
        table(
            runs,
            {
                "Run": run_link,
                "Label": lambda run: joined([run.config.label, run.config.held_out and "held out"]),
                "Model": lambda run: run.config.model or muted("none"),
                "Cases": lambda run: len(run.config.cases),
                "State": run_state,
                "Generation": lambda run: dollars(run.generation.dollars),
                "Judging": lambda run: dollars(run.judging.dollars),
                "Started": lambda run: when(run.config.started_at),
            },
        )
    evaluations.show_quality_against_cost(runs)
    section("Side by side")
    ids = [run.config.id for run in runs]
    chosen = st.multiselect("Runs", ids, ids[:SIDE_BY_SIDE], "Run {}".format, label_visibility="collapsed")
    if chosen:
        evaluations.show_side_by_side([run for run in runs if run.config.id in chosen])


def _one_run(run_id: int) -> None:
    run = session.call(get_evaluation, run_id)
    config = run.config
    about = [
        config.label,
        config.model or "no model",
        count(len(config.cases), "case"),
        when(config.started_at),
    ]
    heading(f"Run {run_id}", run_state(run), h("span", joined(about)), back=("evaluation", "Evaluation"))
    baseline = _choose_baseline(run, session.call(list_evaluations, limit=50).items)
    changes = {}
    if baseline:
        found = session.call(compare_evaluations, run_id, baseline.config.id)
        changes = {case.case: case for case in found.cases}
        if found.notes:
            callout("amber", " ".join(map(sentence, found.notes[:12])))
        if found.passed:
            callout("green", f"Passed every gate, against run {baseline.config.id}.")
        else:
            listed = h("ul", (h("li", sentence(failure)) for failure in found.failures[:12]))
            callout(
                "red",
                h("b", f"Failed {count(len(found.failures), 'gate')}, against run {baseline.config.id}"),
                listed,
            )
    section("Cases", f"The first {CASES_SHOWN}, failures first" if run.done > CASES_SHOWN else None)
    table(
        sorted(run.results, key=lambda result: (not result.error, result.case))[:CASES_SHOWN],
        {
            "Case": lambda result: _case_link(run, result, baseline),
            "Score": _headline,
            "Tokens": lambda result: f"{result.generation.tokens:,}",
            "Time": lambda result: duration(result.seconds),
            "Notes": lambda result: _notes(result, changes.get(result.case)),
        },
        wide="Notes",
    )
    section("Scores and costs")
    evaluations.show_side_by_side([baseline, run] if baseline else [run])


def _choose_baseline(run: Overview, runs: Sequence[Overview]) -> Overview | None:
    """By default, the latest earlier run of the same cases."""
    others = {each.config.id: each for each in runs if each.config.id != run.config.id}
    alike = (
        place
        for place, other in enumerate(others.values())
        if other.finished and other.config.id < run.config.id and other.config.cases == run.config.cases
    )
    if not others:
        return None
    chosen = st.selectbox("Compare with", list(others), next(alike, None), "Run {}".format, width=260)
    return others[chosen] if chosen else None


def _case_link(run: Overview, result: Result, baseline: Overview | None) -> Markup:
    beside = {"baseline": baseline.config.id} if baseline and result.case in baseline.config.cases else {}
    target = address("evaluation", run.config.id, case=result.case, repeat=result.repeat, **beside)
    return h(
        "span",
        inside(target, result.case, style="name"),
        run.config.repeat > 1 and muted(f" #{result.repeat}"),
    )


def _headline(result: Result) -> Markup:
    name = next(name for name in QUALITY if name in result.metrics and name != "rubric_coverage")
    return h("span", number(result.metrics[name]), " ", muted(name.replace("_", " ")))


def _notes(result: Result, changed: CaseChange | None) -> Markup:
    moved = (each for each in (changed.quality if changed else ()) if abs(each.loss) >= 0.0005)
    return h(
        "div.row",
        result.error and h("span.toned.red", sentence(result.error)),
        bool(result.judge_errors) and badge(count(result.judge_errors, "judge error"), "amber"),
        (h("span", muted(spoken(each.name)), " ", change(each)) for each in moved),
    )


main()
