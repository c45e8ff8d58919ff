import pytest

from tests.support.suites import GREEN, RED, junit, reporting, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import archived, machine_states, run_suite
from testyard.batches.cancel import cancel_batch
from testyard.batches.queries import list_batches
from testyard.batches.states import Step
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.machines.cleaning import clean
from testyard.machines.duties import probe_machines
from testyard.machines.reserving import admit
from testyard.pipeline.advance import advance
from testyard.pipeline.rescue import rescue_evidence, return_machine
from testyard_base.errors import Conflict


@pytest.mark.parametrize(
    ("keys", "outcome", "reason"),
    [
        ({"command": f"{GREEN}; exit 2"}, "failed", "exited with status 2"),
        ({"command": reporting(failed=["a"])}, "failed", "1 of 1 tests failed"),
        ({"command": reporting()}, "no_results", "no tests"),
        ({"command": reporting(skipped=["a"])}, "no_results", "every test was skipped"),
        ({"command": "kill -SEGV $$"}, "no_results", "status 139"),
        ({"command": "true", "setup": GREEN}, "no_results", "report.xml is stale"),
        ({"command": f"{GREEN}; touch -d yesterday report.xml"}, "no_results", "stale"),
        ({"command": f"{GREEN}; truncate -s -5 report.xml"}, "no_results", "report.xml"),
        ({"reports": ["report.xml", "other.xml"]}, "no_results", "no report matches other.xml"),
        ({"command": f"{GREEN}; mkfifo a.xml", "reports": ["*.xml"]}, "no_results", "a.xml is a pipe"),
        ({"command": f"{GREEN}; ln -s no a.xml", "reports": ["**/*.xml"]}, "no_results", "a.xml is a broken"),
        ({"command": f"({RED}); mv report.xml 'a\n.xml'; {GREEN}", "reports": ["*.xml"]}, "failed", "1 of"),
        (
            {"command": f"{GREEN}; gzip <report.xml | head -c -4 >a.xml.gz", "reports": ["*.xml*"]},
            "no_results",
            "a.xml.gz is damaged",
        ),
        ({"setup": "exit 4"}, "no_results", "setup command exited with status 4"),
        ({"command": f"{GREEN}; sleep 600", "timeout": "1s"}, "timed_out", "still running"),
    ],
)
def test_what_is_never_a_pass(keys, outcome, reason, yard, tmp_path):
    (batch,) = run_suite(yard, write_suite(tmp_path, **keys)).batches
    assert batch.outcome == outcome
    assert reason in batch.reason


def test_a_requested_test_without_a_result_is_not_a_pass(yard, tmp_path):
    (batch,) = run_suite(yard, write_suite(tmp_path), tests=["t::a", "t::gone"]).batches
    assert (batch.outcome, batch.reason) == ("no_results", "no result for t::gone")


def test_a_report_left_outside_the_working_folder_by_an_earlier_run_is_stale(yard, tmp_path):
    (tmp_path / "old.xml").write_text(junit(passed=["a"]))
    result = run_suite(yard, write_suite(tmp_path, command="true", reports=[str(tmp_path / "old.xml")]))
    assert (result.outcome, result.counts["passed"]) == ("no_results", 0)


def test_an_infrastructure_error_is_retried_a_bounded_number_of_times_on_other_machines(make_yard, tmp_path):
    sick = tmp_path / "sick"
    sick.mkdir()
    yard = make_yard(pools={"local": {"machines": 4, "health": f"test ! -e {sick}/$TESTYARD_MACHINE"}})

    result = run_suite(
        yard, write_suite(tmp_path, command=f"touch {sick}/$TESTYARD_MACHINE; {RED}", retries=1)
    )

    assert result.outcome == "infrastructure_error"
    retry, first = list_batches(yard, SYSTEM).items
    assert (first.retried_by, retry.retry_of, retry.first_wait) == (retry.id, first.id, first.first_wait)
    assert len(list(sick.iterdir())) == 2
    assert machine_states(yard) == ["free", "free", "quarantined", "quarantined"]


@pytest.mark.parametrize("by", ["person", "worker"])
def test_machines_keep_the_files_that_cannot_be_archived_until_they_can(by, make_yard, tmp_path, home):
    archive = tmp_path / "archive"
    pools = {"local": {"machines": 4, "health": {"rest": "1s"}}}
    yard = make_yard(archive={"url": str(archive)}, batches={"unreachable_grace": "1s"}, pools=pools)
    spoil = f"rm -r {archive}/batches; echo 'a file where a folder should be' >{archive}/batches"

    result = run_suite(yard, write_suite(tmp_path, command=f"{spoil}; {GREEN}", retries=0))

    assert result.outcome == "infrastructure_error"
    assert machine_states(yard).count("quarantined") == 1
    with pytest.raises(Conflict, match="--discard"):
        return_machine(yard, SYSTEM, "local-1")
    assert list((home / "machines").rglob("report.xml"))

    (archive / "batches").unlink()
    if by == "person":
        return_machine(yard, SYSTEM, "local-1")
    wait_for(lambda: (rescue_evidence(yard), probe_machines(yard), clean(yard)) and is_all_free(yard))
    assert "<testcase" in archived(yard, result.batches[0].id, "local-1/files/report.xml")


def is_all_free(yard):
    return machine_states(yard) == ["free"] * 4


def test_files_that_defeat_a_sound_archive_are_not_left_on_machine_after_machine(yard, tmp_path, monkeypatch):
    def fail(*arguments):
        raise ValueError("nobody foresaw this file")

    monkeypatch.setattr("machine_pool.control.MachineControl.fetch_logs", fail)
    assert run_suite(yard, write_suite(tmp_path)).outcome == "infrastructure_error"
    assert machine_states(yard).count("quarantined") == 1


@pytest.mark.parametrize(
    ("mischief", "outcome"),
    [
        ('rm -r "$PWD"', "no_results"),
        ('rm -r "$PWD"; touch "$PWD"', "no_results"),
        (r"""echo kept >"$(printf '\377%.0s' $(seq 48)).txt"; touch '../logs/a b.log' """, "passed"),
    ],
)
def test_a_batchs_own_fault_keeps_its_output_and_costs_no_machine(mischief, outcome, yard, tmp_path):
    suite = write_suite(tmp_path, command=f"echo said; {GREEN}; {mischief}", artifacts=["*.txt"])
    run_suite(yard, suite)
    (batch,) = list_batches(yard, SYSTEM).items
    assert (batch.outcome, machine_states(yard)) == (outcome, ["free"] * 4)
    assert archived(yard, batch.id, "local-1/test.log") == "said\n"


def test_a_cancelled_batchs_files_are_not_cleaned_away_uncopied(yard, home):
    write_suite(home / "suites", command="sleep 600")
    (batch_id,) = submit(yard, SYSTEM, Submission("suite")).batch_ids
    advance(yard, batch_id, Step.ADMIT)
    admit(yard)
    assert advance(yard, batch_id, Step.WATCH).step is Step.WATCH
    (home / "archive").write_text("a file where a folder should be")
    cancel_batch(yard, SYSTEM, batch_id)
    assert advance(yard, batch_id).state == "cancelled"
    assert machine_states(yard).count("quarantined") == 1
