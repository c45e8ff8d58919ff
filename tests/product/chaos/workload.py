"""Suites whose true outcome is known from their design, and a seeded list of orders for them.

Every command leaves marks in a file that Testyard knows nothing of. It also locks a file named for its
machine, for as long as any of its processes lives, so a second owner leaves a `clash` mark.
"""

import random
from dataclasses import dataclass, field

from tests.support.suites import write_suite

PROJECTS = ("db", "web")
RESOURCES = {"analyser": 1, "switch": 1, "licence": 2}

PRELUDE = """\
mark() { echo "$1 $TESTYARD_BATCH $TESTYARD_MACHINE $job $(date +%s.%N)" >>"$MARKS/marks"; }
[ ! -e report.xml ] || job=rerun
exec 7>>"$MARKS/$TESTYARD_MACHINE.lock"
flock -n 7 || mark clash
mark start
echo "batch $TESTYARD_BATCH begins"
"""


def job(name, command):
    return f"job={name}\n{PRELUDE}{command}"


def report(error=None):
    """Two tests, of which `error` fails one. Their duration is the batch's id, so a mix-up shows."""
    failure = f"<failure message='{error}'/>" if error else ""
    cases = (
        f"<testcase classname='t' name='{name}' time='$TESTYARD_BATCH'>{body}</testcase>"
        for name, body in (("a", ""), ("b", failure))
    )
    return f'echo "<testsuite>{"".join(cases)}</testsuite>" >report.xml; mark reported'


def red(error):
    return f"sleep 1; echo 'ERROR: {error}'; {report(error)}; exit 1"


@dataclass(frozen=True)
class Design:
    weight: int
    outcome: str | None  # None: it runs until it is cancelled
    results: str  # the status of each test
    command: str
    keys: dict = field(default_factory=dict)


GREEN, RED = "passed passed", "failed passed"
SERVERS = {"count": 2, "command": job("server", "touch up; sleep 3000"), "ready": "test -e up"}
BUILD = {"command": job("build", "sleep 1; echo made >program"), "outputs": ["program"]}
FLAKY = f"if [ $job = rerun ]; then {report()}; else {report('TimeoutError: no leader')}; fi"


def using(*resources):
    marks = "".join(f"mark unit-{name}-$TESTYARD_RESOURCE_{name.upper()}; " for name in resources)
    return Design(1, "passed", GREEN, f"{marks}sleep 1; {report()}", {"resources": list(resources)})


DESIGNS = {
    "green": Design(10, "passed", GREEN, f"sleep 1; {report()}"),
    "slow": Design(3, "passed", GREEN, f"sleep 8; {report()}"),
    "daemon": Design(2, "passed", GREEN, f"setsid sleep 3000 & {report()}"),
    "replicated": Design(
        3, "passed", GREEN, f"sleep 2; {report()}", {"roles": {"server": SERVERS, "client": {}}}
    ),
    "built": Design(2, "passed", GREEN, f"grep made program && {report()}", {"build": BUILD}),
    "unbuildable": Design(
        1, "build_failed", "", report(), {"build": BUILD | {"command": job("build", "exit 2")}}
    ),
    "corrupt": Design(2, "failed", RED, red("CorruptRecord: bad checksum in page 7")),
    "refused": Design(2, "failed", RED, red("ConnectionRefusedError: the replica is not listening")),
    "preserved": Design(1, "failed", RED, red("KeyError: tenant"), {"preserve": "on_failure"}),
    "flaky": Design(1, "failed", RED, FLAKY, {"reruns": 1}),
    "red-exit-0": Design(1, "failed", RED, report("AssertionError: 2 != 3")),
    "green-exit-3": Design(1, "failed", GREEN, f"{report()}; exit 3"),
    "hang": Design(1, "timed_out", GREEN, f"{report()}; sleep 3000", {"timeout": "8s"}),
    "no-report": Design(1, "no_results", "", "sleep 1"),
    "analysed": using("analyser", "switch", "licence"),
    "switched": using("switch", "analyser"),
    "licensed": using("licence"),
    "loan": Design(
        2, "passed", "", "mark tested", {"setup": job("setup", "setsid sleep 3000 & mark reported")}
    ),
    "endless": Design(1, None, "", "sleep 3000", {"timeout": "1h"}),
}


@dataclass(frozen=True)
class Order:
    design: str
    project: str
    priority: int
    cancel_when: str | None  # the state in which its owner cancels it
    hold: bool


def write_suites(folder, marks):
    for project in PROJECTS:
        for name, design in DESIGNS.items():
            common = {"project": project, "pool": "lab", "env": {"MARKS": str(marks)}, "retries": 5}
            command = job("test", design.command)
            write_suite(folder, f"{project}-{name}", command=command, **common, **design.keys)


def draw_orders(seed, count):
    """Each design comes at least once, if there is room."""
    dice = random.Random(seed)
    names = [*DESIGNS, *dice.choices(list(DESIGNS), [each.weight for each in DESIGNS.values()], k=count)]
    return [_order(dice, name) for name in dice.sample(names[:count], count)]


def _order(dice, name):
    whim = dice.choice(["waiting", "running", "triaging"]) if dice.random() < 0.08 else None
    cancel_when = whim if DESIGNS[name].outcome else "running"
    return Order(name, dice.choice(PROJECTS), dice.choice([0, 0, 10]), cancel_when, dice.random() < 0.08)
