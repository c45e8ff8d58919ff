"""`testyard demo` as a new user meets it: installed outside the checkout, from a wheel."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS, browser, settled  # noqa: F401
from tests.support.git_project import GitProject
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.airflow, pytest.mark.timeout(1800)]
ROOT = Path(__file__).parents[2]


def uv(*arguments):
    program = shutil.which("uv", path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(
        [program or pytest.skip("no uv; `make setup` installs it"), "--quiet", *arguments], check=True
    )


@pytest.fixture
def source(tmp_path):
    """The project's files, in a repository of their own."""
    listed = subprocess.check_output(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True)
    project = GitProject(tmp_path / "source")
    for name in (name for name in listed.split("\0") if (ROOT / name).is_file()):
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, project.folder / name)
    project.commit({})
    return project.folder


class Demo:
    def __init__(self, folder, requirement):
        uv("venv", "--python", sys.executable, folder / "venv")
        pinned = ["--constraints", ROOT / "requirements.txt"]
        uv("pip", "install", "--python", folder / "venv", *pinned, requirement)
        self.command, self.folder = [folder / "venv/bin/testyard", "demo"], folder
        unwanted = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if name not in unwanted}

    def start(self, *options):
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [*self.command, *options], cwd=self.folder, env=self.env, stdout=output, stderr=output
            )

    def said(self):
        return (self.folder / "output").read_text()

    def has_finished_the_nightly(self):
        assert self.process.poll() is None, self.said()
        return self.said().count("Ctrl-C stops") == 2

    def processes(self):
        """Whatever is running that it started, however detached."""
        home, found = self.env["TESTYARD_HOME"], []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd().startswith(home):
                    found.append(process)
        return found

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(120)


def check_findings(output):
    assert "waiting for machines" in output
    assert re.search(r"replication: passed", output)
    assert re.search(r"storage: infrastructure error.*tries other machines(?s:.*)storage: passed", output)
    clusters = dict(re.findall(r"^Cluster \d+ (.*)\n +(.*?) \(rules", output, re.MULTILINE))
    assert len(clusters) == 6, output
    expected = {
        r"25 tests.*CorruptRecord": "product bug",
        r"3 tests.*IndexError": "product bug",
        r"1 test,.*SIGSEGV in page_split, page.c:10": "product bug",
        r"1 test,.*jam": "flaky",
        r"Infrastructure": "infrastructure",
    }
    for pattern, verdict in expected.items():
        assert [found for title, found in clusters.items() if re.search(pattern, title)] == [verdict], output
    assert re.search(r"page_split \(\) at native/page.c:10\n.*page_insert", output)
    assert any("compaction" in title for title in clusters)


@pytest.mark.browser
def test_a_wheel_runs_the_demo_to_the_release_of_a_machine(source, tmp_path, browser):  # noqa: F811
    uv("build", "--wheel", "--out-dir", tmp_path / "dist", source)
    demo = Demo(tmp_path, next((tmp_path / "dist").glob("*.whl")))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        demo.env |= {
            f"TESTYARD_PORTS__{name}": str(busy.getsockname()[1]) for name in ("WORKBENCH", "API", "AIRFLOW")
        }
        demo.start()
        try:
            wait_for(demo.has_finished_the_nightly, seconds=1200, every=1)
            check_findings(demo.said())
            check_it_is_closed(demo)
            second = subprocess.run(demo.command, env=demo.env, capture_output=True, text=True)
            assert second.returncode == 2 and "already running" in second.stderr
            review_and_release(browser, re.search(r"Workbench +(\S+)", demo.said())[1])
        finally:
            status = demo.stop()
    assert status == 0
    wait_for(lambda: not demo.processes(), seconds=20)


def check_it_is_closed(demo):
    sockets = [each for process in demo.processes() for each in connections(process)]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    api, airflow = (re.search(rf"{name} +(http://[\d.:]+)", demo.said())[1] for name in ("API", "Airflow"))
    assert httpx.get(f"{api}/api/v1/batches", timeout=60).status_code == 401
    assert httpx.get(f"{airflow}/api/v2/dags", timeout=60).status_code == 401


def connections(process):
    try:
        return process.net_connections()
    except psutil.Error:
        return []


def review_and_release(browser, link):  # noqa: F811
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(PATIENCE_MS)
    page.goto(link)
    settled(page).get_by_role("link", name=re.compile("^compaction")).first.click()
    expect(page.get_by_text("store.py").first).to_be_visible()
    settled(page).get_by_role("button", name=re.compile("Release local-")).click()
    page.get_by_role("button", name="Clean and release").click()
    expect(page.get_by_text(re.compile(r"Released local-\d"))).to_be_visible()
    page.close()
