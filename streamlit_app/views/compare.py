"""Compare: what changed between two runs, commits or branches."""

from collections import defaultdict

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import following
from streamlit_app.components.address_bar import dropdown
from streamlit_app.components.branches import branch_names
from streamlit_app.components.markup import address, h, inside, joined, link, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    commit,
    empty,
    figure,
    figures,
    heading,
    muted,
    section,
    side_by_side,
    table,
)
from streamlit_app.components.words import count, sentence, spoken
from streamlit_app.session import call
from testyard.insights.commits import CommitRange
from testyard.insights.comparison import ChangedTest, ComparedCause, Comparison, Side, compare

SHOWN_TESTS, SHOWN_CAUSES = 100, 50


def main() -> None:
    heading("Compare", "Choose branches, or type a commit, a tag or a run's number")
    project = st.query_params.get("project", "").strip() or None
    branches = branch_names(project)
    with side_by_side():
        a, b = dropdown("a", branches, "A: before"), dropdown("b", branches, "B: after")
        st.button("Swap", icon=":material/swap_horiz:", on_click=_swap, args=(a, b), disabled=not (a and b))
    if not (a and b):
        empty("Choose two things to compare", "B is judged against A.")
        return
    following.slowly()
    found = call(compare, a, b, project)
    show(_side("A", found.a), _side("B", found.b))
    _gaps(found)
    figures(
        figure("Newly failing", f"{len(found.newly_failing):,}", tone="red" if found.newly_failing else ""),
        figure("Still failing", f"{len(found.still_failing):,}"),
        figure("Fixed", f"{len(found.fixed):,}", tone="green" if found.fixed else ""),
        figure("No result in B", f"{len(found.no_result):,}", tone="amber" if found.no_result else ""),
        figure("Much slower", f"{len(found.slower):,}"),
        figure("Added", f"{len(found.added):,}", f"{len(found.removed):,} removed"),
    )
    _by_cause("Newly failing", found.newly_failing, found.causes)
    _by_cause("Still failing", found.still_failing, found.causes)
    _by_cause("No result in B", found.no_result, found.causes)
    _by_cause("Fixed", found.fixed, found.causes)
    _others(found)
    for span in found.ranges:
        _commits(span)


def _swap(a: str, b: str) -> None:
    st.query_params.update(a=b, b=a)


def _side(letter: str, side: Side) -> Markup:
    name = commit(side.name) if side.kind == "commit" else side.name
    runs = side.kind != "run" and joined((link("submission", id, f"run {id}") for id in side.runs[-3:]), ", ")
    return h(
        "div.row",
        h("b", f"{letter}: ", link("submission", side.name, f"run {name}") if side.kind == "run" else name),
        aside(
            side.kind != "commit" and commit(side.commit),
            f"{side.passed:,} passed, {side.failed:,} failed",
            runs and (runs, len(side.runs) > 3 and f" and {len(side.runs) - 3} more"),
        ),
    )


def _gaps(found: Comparison) -> None:
    for cause in found.causes:
        if cause.stopped:
            callout(
                "red",
                f"In B, this stopped {', '.join(cause.stopped)}: ",
                link("cluster", cause.id, cause.title),
            )
    suites = defaultdict(list)
    for gap in found.gaps:
        suites[gap.side, gap.why].append(
            f"{gap.suite} [{gap.configuration}]" if gap.configuration else gap.suite
        )
    if suites:
        said = (
            h("div", f"In {side.upper()}, {', '.join(names)} {why}.") for (side, why), names in suites.items()
        )
        callout("amber", said)


def _by_cause(title: str, tests: list[ChangedTest], causes: list[ComparedCause]) -> None:
    if not tests:
        return
    groups = defaultdict(list)
    for test in tests:
        groups[test.cluster_id].append(test)
    known = {cause.id: cause for cause in causes}
    section(title, count(len(tests), "test"))
    largest = sorted(groups.items(), key=lambda group: (not group[0], -len(group[1])))
    show(_cause(known.get(id or 0), members) for id, members in largest[:SHOWN_CAUSES])
    if len(largest) > SHOWN_CAUSES:
        show(_more(len(largest) - SHOWN_CAUSES))


def _cause(cause: ComparedCause | None, tests: list[ChangedTest]) -> Markup:
    if cause:
        title = inside(address("cluster", cause.id, batch=tests[0].batch_id), cause.title, style="name wraps")
    else:
        title = h("b", "Passed in A")
    verdict = cause and cause.verdict and muted(spoken(cause.verdict))
    return h("div.group", h("div.row", title, verdict), _listed(tests))


def _listed(tests: list[ChangedTest]) -> Markup:
    lines = [_test(test) for test in tests[:SHOWN_TESTS]]
    hidden = len(tests) > SHOWN_TESTS and _more(len(tests) - SHOWN_TESTS)
    rest = lines[3:] and h(
        "details", h("summary.muted", count(len(tests) - 3, "more test")), lines[3:], hidden
    )
    return h("div", lines[:3], rest)


def _more(number: int) -> Markup:
    return aside((f"And {number:,} more, which ", h("span.mono", "testyard compare --json"), " lists."))


def _test(test: ChangedTest) -> Markup:
    slower = (
        test.before == test.after == "passed" and f"{test.before_seconds:.1f} s → {test.after_seconds:.1f} s"
    )
    return h(
        "div.row",
        link("test", test.test_id, test.test, style="wraps"),
        aside(
            test.suite,
            "; ".join(test.configurations),
            slower,
            test.after == "skipped" and "skipped",
            not test.before and test.cluster_id and "no result in A",
            not test.after and test.cluster_id and "failed in A",
        ),
        test.flaky and badge("flaky"),
        test.quarantined and badge("quarantined", "grey"),
    )


def _others(found: Comparison) -> None:
    for title, tests in {"Much slower": found.slower, "Added": found.added, "Removed": found.removed}.items():
        if tests:
            section(title, count(len(tests), "test"))
            show(_listed(tests))


def _commits(span: CommitRange) -> None:
    if span.problem:
        section("Commits")
        show(muted("They cannot be listed. ", sentence(span.problem)))
        return
    section("Commits", joined([f"{span.ahead:,} only in B", span.behind and f"{span.behind:,} only in A"]))
    if span.commits:
        columns = {
            "Commit": lambda each: commit(each.commit, span.repository),
            "Subject": lambda each: each.subject,
        }
        table(span.commits, columns | {"Author": lambda each: each.author}, wide="Subject")
    if span.ahead > len(span.commits):
        show(muted(f"These are the newest {len(span.commits)}."))


main()
