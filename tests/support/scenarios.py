"""One list of scenarios, which both Airflow and `testyard run` must bring to the same outcomes."""

import textwrap
from typing import NamedTuple

from tests.support.git_project import GitProject
from tests.support.suites import GREEN, RED, write_suite


class Scenario(NamedTuple):
    outcome: str
    reason: str
    counts: dict
    keys: dict


def scenarios(folder):
    project = GitProject(folder / "project", {"greeting": "hello\n"})
    once = folder / "broke-a-machine"
    roles = {
        "server": {"count": 2, "command": "touch up; exec sleep 600", "ready": "test -e up"},
        "client": {"command": f"set -- $TESTYARD_HOSTS_SERVER; test $# = 2 && {GREEN}"},
    }
    build = {"command": "tr a-z A-Z <greeting >shouted", "outputs": ["shouted"]}
    # The first machine to run this breaks, in a way that the pool's health command notices.
    breaks = textwrap.dedent(f"""
        if mkdir {once} 2>/dev/null; then touch {once}/$TESTYARD_MACHINE; {RED}; fi
        {GREEN}""")
    source = {"repository": str(project.folder)}
    return {
        "green": Scenario("passed", "", {"passed": 1}, {}),
        "red": Scenario("failed", "1 of 2 tests failed", {"passed": 1, "failed": 1}, {"command": RED}),
        "hang": Scenario(
            "timed_out", "still running after 2s", {}, {"command": "sleep 600", "timeout": "2s"}
        ),
        "silent": Scenario("no_results", "no report matches report.xml", {}, {"command": "true"}),
        "roles": Scenario("passed", "", {"passed": 1}, {"roles": roles}),
        "built": Scenario(
            "passed",
            "",
            {"passed": 1},
            {**source, "build": build, "command": f"grep HELLO shouted && {GREEN}"},
        ),
        "unbuilt": Scenario(
            "build_failed", "status 7", {}, {**source, "build": build | {"command": "exit 7"}}
        ),
        "sick": Scenario("passed", "", {"passed": 1}, {"command": breaks}),
    }


NAMES = ("green", "red", "hang", "silent", "roles", "built", "unbuilt", "sick")


def install(home, folder):
    """Writes the scenarios' suites, and returns them with the configuration that they need."""
    found = scenarios(folder)
    for name, scenario in found.items():
        write_suite(home / "suites", name, **scenario.keys)
    health = f"test ! -e {folder}/broke-a-machine/$TESTYARD_MACHINE"
    return found, {"pools": {"local": {"machines": 4, "health": health}}}


def check(scenario, batch):
    assert batch.outcome == scenario.outcome, batch
    assert scenario.reason in batch.reason
    assert {status: count for status, count in (batch.counts or {}).items() if count} == scenario.counts
