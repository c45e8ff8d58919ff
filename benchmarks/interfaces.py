"""Times each feature through each interface, in a lab of a usual size and in one ten times as large.

    python -m benchmarks.interfaces [PATTERN]

Times are CPU seconds, the lesser of two tries. A command is a new process, and the API a running one. The
API's time is what the server spends on the remote command's requests. No worker runs.
"""

import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.lab import USUAL, Lab
from benchmarks.timing import Clock, cpu_clock, page_timer, process_seconds
from tests.support.api import http_client, new_token
from tests.support.evaluations import codemap
from tests.support.model_server import ModelServer
from tests.support.waiting import free_port, wait_for

TESTYARD = str(Path(sys.executable).with_name("testyard"))
SCALES, TRIES = (1, 10), 2
INTERFACES = ("command", "remote command", "API", "page")


@dataclass(frozen=True)
class Feature:
    name: str
    command: str = ""
    page: str | None = None
    get: str = ""  # for a feature that has no command
    remote: bool = True
    model: bool = False  # a scripted one
    status: int = 0


# What only reads comes first, so that it sees the lab as it was built.
FEATURES = [
    Feature("suites", "suites"),
    Feature("batches", "batch list", "batches"),
    Feature("a batch", "batch show {large_batch}", "batches?batch={large_batch}"),
    Feature("a submission", get="/submissions/{nightly}", page="batches?submission={nightly}"),
    Feature("results", "test results {large_batch}"),
    Feature("log search", get="/batches/{large_batch}/log/matches?name={log}&pattern=error"),
    Feature("machines", "pool list", "machines"),
    Feature("queue", "pool queue"),
    Feature("holds", "pool holds"),
    Feature("inbox", "cluster list", ""),
    Feature("a cluster", "cluster show {large_cluster}", "cluster?cluster={large_cluster}"),
    Feature("verdict search", "cluster search 'product bug'"),
    Feature("known issues", "known-issue list", "known_issues"),
    Feature("known-issue preview", "known-issue preview {large_cluster} --error StorageError"),
    Feature("test search", "test list test_77", "tests"),
    Feature("flaky tests", "test list --flaky"),
    Feature("a test's history", "test history {test_id}", "tests?test={test_id}"),
    Feature("merge requests", "merge-request list", "merge_requests"),
    Feature("tasks", "task list", "tasks"),
    Feature("notifications", "outbox list --state delivered", "notifications?view=delivered"),
    Feature("audit", get="/audit", page="audit"),
    Feature("pass rates", get="/insights/pass-rates?days=90", page="insights?period=90"),
    Feature("utilisation", get="/insights/utilisation?days=90"),
    Feature("reviews", get="/insights/reviews?days=90", page="insights?period=90&tab=Triage"),
    Feature("model spend", get="/insights/spend?days=90", page="insights?period=90&tab=Agents"),
    Feature("gauges", get="/gauges"),
    Feature("select", "select HEAD~ HEAD --repo code --suite s0"),
    Feature("knowledge", "knowledge '{question}' --project db"),
    Feature("eval show", "eval show 2", "evaluation?run=2"),
    Feature("eval compare", "eval compare 1 2 --latency 1000", remote=False),
    Feature("eval run", "eval run cases --no-model", remote=False),
    Feature("triage", "triage report.xml", remote=False),
    Feature("evidence", "evidence test.log", remote=False),
    Feature("diagnose", "diagnose test.log", remote=False),
    Feature("locate", "locate code '{question}'", remote=False),
    Feature("simulate", "pool simulate trace.csv --machines 32", remote=False),
    Feature("verdict", "cluster verdict {cluster_id} --as test_bug"),
    Feature("bulk verdicts", "cluster verdict {clusters} --as product_bug"),
    Feature("hold", "pool hold {running} --reason why"),
    Feature("release", "pool release {running}"),
    Feature("bisection start", "bisect {regression}"),
    Feature("catalogue import", "catalogue import tests.csv --suite s1{turn}"),
    Feature("upload", "upload report.xml --suite large --project db --branch main --log test.log"),
    Feature("submit a suite", "submit s1"),
    Feature("submit a plan", "submit nightly --plan"),
    Feature("inventory import", "pool import machines{turn}.csv --pool new{turn}"),
    Feature("run", "run copy.yaml", remote=False, status=1),
    Feature("task start", "task start '{question}' --suite s0 --detach", model=True),
    Feature("codemap", "codemap project 'How does add work?' --project db", remote=False, model=True),
]


