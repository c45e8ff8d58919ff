"""One answer to one case of an evaluation, with all that explains its scores."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from failure_analysis.diagnosis import Diagnosis
from streamlit_app import session
from streamlit_app.components import actions
from streamlit_app.components.evaluations import cost, number
from streamlit_app.components.markup import address, h, inside, link, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    commit,
    facts,
    figure,
    figures,
    folded,
    heading,
    muted,
    prose,
    refusals_shown,
    rows,
    section,
    table,
)
from streamlit_app.components.words import sentence, spoken
from testyard.evaluation.cases import CodeCase, DiagnosisCase, KnowledgeCase
from testyard.evaluation.records import Answer, Cost, Result, Vote
from testyard.evaluation.regions import Region
from testyard.evaluation.review import JudgedLeaf, Trial, get_trial, score_leaf

FIGURES_IN_A_ROW = 7


def show_trial(run_id: int, case_id: str, repeat: int, baseline_id: int | None) -> None:
    trial = session.call(get_trial, run_id, case_id, repeat)
    case, answer = trial.case, trial.answer
    others = (
        inside(
            address("evaluation", run_id, case=case_id, repeat=n, baseline=baseline_id or ""), f"repeat {n}"
        )
        for n in range(1, trial.repeats + 1)
        if n != repeat
    )
    heading(
        case.id,
        badge(case.kind),
        isinstance(case, CodeCase) and commit(case.commit),
        case.labelled_by and h("span", f"Labelled by {case.labelled_by}"),
        link("task", answer.task_id) if answer and answer.task_id else None,
        others,
        back=(address("evaluation", run_id), f"Run {run_id}"),
    )
    show(prose(case.question))
    if not baseline_id or baseline_id == run_id:
        _answered(run_id, repeat, trial)
        return
    for column, (id, nth, name) in zip(
        st.columns(2, gap="large"),
        [(run_id, repeat, "This run"), (baseline_id, 1, "The baseline")],
        strict=True,
    ):
        with column, refusals_shown():
            section(name, link("evaluation", id, f"Run {id}"))
            _answered(id, nth, session.call(get_trial, id, case_id, nth))


def _answered(run_id: int, repeat: int, trial: Trial) -> None:
    case, answer = trial.case, trial.answer
    if answer is None:
        return callout("blue", "This case has not been answered yet.")
    if answer.error:
        callout("red", sentence(answer.error))
    if trial.result:
        _scores(trial.result)
    if isinstance(case, CodeCase):
        _code(run_id, repeat, trial, answer)
    elif isinstance(case, KnowledgeCase):
        _knowledge(case, answer)
    else:
        _diagnosis(case, answer)
    return show(folded("Log", trial.log))


def _scores(result: Result) -> None:
    each = [figure(spoken(name), number(value)) for name, value in result.metrics.items()]
    for first in range(0, len(each), FIGURES_IN_A_ROW):
        figures(*each[first : first + FIGURES_IN_A_ROW])
    generation, judging = (
        Cost.of(result.generation, result.seconds),
        Cost.of(result.judging, result.judging.seconds),
    )
    show(facts({"Generation": cost(generation), "Judging": judging.calls and cost(judging)}))


def _code(run_id: int, repeat: int, trial: Trial, answer: Answer) -> None:
    if found := trial.regions:
        section("Regions")
        named = {
            "Core, found": _listed(found.found, "green"),
            "Core, missed": _listed(found.missed, "red"),
            "Predicted, on core": _listed(found.on_core, "green"),
            "Predicted, on optional": _listed(found.on_optional, "grey"),
            "Predicted, astray": _listed(found.astray, "amber"),
        }
        show(facts(named))
    if answer.text:
        section("Answer")
        show(h("div.output", answer.text))
    if trial.leaves:
        section("Rubric", "Your own scores measure the judges.")
    for judged in rows(f"leaves-{run_id}", trial.leaves, lambda judged: judged.leaf.id):
        show(_leaf(judged))
        if answer.text and session.may(trial.project):
            subject = (run_id, trial.case.id, repeat, judged.leaf.id)
            for label, met in (("Met", True), ("Not met", False)):
                mark = partial(session.call, score_leaf, run_id, trial.case.id, judged.leaf.id, met, repeat)
                actions.button(label, subject, mark, "Your score is saved.")


def _listed(regions: Sequence[Region], tone: str) -> list[Markup]:
    return [h(f"div.mono.toned.{tone}", str(region)) for region in regions]


def _leaf(judged: JudgedLeaf) -> Markup:
    leaf = judged.leaf
    people = (h("div.row", _met(score), muted(person)) for person, score in judged.people.items())
    place = aside(leaf.id, " > ".join(leaf.under), f"weight {leaf.weight:g}")
    return h("div", h("b", leaf.requirement), place, map(_vote, judged.votes), people)


def _vote(vote: Vote) -> Markup:
    said = "\n".join(
        [*(f"Evidence: {quote}" for quote in vote.evidence), *(f"Reply: {r}" for r in vote.replies)]
    )
    return folded((_met(vote.score), " ", muted(vote.judge), " ", vote.reasoning or vote.error), said)


def _met(score: int | None) -> Markup:
    return badge(*{1: ("met", "green"), 0: ("not met", "red"), None: ("judge error", "amber")}[score])


def _knowledge(case: KnowledgeCase, answer: Answer) -> None:
    def outcome(path: str) -> Markup:
        if path in answer.invalid_paths:
            return badge("no such document", "red")
        if path in answer.documents:
            return badge("found", "green") if path in case.relevant else badge("astray", "amber")
        return badge("missed", "red") if path in case.relevant else muted("left out")

    section("Documents", f"Relevant from grade {case.threshold}")
    paths = dict.fromkeys(
        [*answer.documents, *answer.invalid_paths, *case.relevance, *answer.previous_documents]
    )
    columns: dict[str, Callable[[str], object]] = {
        "Document": partial(h, "span.mono"),
        "Grade": lambda p: case.relevance.get(p, "—"),
        "Outcome": outcome,
    }
    before = {f"In run {answer.previous_run}": lambda p: "chosen" if p in answer.previous_documents else ""}
    table(paths, {**columns, **(before if answer.previous_run else {})}, wide="Document")


def _diagnosis(case: DiagnosisCase, answer: Answer) -> None:
    section("Verdicts", f"People said: {case.verdict.label}")
    given = [("Agent", answer.diagnosis if answer.model else None), ("Rules", answer.rules)]
    reports: list[tuple[str, Diagnosis]] = [(who, report) for who, report in given if report]
    table(
        reports,
        {
            "By": lambda each: each[0],
            "Verdict": lambda each: badge(
                each[1].verdict, "green" if each[1].verdict is case.verdict else "red"
            ),
            "Confidence": lambda each: f"{each[1].confidence:.2f}",
            "Summary": lambda each: each[1].summary,
            "Citations": lambda each: [
                h("div.mono", f"{c.file}:{c.first}-{c.last}") for c in each[1].evidence
            ],
        },
        wide="Summary",
    )
