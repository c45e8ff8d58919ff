"""Tests: their history, their flakiness, and quarantine."""

from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, one_of, paged, search_box
from streamlit_app.components.batches import result_notes
from streamlit_app.components.markup import address, h, inside, link, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    empty,
    figure,
    figures,
    heading,
    revision,
    section,
    side_by_side,
    table,
    tone_of,
)
from streamlit_app.components.words import clock, count, duration, percent, sentence, when
from streamlit_app.session import actor, call, linked, may
from testyard.triage.quarantine import end_quarantine, quarantine_test
from testyard.triage.recent_runs import RECENT
from testyard.triage.results import (
    CatalogueEntry,
    RatedTest,
    Record,
    Result,
    Sort,
    list_test_runs,
    list_tests,
    show_test,
)

VIEWS = {"all": "All", "flaky": "Flaky", "quarantined": "Quarantined"}
SORTS = {
    Sort.FAILURES: "Most failures in 30 days",
    Sort.FLAKES: "Most flakes",
    Sort.DURATION: "Slowest first",
    Sort.NAME: "By name",
}
NONE_YET = {
    "all": ("No tests yet", "Every test that a report names is listed here."),
    "flaky": ("No flaky tests", "A test is flaky once it has passed and failed on one commit."),
    "quarantined": (
        "No test is in quarantine",
        "A quarantined test still runs, but its failure fails no batch.",
    ),
}
LENGTHS = {14 * 86400: "2 weeks", 3 * 86400: "3 days", 7 * 86400: "1 week", 30 * 86400: "30 days"}


def main() -> None:
    if test_id := linked("test"):
        _test(call(show_test, test_id))
        return
    heading("Tests", f"Rates are of each test's last {RECENT} results")
    with side_by_side():
        view = choice("view", VIEWS)
        text = search_box("Search test names", "text")
        sort = one_of("sort", SORTS, "Newest first") or Sort.NEWEST
    asked = (None, None, text, view == "flaky", view == "quarantined")
    with paged("tests", lambda cursor: call(list_tests, *asked, cursor, 20, sort), asked, sort) as tests:
        if not tests:
            empty(*(["No test matches"] if text else NONE_YET[view]))
            return
        table(
            tests,
            {
                "Test": _named,
                "Last result": _last_result,
                "Pass rate": lambda test: percent(test.lately.runs - test.lately.failures, test.lately.runs),
                "Flake rate": lambda test: percent(test.lately.flakes, test.lately.runs),
                "Takes": lambda test: duration(test.duration),
            },
            wide="Test",
        )


def _named(test: RatedTest) -> tuple[Markup, ...]:
    until = test.quarantined_until
    quarantine = until and (f"quarantined, owned by {test.quarantine_owner}, ends ", when(until))
    return link("test", test.id, test.name), aside(
        test.suite, test.flakes and count(test.flakes, "flake"), quarantine
    )


def _last_result(test: RatedTest) -> object:
    status, batch_id = test.lately.last_status, test.lately.last_batch_id
    return link("batch", batch_id, badge(status)) if status and batch_id else "—"


def _standing(test: CatalogueEntry) -> Markup:
    flaky = badge(count(test.flakes, "flake"), "amber") if test.flakes else None
    return h("span.row", flaky, test.quarantined_until and badge("quarantined", "grey"))


def _test(record: Record) -> None:
    test = record.test
    with side_by_side():
        heading(test.name, _standing(test), aside(test.suite, test.file), back=("tests", "Tests"))
        if may(test.project):
            _quarantine(test)
    if test.quarantined_until:
        reason = sentence(test.quarantine_reason or "")
        callout(
            "grey",
            f"In quarantine, owned by {test.quarantine_owner}. It ends ",
            when(test.quarantined_until),
            f". {reason}",
        )
    figures(
        figure(
            "Pass rate",
            percent(record.runs - record.failures, record.runs),
            f"of {count(record.runs, 'recent run')}",
        ),
        figure("Failures", record.failures, tone="red" if record.failures else ""),
        figure(
            "Flakes",
            record.flakes,
            test.last_flake_at and ("last ", when(test.last_flake_at)),
            "amber" if record.flakes else "",
        ),
        figure("Takes", duration(test.duration)),
    )
    _runs(test)


def _runs(test: CatalogueEntry) -> None:
    section("Runs", "The strip goes from oldest to newest")
    with paged("runs", lambda cursor: call(list_test_runs, test.id, cursor, 30), test.id) as runs:
        show(h("div.strip", map(_square, reversed(runs))))
        table(
            runs,
            {
                "Result": lambda run: badge(run.status),
                "Batch": lambda run: link("batch", run.batch_id),
                "When": lambda run: when(run.at),
                "Revision": lambda run: revision(run.branch, run.commit),
                "Failure": result_notes,
                "Took": lambda run: duration(run.duration),
            },
            wide="Failure",
        )


def _square(run: Result) -> Markup:
    state = "on a sick machine" if run.sick else "flaky" if run.rerun == "passed" else run.status
    return inside(address("batch", run.batch_id), style=tone_of(state), title=f"{clock(run.at)}: {state}")


def _quarantine(test: CatalogueEntry) -> None:
    seen = (test.id, test.version)
    with actions.asking("Renew quarantine" if test.quarantined_until else "Quarantine", test.id) as form:
        reason = form.text("Why?", test.quarantine_reason or "")
        owner = form.text("Who will mend it?", test.quarantine_owner or actor().name)
        seconds = form.one_of("For how long?", LENGTHS)
        form.submit(
            "Quarantine", lambda: call(quarantine_test, *seen, owner(), reason(), seconds()), "Quarantined."
        )
    if test.quarantined_until:
        actions.button(
            "End quarantine", seen, lambda: call(end_quarantine, *seen), "Its failures count again."
        )


main()
