"""Real C programs that crash and hang, read by the real gdb."""

import re
import shutil
import subprocess

import pytest

from machine_pool.control import Job, MachineControl
from machine_pool.debugging import debugger_command
from machine_pool.drivers.link import debugger_script
from machine_pool.drivers.local import LocalShell
from tests.support.pages import signed_in, text, visit
from tests.support.suites import write_suite
from tests.support.yards import archived, run_suite
from testyard.batches.files import list_files
from testyard.batches.timeline import batch_timeline
from testyard.core.actor import SYSTEM
from testyard.diagnoses.probes import run_probe
from testyard.triage.details import list_batch_clusters

pytestmark = pytest.mark.process

SOURCE = r"""
#include <ctype.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
pthread_mutex_t pages = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
pthread_barrier_t both;
int read_page(int *page) { int slot = 42; return page[slot]; }
int key_size(char *key) { return strlen(key); }
void *flush(void *nothing) {
    pthread_mutex_lock(&journal); pthread_barrier_wait(&both); pthread_mutex_lock(&pages);
}
void commit(void) {
    pthread_t thread; pthread_barrier_init(&both, 0, 2); pthread_create(&thread, 0, flush, 0);
    pthread_mutex_lock(&pages); pthread_barrier_wait(&both); pthread_mutex_lock(&journal);
}
int fold(int c) { return tolower(c); }
int unfold(int c) { return toupper(c); }
void search(void) { for (int c = 'a';;) c = unfold(fold(c)); }
int main(int count, char **words) {
    switch (words[1][0]) {
    case 'r': return read_page(0);
    case 'k': return key_size(0);
    case 'c': commit();
    case 's': search();
    }
}
"""
PRINTED = {"start": "^RUN (.+)", "pass": "^PASS (.+)", "fail": "^FAIL (.+)"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not (shutil.which("cc") and shutil.which("gdb")):
        pytest.skip("needs a C compiler and gdb")
    folder = tmp_path_factory.mktemp("native")
    (folder / "db.c").write_text(SOURCE)
    subprocess.run(["cc", "-g", "-w", "-pthread", "db.c", "-o", "db"], cwd=folder, check=True)
    return folder / "db"


def clusters_of(yard, folder, command, **keys):
    suite = write_suite(folder, command=command, reports=[], printed=PRINTED, **keys)
    (batch,) = run_suite(yard, suite).batches
    return batch, {cluster.title: cluster for cluster in list_batch_clusters(yard, SYSTEM, batch.id)}


def test_each_core_is_read_and_given_to_its_tests(program, yard, tmp_path):
    # The first core is removed once the watcher has seen it, as a harness that tidies up would.
    kept = "until ls ../private/cores/[0-9]*[0-9] >/dev/null 2>&1; do sleep 0.1; done"
    server = f"mkdir data; (cd data; {program} read) 2>/dev/null; {kept}; rm -r data"
    victims = "for t in get put; do echo RUN $t; date '+%F %T Connection refused'; echo FAIL $t; done"
    batch, clusters = clusters_of(
        yard, tmp_path, f"{server}; {victims}; echo RUN key; {program} key", timeout="60s", preserve="always"
    )

    server, own = clusters.pop("SIGSEGV in read_page, db.c:8"), clusters.pop("SIGSEGV in key_size, db.c:9")
    assert not clusters
    assert server.tests == server.diagnosis.crash.victims == ["suite::get", "suite::put"]
    assert (own.tests, own.diagnosis.crash.victims, own.diagnosis.verdict) == (
        ["suite::key"],
        [],
        "product_bug",
    )
    assert own.diagnosis.crash.backtrace[own.diagnosis.crash.blamed].endswith("key_size () at db.c:9")
    assert own.diagnosis.evidence[0].file.endswith("/crashes.log")
    assert not [file for file in list_files(yard, SYSTEM, batch.id).items if file.kind == "artifact"]
    timeline = batch_timeline(yard, SYSTEM, batch.id)
    assert timeline.clocks and "refused" in timeline.events[0].line.text

    with signed_in(yard):
        page = text(visit(f"cluster?cluster={server.id}"))
    assert "read_page () at db.c:8" in page and "2 tests only met the dead process" in page
    log = server.diagnosis.evidence[0].file
    pid = re.search(r"process (\d+) left a core", archived(yard, batch.id, log))[1]
    name, _ = run_probe(yard, batch.id, log.partition("/")[0], f"locals {pid} 1 0", lambda: True)
    assert "slot = 42" in archived(yard, batch.id, name)


@pytest.mark.parametrize(
    ("test", "title", "words"),
    [
        ("commit", "Deadlock in commit, db.c:15", "(in flush, db.c:11) holds"),
        ("search", "Endless loop in search, db.c:19", "samples"),
    ],
)
def test_a_timeout_shows_where_the_test_is_stuck(test, title, words, program, yard, tmp_path):
    _, clusters = clusters_of(yard, tmp_path, f"echo RUN {test}; {program} {test}", timeout="2s")
    (cluster,) = clusters.values()
    assert (cluster.title, cluster.tests) == (f"{title}, during suite::{test}", [f"suite::{test}"])
    assert cluster.diagnosis.verdict == "product_bug"
    assert words in cluster.diagnosis.summary


def test_the_debugger_answers_about_the_batchs_cores_and_nothing_else(program, tmp_path):
    control = MachineControl("m", "", LocalShell(), str(tmp_path / "root"), 1)
    control.claim()
    control.launch(Job("test", f"echo $$; exec {program} read"))
    control.status("test", wait=60)
    pid = int(control.read_log("test").split()[0])

    def by_pattern(pattern, *verb):
        script = ["sh", "-c", debugger_script(), "sh", tmp_path / "root/1", pattern, *verb]
        return subprocess.check_output(script, text=True)

    # The kernel's own pattern cannot be changed here, so the core is moved to where another would put it.
    (core,) = (tmp_path / "root/1/work").glob("core*")
    ours = shutil.move(core, tmp_path / f"core.db.{pid}")
    (theirs := tmp_path / "core.db.1").write_bytes(ours.read_bytes().replace(b"root/1/work", b"root/2/work"))
    for held in (tmp_path / "root/1/private/cores").glob("[0-9]*"):
        held.unlink()
    assert by_pattern(f"{tmp_path}/core.%e.%p", "backtraces", "60").count("left a core") == 1
    assert "set kernel.core_pattern" in by_pattern("|/bin/false", "check")

    assert "read_page" in control.run(debugger_command(f"threads {pid}", control.workdir)).output
    assert "not a living process" in control.run(debugger_command("threads 0", control.workdir)).output
    assert debugger_command(f"threads {pid}; id", control.workdir) is None
    control.clean()
    assert (ours.exists(), theirs.exists()) == (False, True)