@dataclass(frozen=True)
class Site:
    """A lab, and its API."""

    lab: Lab
    local: dict[str, str]  # the environment of a command
    remote: dict[str, str]
    client: httpx.Client
    server_clock: Clock

    def run(self, feature: Feature, turn: int, env: dict[str, str]) -> None:
        command = [TESTYARD, *shlex.split(feature.command.format(**self.lab.arguments(turn)))]
        done = subprocess.run(command, cwd=self.lab.folder, env=env, capture_output=True, text=True)
        assert done.returncode == feature.status and "Traceback" not in done.stderr, (command, done.stderr)

    def times(self, feature: Feature, turn: int) -> dict[str, float]:
        took, arguments = {}, self.lab.arguments(turn)
        if feature.command:
            [took["command"]] = spent(lambda: self.run(feature, turn, self.local), children_seconds)
        if feature.command and feature.remote:
            took["remote command"], took["API"] = spent(
                lambda: self.run(feature, TRIES + turn, self.remote), children_seconds, self.server_clock
            )
        if path := feature.get.format(**arguments):
            [took["API"]] = spent(lambda: self.client.get(path).raise_for_status(), self.server_clock)
        if feature.page is not None:
            took["page"] = page_timer(self.lab.yard, feature.page.format(**arguments), cpu_clock())()
        return took


def spent(action: Callable[[], object], *clocks: Clock) -> list[float]:
    began = [clock() for clock in clocks]
    action()
    return [clock() - start for clock, start in zip(clocks, began, strict=True)]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def site(lab: Lab, variables: dict[str, str]) -> Iterator[Site]:
    local = {**os.environ, **lab.yard.settings.environment(), **variables}
    local.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    port, token = free_port(), new_token(lab.yard)
    url, quiet = f"http://127.0.0.1:{port}", dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    client = http_client(url, token)

    def answers() -> bool:
        with suppress(httpx.ConnectError):
            return client.get("/me").is_success
        return False

    def clock() -> float:
        times = server.cpu_times()
        return process_seconds(server.pid) + times.children_user + times.children_system

    with psutil.Popen([TESTYARD, "api", "--port", str(port)], env=local, **quiet) as server:
        try:
            wait_for(answers)
            yield Site(lab, local, local | {"TESTYARD_SERVER": url, "TESTYARD_TOKEN": token}, client, clock)
        finally:
            server.terminate()


def show(feature: Feature, sites: list[Site]) -> None:
    tries = [[each.times(feature, turn) for turn in range(TRIES)] for each in sites]
    cells = [
        "".join(f"{min(took[name] for took in size):8.3f}" if name in size[0] else " " * 8 for size in tries)
        for name in INTERFACES
    ]
    print(f"{feature.name:22}{'  '.join(cells)}".rstrip(), flush=True)


def compare(labs: list[Lab], pattern: str) -> None:
    print("Usual:", ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in USUAL.items()))
    print(f"{'Usual and tenfold':22}{'  '.join(name.rjust(16) for name in INTERFACES)}")
    with ModelServer(lambda request: codemap() if "tools" in request else {"paths": []}) as model:
        for with_model in (False, True):
            chosen = [each for each in FEATURES if each.model == with_model and re.search(pattern, each.name)]
            with ExitStack() as stack:
                variables = model.env if with_model else {}
                sites = [stack.enter_context(site(lab, variables)) for lab in labs if chosen]
                for feature in chosen:
                    show(feature, sites)


def main(pattern: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare([Lab(Path(folder, str(scale)), scale) for scale in SCALES], pattern)


if __name__ == "__main__":
    main(*sys.argv[1:])
