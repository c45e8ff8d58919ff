"""Triage's pages with a million results over 90 nights, against a hundredth of that. In milliseconds.

    python -m benchmarks.triage_lists [SMALL_STORE_URL LARGE_STORE_URL]

Both stores end with the same night, so each page shows as much, and only the history behind it differs.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable

from sqlalchemy import select

from diagnosis_agent.report import Verdict
from tests.support.nights import DEVELOPER, add_batch, crashed, passed
from testyard.triage import details, inbox, known_issues, past_verdicts, results, tables, verdicts
from testyard.triage.cases import Case, Status
from testyard.triage.clusters import Seen
from testyard.triage.intake import take_in
from testyard.yard import Yard, open_yard

TESTS, NIGHTS, CAUSES = 11_112, 90, 60


def cases(night: int) -> list[Case]:
    """Each night, a third of the causes are new and as many are fixed. One never is."""
    found = [passed(f"test_{number}") for number in range(TESTS)]
    for cause in (0, *range(night * CAUSES // 3 + 1, night * CAUSES // 3 + CAUSES)):
        word = "".join(chr(97 + int(digit)) for digit in str(cause))
        for number in range(cause * 5, cause * 5 + 5):
            found[number] = crashed(
                f"test_{number}", f"KeyError: '{word}'", f"db/{word}.py:4: in get\n    get()"
            )
    return found


def fill(url: str | None, home: str, first_night: int) -> Yard:
    os.environ["TESTYARD_HOME"] = home
    os.environ.update({"TESTYARD_STORE": url} if url else {})
    yard = open_yard()
    for night in range(first_night, NIGHTS):
        with yard.store.write() as conn:
            conn.execute(tables.intakes.update().values(at=tables.intakes.c.at - 86400))
        take_in(yard, add_batch(yard, commit=f"c{night}"), cases(night))
        judged = [
            Seen(each.id, each.version) for each in inbox.list_clusters(yard, DEVELOPER, limit=10).items
        ]
        verdicts.give_verdicts(yard, DEVELOPER, judged, Verdict.PRODUCT_BUG)
    return yard


def calls(yard: Yard) -> dict[str, Callable[[], object]]:
    with yard.store.read() as conn:
        first = select(tables.failures).where(tables.failures.c.position == 1)
        failure = conn.execute(first.order_by(tables.failures.c.id.desc()).limit(1)).one()
    who, batch, cluster, test = (yard, DEVELOPER), failure.batch_id, failure.cluster_id, failure.test_id
    # The small store has one night, so lists of nights are asked for one row in both.
    return {
        "night at a glance": lambda: inbox.night_at_a_glance(*who),
        "inbox": lambda: inbox.list_clusters(*who),
        "inbox, filtered": lambda: inbox.list_clusters(
            *who, inbox.Filter(suite="unit", branch="main", text="key")
        ),
        "all clusters": lambda: inbox.list_clusters(*who, inbox.Filter(inbox.View.ALL)),
        "cluster": lambda: details.show_cluster(*who, cluster),
        "cluster's tests": lambda: details.list_cluster_tests(*who, cluster),
        "cluster's batches": lambda: details.list_sightings(*who, cluster, limit=1),
        "batch's clusters": lambda: details.list_batch_clusters(*who, batch),
        "batch's results": lambda: results.list_results(*who, batch, Status.PASSED),
        "tests": lambda: results.list_tests(*who),
        "tests by name": lambda: results.list_tests(*who, text="test_77"),
        "flaky tests": lambda: results.list_tests(*who, flaky=True),
        "test": lambda: results.show_test(*who, test),
        "test's runs": lambda: results.list_test_runs(*who, test, limit=1),
        "known issues": lambda: known_issues.list_known_issues(*who),
        "past verdicts": lambda: past_verdicts.search_verdicts(*who, "KeyError"),
    }


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()  # not CPU time, which would miss a database server's
    call()
    return (time.perf_counter() - start) * 1000


def main(small_url: str | None = None, large_url: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = calls(fill(small_url, one, NIGHTS - 1)), calls(fill(large_url, other, 0))
        for name in small:
            few, many = map(
                min, zip(*((timed(small[name]), timed(large[name])) for _ in range(30)), strict=True)
            )
            print(f"{name:20} {few:7.2f} {many:7.2f}   ratio {many / few:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
