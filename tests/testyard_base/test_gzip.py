import gzip
import json

import pytest

from failure_analysis.reports.reading import read_reports
from tests.support.suites import GREEN, junit, write_suite
from tests.support.yards import machine_states, run_suite
from testyard.batches.files import list_files
from testyard.core.actor import SYSTEM


@pytest.mark.parametrize(
    ("command", "start", "filling"),
    [
        ("triage", b"ok 1\n", b"\n"),
        ("triage", b"<testsuite>", b'<testcase name="a"/>'),
        ("evidence", b"", b"a"),
        ("diagnose", b"", b"\0"),
        ("eval selection", b"", b"\n"),
    ],
)
def test_a_bomb_of_ten_gigabytes_is_refused(command, start, filling, tmp_path, cli):
    member = gzip.compress(filling * (10_000_000 // len(filling)))
    with (tmp_path / "bomb.gz").open("wb") as file:
        file.writelines([gzip.compress(start), *[member] * 1_000])

    done = cli(*command.split(), "bomb.gz", "--json")

    assert (done.returncode, done.stdout) == (2, "")
    assert "bomb.gz" in done.stderr and "gzip bomb" in done.stderr


def test_a_large_log_that_is_stuck_on_one_line_is_no_bomb(tmp_path, cli):
    log = b"still waiting for the lock\n" * 2_000_000 + b"Segmentation fault (core dumped)\n"
    (tmp_path / "log.gz").write_bytes(gzip.compress(log))
    assert json.loads(cli("evidence", "log.gz", "--json").stdout)["ranges"][0][1] == 2_000_001


def test_a_large_report_of_equal_failures_is_no_bomb(tmp_path):
    message = " ".join(f"at frame{number}(Engine.java:{number})" for number in range(150))
    report = junit(failed=[f"test_{number}" for number in range(10_000)], message=message)
    (tmp_path / "report.xml.gz").write_bytes(gzip.compress(report.encode()))
    found = read_reports([tmp_path])
    assert (found.counts.failed, found.problems) == (10_000, [])


def test_a_log_that_was_being_rotated_costs_neither_the_result_nor_the_machine(yard, tmp_path):
    command = f"seq 100000 | gzip | head -c 3000 >app.log.gz; {GREEN}"

    (batch,) = run_suite(yard, write_suite(tmp_path, command=command, logs=["*.gz"])).batches

    (log,) = (file for file in list_files(yard, SYSTEM, batch.id).items if file.name.endswith(".gz"))
    lines = gzip.decompress(yard.archive.local(log.key).read_bytes()).decode().splitlines()
    assert (batch.outcome, lines[:1000]) == ("passed", [str(number + 1) for number in range(1000)])
    assert "cannot be read" in lines[-1]
    assert machine_states(yard) == ["free"] * 4
