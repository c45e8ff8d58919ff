"""What a person is told when things are not as they may think."""

import json

from tests.support.git_project import GitProject
from tests.support.suites import RED, write_suite
from tests.support.yards import run_suite
from testyard.batches.submit import Submission, submit
from testyard.cli import narration
from testyard.core.actor import SYSTEM
from testyard.foreground import Foreground
from testyard.machines.maintenance import drain_machine


def narrator(yard, monkeypatch):
    monkeypatch.setattr(narration, "EXPLAIN_EVERY_SECONDS", 0)
    return narration.Narrator(lambda use_case, *args, **kwargs: use_case(yard, SYSTEM, *args, **kwargs))


def test_a_run_names_the_edits_that_it_leaves_out(tmp_path, cli):
    project = GitProject(tmp_path / "project", {"a.py": "", "b.py": ""})
    write_suite(project.folder, repository=".")
    project.commit({})
    suite = write_suite(project.folder, repository=".", timeout="6m")  # read from the tree, so not left out
    assert "uncommitted" not in cli("run", suite).stderr

    for name in ("a.py", "b.py"):
        (project.folder / name).write_text("edited")
    assert "without your uncommitted changes to a.py and 1 more" in cli("run", suite).stderr


def test_a_failed_run_says_where_to_look_and_what_it_has_kept(tmp_path, cli):
    done = cli("run", write_suite(tmp_path, command=RED, preserve="on_failure"))
    assert "`testyard cluster show 1`" in done.stdout
    assert "`testyard pool release 1`" in done.stdout


def test_a_wait_that_only_a_person_can_end_is_explained_once(make_yard, tmp_path, monkeypatch, capsys):
    yard = make_yard(pools={"local": {"machines": 1}})
    drain_machine(yard, SYSTEM, "local-1")
    running = Foreground(yard, SYSTEM, write_suite(tmp_path), Submission(""))
    telling, told = narrator(yard, monkeypatch), []

    def look():
        for _ in range(2):
            telling.tell(running.submission_id)
        told.append(capsys.readouterr().err)
        running.interrupted = "still waiting" in "".join(told)

    running.run(look)
    assert "".join(told).count("(1 offline: see `testyard pool list`)") == 1


def test_a_submission_that_nobody_takes_up_says_what_it_needs(yard, home, monkeypatch, capsys):
    write_suite(home / "suites")
    narrator(yard, monkeypatch).tell(submit(yard, SYSTEM, Submission("suite")).id)
    assert "testyard up" in capsys.readouterr().err


def test_the_doctor_does_not_count_machines_that_are_out_of_service(make_yard, tmp_path, cli):
    broken = tmp_path / "broken"
    broken.touch()
    health = f"test $TESTYARD_MACHINE != local-1 || test ! -e {broken}"
    yard = make_yard(pools={"local": {"machines": 3, "health": health}})
    drain_machine(yard, SYSTEM, "local-3")
    run_suite(yard, write_suite(tmp_path))
    broken.unlink()

    found = {each["subject"]: each for each in json.loads(cli("doctor", "--json").stdout)}

    assert found["pool local"]["level"] == "warning"
    assert found["pool local"]["text"].startswith("1 of 3 ")
    assert "`testyard pool return local-1`" in found["machine local-1"]["text"]
    assert "is drained" in found["machine local-3"]["text"]


def test_a_cluster_names_the_other_batches_that_met_it(yard, tmp_path, cli):
    run_suite(yard, write_suite(tmp_path, command=RED, matrix={"ENGINE": ["row", "column"]}))
    assert "Also met by batch 2;" in cli("cluster", "show", 1, "--batch", 1).stdout


def test_a_batch_says_why_its_hold_was_refused(make_yard, tmp_path, cli):
    yard = make_yard(pools={"local": {"machines": 1, "holds": {"share": 0}}})
    run_suite(yard, write_suite(tmp_path, command=RED, preserve="on_failure"))
    (refusal,) = (line for line in cli("batch", "show", 1).stdout.splitlines() if "hold.refused" in line)
    assert refusal.partition("hold.refused")[2].strip()


def test_a_run_credits_a_known_issue_and_not_the_rules(yard, tmp_path, cli):
    suite = write_suite(tmp_path, command=RED)
    run_suite(yard, suite)
    cli("known-issue", "save", 1, "--as", "test-bug", "--ticket", "T-1", "--owner", "storage")
    assert "test bug (known issue 1)" in cli("run", suite).stdout
