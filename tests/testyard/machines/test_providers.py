"""Machines borrowed through a site's own commands."""

import pytest

from machine_pool import machines, providers, reservations, tables
from tests.support.pool_desk import HOUR, MINUTE
from testyard.machines.acquiring import acquire
from testyard.machines.pools import pool_named


@pytest.fixture
def lent(tmp_path):
    """A folder with a file for each machine that is out on loan."""
    (tmp_path / "lent").mkdir()
    return tmp_path / "lent"


@pytest.fixture
def borrowing(make_desk, lent):
    def make(acquire="true", release="true", **more):
        commands = {
            "acquire": f"touch {lent}/$TESTYARD_KEY; {acquire}",
            "release": f"{release} && rm -f {lent}/$TESTYARD_KEY",
        }
        return make_desk(cloud={"driver": "local", "machines": 3, "provider": commands, **more})

    return make


def keys(desk):
    with desk.yard.store.read() as conn:
        return {row.id for row in conn.execute(tables.loans.select())}


def test_keys_are_stored_before_the_call_and_every_loan_is_returned(borrowing, lent):
    desk = borrowing()
    batch = desk.ask(2, pool="cloud")
    desk.admit()
    stored = keys(desk)
    assert acquire(desk.yard, batch)
    assert {path.name for path in lent.iterdir()} == stored
    assert len(stored) == 2
    desk.finish(batch, True)
    assert (list(lent.iterdir()), keys(desk), desk.states("cloud")) == ([], set(), ["free"] * 3)


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ("echo sold out >&2; exit 1", "sold out"),
        ("sleep 600", "took more than"),
        ("echo 'Done!'", "no address"),
    ],
)
def test_one_failed_loan_gives_all_back(borrowing, lent, fault, note):
    desk = borrowing(f'[ "$TESTYARD_MACHINE" != cloud-2 ] || {{ {fault}; }}', acquire_timeout="4s")
    batch = desk.ask(3, pool="cloud")
    desk.admit()
    assert not acquire(desk.yard, batch)
    assert note in desk.reservation(batch).note
    desk.sleep(MINUTE)
    desk.work()
    assert (list(lent.iterdir()), desk.states("cloud")) == ([], ["free"] * 3)
    assert desk.reservation(batch).state == "waiting"


def test_a_loan_that_arrives_after_its_release_is_released_again(borrowing, lent):
    desk = borrowing()
    batch = desk.ask(pool="cloud")
    desk.admit()
    pool = pool_named(desk.yard, "cloud")
    with desk.yard.store.write() as conn:  # An acquirer gets this far and is killed, but its call goes on.
        (machine,) = machines.find(conn, reservations.owned_by(batch))
        providers.calls_begin(conn, [machine], desk.now + pool.acquire_timeout)
    desk.finish(batch)
    providers.acquire(pool, pool.provider, machine, 60)
    desk.sleep(HOUR)
    desk.work()
    assert (list(lent.iterdir()), keys(desk)) == ([], set())


def test_a_failed_release_is_tried_again(borrowing, lent, tmp_path):
    desk = borrowing(release=f"test -e {tmp_path}/up")
    desk.finish(desk.start(pool="cloud"))
    assert desk.machines("cloud")["cloud-1"].state == "quarantined"
    (tmp_path / "up").touch()
    desk.sleep(HOUR)
    desk.work()
    assert (list(lent.iterdir()), desk.states("cloud")) == ([], ["free"] * 3)


@pytest.mark.ssh
def test_the_provider_says_where_the_machine_is(borrowing, ssh_lab):
    (machine,) = ssh_lab.add()
    desk = borrowing(f"echo booting; echo {machine.address}", driver="ssh", ssh=ssh_lab.ssh())
    batch = desk.start(pool="cloud")
    assert desk.controls(batch)[0].run("echo $HOME").output == f"{machine.home}\n"
    desk.finish(batch)
    assert desk.states("cloud") == ["free"] * 3
