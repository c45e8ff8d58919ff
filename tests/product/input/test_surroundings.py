"""Folders, names and locales as people have them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.git_project import GitProject
from tests.support.pool_desk import Desk
from tests.support.sshd import ssh_lab  # noqa: F401
from tests.support.suites import write_suite
from tests.support.yards import archived, run_suite
from testyard.core.sections.pools import PoolSettings
from testyard.core.settings import find_config
from testyard.evaluation.folders import find_summary
from testyard.installation import open_yard
from testyard.machines.inventory_files import read_inventory
from testyard.suites.files import load_suite
from testyard.suites.plan import Plan
from testyard_base.errors import BadInput
from testyard_base.yaml_files import load_model

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.parametrize("name", ["why?", "100%41", "my hôme #1"])
def test_the_store_is_inside_a_home_of_any_name(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TESTYARD_HOME", str(tmp_path / name))
    open_yard().store.close()
    assert list(tmp_path.iterdir()) == [tmp_path / name]
    assert (tmp_path / name / "testyard.db").stat().st_size


def test_the_configuration_is_found_from_within_its_repository_and_no_further(tmp_path, monkeypatch):
    (inside := tmp_path / "project/src/deep").mkdir(parents=True)
    (tmp_path / "testyard.yaml").touch()
    monkeypatch.chdir(inside)
    assert find_config() is None
    project = GitProject(tmp_path / "project")
    assert find_config() is None
    (project.folder / "testyard.yaml").touch()
    assert find_config() == project.folder / "testyard.yaml"
    monkeypatch.setattr(os, "getuid", lambda: project.folder.stat().st_uid + 1)
    assert find_config() is None


@pytest.mark.parametrize(("name", "shown"), [(b"caf\xc3\xa9.log", "café.log"), (b"caf\xe9.log", "caf�.log")])
def test_json_names_a_file_that_the_locale_cannot(name, shown, tmp_path, cli):
    (tmp_path / os.fsdecode(name)).write_text("write failed: No space left on device\n")
    done = cli("diagnose", os.fsdecode(name), "--json", **ASCII_LOCALE)
    assert json.loads(done.stdout)["evidence"][0]["file"] == shown


def test_output_to_a_full_disk_is_an_error_without_a_traceback(tmp_path):
    (tmp_path / "a.tap").write_text("1..1\nok 1\n")
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "testyard", "triage", tmp_path]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode
    assert done.stderr.startswith("testyard: No space left on device") and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name:\N{NO-BREAK SPACE}nightly\nsuites: unit\n", "no-break spaces"),
        ("name: every night\nsuites: unit\n", "letters, digits"),
    ],
)
def test_a_refusal_says_what_to_change(text, words, tmp_path):
    (tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(BadInput, match=words):
        load_model(tmp_path / "plan.yaml", Plan)


def test_a_choice_matches_in_any_letter_case_and_other_values_stay_as_written(tmp_path):
    suite = load_suite(write_suite(tmp_path, preserve="On failure", owner="On failure"))
    assert (suite.preserve, suite.owner) == ("on_failure", "On failure")
    assert PoolSettings.model_validate({"driver": "SSH", "machines": ["db-1"]}).driver == "ssh"


def test_no_test_runs_while_the_archive_cannot_be_written(make_yard, tmp_path, cli):
    (tmp_path / "file").touch()
    desk = Desk(make_yard(archive={"url": str(tmp_path / "file/archive")}))

    done = cli("run", write_suite(tmp_path, setup=f"touch {tmp_path}/ran"))
    desk.ask()

    assert (done.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "the archive cannot be written" in done.stderr
    assert desk.admit() == []


@pytest.mark.parametrize("saved", [{"\n": "\r"}, {" ": "\N{NO-BREAK SPACE}"}])
def test_a_log_from_a_serial_console_or_a_web_page_is_diagnosed(saved, tmp_path, cli):
    log = "starting\nwrite failed: No space left on device\nshutting down\n"
    (tmp_path / "app.log").write_bytes(log.translate(str.maketrans(saved)).encode())
    report = json.loads(cli("diagnose", "app.log", "--json").stdout)
    assert report["verdict"] == "infrastructure"


def test_a_name_typed_on_macos_is_the_same_name(tmp_path):
    typed = "mu\N{COMBINING DIAERESIS}nchen"
    (tmp_path / "lab.csv").write_text(f"name,address,labels\n{typed}-1,10.0.0.1,{typed}\n", "utf-8")
    (machine,) = read_inventory(tmp_path / "lab.csv", "lab")[0]["lab"]
    suite = load_suite(write_suite(tmp_path, project=typed, labels=typed))
    assert (machine.name, machine.labels) == ("münchen-1", ("münchen",))
    assert (suite.project, suite.cast()["main"].labels) == ("münchen", ["münchen"])


def test_a_baseline_that_no_gate_could_compare_with_is_refused(yard, tmp_path):
    baseline = json.loads((Path(__file__).parents[3] / "evaluation/baselines/locate.json").read_text())
    baseline["results"][0]["metrics"]["region_recall"] = float("nan")
    (tmp_path / "baseline.json").write_text(json.dumps(baseline))
    with pytest.raises(BadInput, match="region_recall: should be a finite number"):
        find_summary(yard.settings, str(tmp_path / "baseline.json"))


@pytest.mark.ssh
def test_machines_and_pools_may_be_named_in_any_script(ssh_lab, make_yard, tmp_path):  # noqa: F811
    (machine,) = ssh_lab.add()
    yard = make_yard(pools={"münchen": ssh_lab.pool(machines={"测试机-1": machine.address})})
    suite = write_suite(tmp_path, pool="münchen", setup="echo $TESTYARD_MACHINE")

    (batch,) = run_suite(yard, suite).batches

    assert batch.outcome == "passed"
    assert archived(yard, batch.id, "测试机-1/setup.log") == "测试机-1\n"
