"""People borrow machines: through the queue, within quota, for their whole time, and with no junk left."""

import json
import subprocess

import pytest

from tests.support.pages import fill, press, signed_in, text, visit
from tests.support.pool_desk import HOUR
from tests.support.suites import RED, write_suite
from tests.support.yards import is_alive, run_suite
from testyard.batches.cancel import cancel_batch
from testyard.batches.loans import LoanRequest, borrow, get_loan
from testyard.batches.queries import batch_history, get_batch
from testyard.batches.queue import list_queue
from testyard.batches.shells import open_shell
from testyard.batches.states import Step
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.foreground import Attendant
from testyard.machines import reserving
from testyard.machines.cleaning import clean
from testyard.machines.preserving import extend_hold, hold_batch, release_hold
from testyard.pipeline.advance import advance
from testyard.triage.inbox import list_clusters
from testyard_base.errors import Forbidden, YardError

BORROWER, COLLEAGUE = (Actor(name, {"p": Role.DEVELOPER}) for name in ("borrower", "colleague"))


def ask(yard, actor=BORROWER, **wishes):
    """Takes a loan as far as it can go without waiting."""
    number = borrow(yard, actor, LoanRequest(**{"reason": "to look around"} | wishes)).batch_id
    advance(yard, number)
    return go_on(yard, number)


def go_on(yard, number):
    reserving.admit(yard)
    advance(yard, number)
    return get_loan(yard, SYSTEM, number)


def await_loan(yard, **wishes):
    loan = borrow(yard, SYSTEM, LoanRequest("to look around", **wishes))
    Attendant(yard, SYSTEM, loan.submission_id).run(lambda: None)
    return get_loan(yard, SYSTEM, loan.batch_id)


def run_on(yard, machine, command):
    program = open_shell(yard, SYSTEM, machine, command).program
    return subprocess.run(program, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_loan_from_an_empty_home_and_all_that_was_started_on_it_ends_with_it(cli, tmp_path):
    loan = json.loads(cli("pool", "borrow", "--reason", "gdb", "--for", "1h", "--json").stdout)
    assert loan["machines"] == ["local-1"]
    ran = cli(
        "pool", "shell", "--", f"env -i setsid sleep 600 >/dev/null 2>&1 & echo $! >{tmp_path}/pid; exit 4"
    )
    assert ran.returncode == 4 and is_alive(tmp_path / "pid")
    assert cli("pool", "release", loan["batch_id"]).returncode == 0
    assert not is_alive(tmp_path / "pid")


def test_a_loan_waits_for_its_quota_and_is_reminded_extended_and_ended_like_a_hold(
    make_desk, store_url, news
):
    desk = make_desk(store_url, local={"quotas": {"p": {"machines": 3}}})
    yard = desk.yard
    first = ask(yard, count=3, seconds=4 * HOUR)  # more than holds may keep
    assert (first.state, len(first.machines), first.expires_at) == ("lent", 3, desk.now + 4 * HOUR)
    for act in (release_hold, extend_hold, lambda *given: open_shell(*given[:2], first.machines[0])):
        with pytest.raises(Forbidden, match="held by borrower"):
            act(yard, COLLEAGUE, first.batch_id)
    assert extend_hold(yard, BORROWER, first.batch_id, HOUR).expires_at == desk.now + 5 * HOUR
    second = ask(yard, COLLEAGUE, machines=["local-4"])
    assert [(each.batch_id, each.reason) for each in list_queue(yard, SYSTEM)] == [(second.batch_id, "quota")]
    desk.sleep(4.5 * HOUR)
    desk.work()
    desk.sleep(HOUR)
    desk.work()
    assert get_loan(yard, BORROWER, first.batch_id).note == "expired"
    assert go_on(yard, second.batch_id).machines == ["local-4"]
    assert [kind for kind, _ in news(desk) if "hold" in kind] == ["hold.began", "hold.expiring", "hold.began"]
    trail = {(entry.actor, entry.action) for entry in batch_history(yard, SYSTEM, first.batch_id)}
    assert {("borrower", "loan.asked"), ("borrower", "hold.extended")} <= trail


def test_a_loan_breaks_no_promise_and_no_later_promise_shortens_it(desk):
    yard = desk.yard
    running, wide = desk.start(id=100), desk.ask(4, id=101)
    desk.admit()
    long = ask(yard, seconds=24 * HOUR)
    assert {each.batch_id: each.reason for each in list_queue(yard, SYSTEM)}[long.batch_id] == "promise"
    desk.finish(running)
    assert desk.admit() == [wide]
    desk.finish(wide)
    assert desk.admit() == [long.batch_id]
    desk.ask(4, id=102, first_wait=0)
    desk.admit()
    assert go_on(yard, long.batch_id).expires_at == desk.now + 24 * HOUR


def test_loans_leave_the_share_for_holds_alone(desk):
    ask(desk.yard, count=2)
    failed = desk.start(id=100)
    desk.preserve(failed, cluster=1)
    desk.release(failed, False)
    assert desk.hold(failed).state == "active"


@pytest.mark.parametrize("withdraw", [release_hold, cancel_batch])
@pytest.mark.parametrize("step", [Step.ADMIT, Step.ACQUIRE, Step.LAUNCH, Step.SETTLE])
def test_a_loan_that_is_withdrawn_before_it_begins_keeps_nothing(desk, withdraw, step):
    number = borrow(desk.yard, BORROWER, LoanRequest("a whim")).batch_id
    advance(desk.yard, number, step)
    if step is not Step.ADMIT:
        desk.admit()
        advance(desk.yard, number, step)
    with pytest.raises(YardError, match="is a loan"):
        hold_batch(desk.yard, BORROWER, number, "mine")
    withdraw(desk.yard, BORROWER, number)
    assert go_on(desk.yard, number).state == "ended"
    assert get_batch(desk.yard, SYSTEM, number).status == "cancelled"
    assert set(desk.states()) == {"free"}


@pytest.mark.parametrize(
    ("wishes", "cause"),
    [
        ({"reason": " "}, "reason: say why"),
        ({"count": 5}, "needs 5 machines, and the pool has 4"),
        ({"count": 0}, "count: should be 1 or more"),
        ({"labels": ["gpu"]}, "labelled gpu"),
        ({"machines": ["db-9"]}, "no machine named 'db-9'"),
        ({"machines": ["local-1"], "count": 2}, "count: cannot go with `machines`"),
        ({"seconds": 1e6}, "up to 168 hours"),
        ({"seconds": 0}, "up to 168 hours"),
        ({"commit": "abc"}, "needs a `suite`"),
        ({"project": "other"}, "developer role in project other"),
    ],
)
def test_a_loan_that_cannot_be_made_is_refused_at_once(yard, wishes, cause):
    with pytest.raises(YardError, match=cause):
        ask(yard, **wishes)


def test_a_failed_setup_is_told_to_the_borrower_and_to_no_inbox(yard, home):
    write_suite(home / "suites", setup="echo $SIZE >half; exit 7", matrix={"SIZE": ["s", "m"]}, shards=1)
    loan = await_loan(yard, suite="suite", cell={"SIZE": "m"}, machines=["local-3"])
    assert (loan.state, loan.note) == ("lent", "the setup command exited with status 7 on local-3")
    assert run_on(yard, "local-3", "cat half; echo $SIZE").stdout == "m\nm\n"
    assert not list_clusters(yard, SYSTEM).items


def test_the_workbench_lends_machines_like_those_of_a_cluster_or_bare(yard, tmp_path):
    run_suite(yard, write_suite(tmp_path, command=RED, setup="touch ready"))
    with signed_in(yard):
        assert "Queued as" in text(press(visit("cluster?cluster=1"), "Join the queue"))
        press(fill(visit("machines"), What="a demonstration", **{"How many": 2}), "Join the queue")
        for number in (2, 3):
            Attendant(yard, SYSTEM, number).run(lambda: None)
        assert "A demonstration" in text(visit("machines"))
    assert run_on(yard, "2", "ls").stdout == "ready\n"
    assert len(get_loan(yard, SYSTEM, 3).machines) == 2


@pytest.mark.ssh
def test_a_loan_over_ssh_has_the_checkout_build_and_servers_of_a_failed_batch(ssh_lab, make_yard, tmp_path):
    ssh_lab.add(2)
    yard, repository = make_yard(pools={"lab": ssh_lab.pool()}), tmp_path / "db"
    repository.mkdir()
    commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm"
    subprocess.run(f"git init -q && echo old >source && {commit} old", shell=True, cwd=repository, check=True)
    build = {"command": f"cp source program; echo x >>{tmp_path}/builds", "outputs": ["program"]}
    server = {"command": "touch up; sleep 600", "ready": "test -e up"}
    roles = {"server": server, "client": {"setup": "echo 'it is set' >up", "command": RED}}
    suite = write_suite(tmp_path, pool="lab", repository=str(repository), build=build, roles=roles)
    (failed,) = run_suite(yard, suite).batches
    subprocess.run(f"echo new >source && {commit} new", shell=True, cwd=repository, check=True)

    loan = await_loan(yard, like=failed.id)

    ran = run_on(
        yard, str(loan.batch_id), "cat source program up; ls *.xml; setsid sleep 600 >&- 2>&- & exit 3"
    )
    assert (ran.returncode, ran.stdout) == (3, "old\nold\nit is set\n")
    typed = "setsid sleep 600 >/dev/null 2>&1 & ls up; exit\n"
    login = subprocess.run(
        loan.logins[loan.machines[0]], shell=True, input=typed, text=True, capture_output=True
    )
    assert "up" in login.stdout
    assert (tmp_path / "builds").read_text() == "x\n"
    assert len(list_clusters(yard, SYSTEM).items) == 1
    release_hold(yard, SYSTEM, loan.batch_id)
    assert clean(yard)
    assert [machine.processes() for machine in ssh_lab.machines] == [[], []]
