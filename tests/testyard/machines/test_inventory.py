"""Inventories as people save them, and the `testyard pool` commands."""

import json

import pytest

from machine_pool.errors import PoolError
from machine_pool.inventory import Entry
from tests.support.pool_desk import Desk
from testyard.core.actor import SYSTEM
from testyard.machines.inventory_files import read_inventory
from testyard.machines.maintenance import import_machines
from testyard.machines.pools import all_pools
from testyard_base.errors import BadInput

LAB = [Entry("db-1", "127.0.0.2", ("gpu", "ssd"), 16), Entry("db-2", "ci@127.0.0.3:2222")]
CSV = 'name,address,labels,cpus\ndb-1,127.0.0.2,"ssd,gpu",16\ndb-2,ci@127.0.0.3:2222,,\n'
SPREADSHEET = (
    "Lab 3;;;;;\r\n\r\n Hostname ;IP Address;Tags;Cores;User;Port\r\n"
    "db-1;127.0.0.2;gpu ssd;16,0;;\r\n;;;;;\r\ndb-2 ;127.0.0.3;;;ci;2222\r\nTotal;;;17;;\r\n"
)
YAML_LIST = """
- {Name: db-1, host: 127.0.0.2, labels: "ssd, gpu", cpus: "16"}
- {name: db-2, address: 127.0.0.3, user: ci, port: 2222, labels: }
"""
YAML_MAPPING = """
machines:
  db-1: {address: 127.0.0.2, labels: [gpu, ssd], cpus: 16}
  db-2: ci@127.0.0.3:2222
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lab.csv", CSV.encode()),
        ("lab.CSV", SPREADSHEET.encode("utf-8-sig")),
        ("lab.txt", SPREADSHEET.replace(";", "\t").encode("utf-16")),
        ("lab.yaml", YAML_LIST.replace("\n", "\r\n").encode("utf-8-sig")),
        ("lab.yml", YAML_MAPPING.encode("utf-16")),
    ],
)
def test_every_spelling_gives_the_same_machines(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_inventory(tmp_path / name, "lab") == ({"lab": LAB}, ())


@pytest.mark.parametrize(
    ("one", "other"),
    [("ci@rack4", "root@rack4"), ("rack4", "ci@Rack4.:22"), ("[fd00::1]:2222", "ci@[FD00:0::01]:2222")],
)
def test_one_host_and_port_is_one_machine(tmp_path, one, other):
    (tmp_path / "lab.csv").write_text(f"name,address\na,{one}\nother-port,rack4:2200\nb,{other}\n")
    with pytest.raises(BadInput, match=r"^[^\n]*b has the same address as a$"):
        read_inventory(tmp_path / "lab.csv", "lab")


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("lab.csv", "name,labels\na,ssd\nb,nvme\0\n", r"row 3: .*U\+0000"),
        ("lab.csv", "name,labels\na,nv\x7fme\n", r"row 2: .*U\+007F"),
        ("lab.yaml", "- {name: a, labels: [nv\u200bme]}\n", r"machine 1: .*U\+200B"),
        ("lab.yaml", "machines:\n  a:\n    cpus:\xa04\n", "line 3: it has the no-break space"),
        ("lab.yaml", "machines:\n\xa0\xa0a: rack4\n", "line 2: it has the no-break space"),
        ("lab.yaml", "-\u3000a\n", "line 1: it has the ideographic space"),
    ],
)
def test_a_character_that_cannot_be_seen_is_named(tmp_path, name, content, problem):
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInput, match=problem):
        read_inventory(tmp_path / name, "lab")


def test_a_sheet_may_name_pools_and_have_columns_of_its_own(tmp_path):
    (tmp_path / "lab.csv").write_text("host,pool,rack\na,big,1\nb,,2\n")
    listed = {"big": [Entry("a", "a")], "lab": [Entry("b", "b")]}
    assert read_inventory(tmp_path / "lab.csv", "lab") == (listed, ("rack",))


@pytest.mark.parametrize(
    ("name", "content", "problems"),
    [
        (
            "lab.csv",
            "name,address,cpus\na,x,many\nb,y,1\nB,z,1\nc,y,1\n../d,w,1\ne,-oProxyCommand=x,1\n",
            [
                "row 2: cpus",
                "row 4: B is listed twice",
                "row 5: c has the same",
                "row 6: the name",
                "row 7: the add",
            ],
        ),
        (
            "lab.yaml",
            "- a\n- {name: b, cpu: 4}\n- {name: c, cpus: 0}",
            ["machine 2: unknown key", "machine 3: cpus"],
        ),
        ("lab.csv", "", ["lab.csv"]),
        ("lab.csv", "colour,size\nred,1\n", ["header must name"]),
        ("lab.yaml", "just a sentence", ["no machines"]),
        ("lab.xlsx", "PK", ["as CSV"]),
    ],
)
def test_mistakes_are_reported_together_by_row(tmp_path, name, content, problems):
    (tmp_path / name).write_text(content)
    with pytest.raises((BadInput, PoolError)) as raised:
        read_inventory(tmp_path / name, "lab")
    assert [problem for problem in problems if problem not in str(raised.value)] == []


def test_importing_again_disturbs_no_reservation(any_desk):
    entries = [Entry(name, "local") for name in "abc"]
    import_machines(any_desk.yard, SYSTEM, {"lab": entries})
    batch = any_desk.start(2, pool="lab")
    before = any_desk.machines("lab")
    assert import_machines(any_desk.yard, SYSTEM, {"lab": entries})["lab"].unchanged == 3
    assert any_desk.machines("lab") == before
    diff = import_machines(any_desk.yard, SYSTEM, {"lab": [Entry("a", "local", cpus=8)]}, prune=True)["lab"]
    assert (diff.changed, diff.removed) == ({"a": "cpus 1 -> 8"}, ["b", "c"])
    assert [control.run("true").code for control in any_desk.controls(batch)] == [0, 0]
    any_desk.finish(batch)
    assert {name: each.state for name, each in any_desk.machines("lab").items()} == {"a": "free"}


def test_an_import_that_clashes_saves_nothing(desk):
    import_machines(desk.yard, SYSTEM, {"lab": LAB})
    with pytest.raises(PoolError, match="same address as db-1"):
        import_machines(desk.yard, SYSTEM, {"a": [Entry("new", "new")], "b": [Entry("twin", "127.0.0.2:22")]})
    assert desk.machines("a") == {}


def test_a_worker_with_an_older_configuration_does_not_undo_a_newer_one(make_desk):
    old, new = make_desk(local={"machines": 2}), make_desk(local={"machines": 3})
    old.work()
    assert len(new.machines()) == 3


def test_a_mistake_in_a_declared_pool_names_its_place(make_yard):
    with pytest.raises(BadInput, match=r"testyard\.yaml: pools\.lab: a is listed twice"):
        all_pools(make_yard(pools={"lab": {"machines": ["a", "a"]}}))


def test_a_dry_run_shows_the_difference_and_saves_nothing(cli, tmp_path):
    (tmp_path / "lab.csv").write_text(CSV)
    assert "+ db-1" in cli("pool", "import", "lab.csv", "--dry-run").stdout
    assert "2 added" in cli("pool", "import", "lab.csv").stdout
    assert "offline (drained by" in cli("pool", "drain", "db-2").stdout
    listed = json.loads(cli("pool", "list", "--pool", "lab", "--json").stdout)
    assert [(each["name"], each["state"]) for each in listed] == [("db-1", "free"), ("db-2", "offline")]
    missing = cli("pool", "import", "nowhere.csv")
    assert (missing.returncode, "nowhere.csv" in missing.stderr) == (2, True)


def test_a_person_holds_extends_and_releases_from_the_command_line(cli, yard):
    desk = Desk(yard)
    batch = desk.start(2)
    assert "from when it ends" in cli("pool", "hold", batch, "--reason", "core dump", "--for", "2h").stdout
    desk.finish(batch, False)
    assert "local-2: cd " in cli("pool", "extend", batch, "--for", "1h").stdout
    waiting = desk.ask(3)
    assert json.loads(cli("pool", "queue", "--json").stdout)[0]["behind"] == [batch]
    assert f"delays batch {waiting}" in cli("pool", "holds").stdout
    assert cli("pool", "release", batch).returncode == 0
    assert desk.states() == ["free"] * 4


def test_renaming_a_pool_moves_each_machine_once_it_is_idle(make_desk):
    section = {"driver": "local", "machines": ["a", "b"]}
    desk = make_desk(old=section)
    batch, stranded = desk.start(pool="old"), desk.ask(2, pool="old")
    desk = make_desk(new=section)
    assert (list(desk.machines("old")), list(desk.machines("new"))) == (["a"], ["b"])
    desk.finish(batch)
    desk.work()
    assert (list(desk.machines("old")), list(desk.machines("new"))) == ([], ["a", "b"])
    assert desk.reservation(stranded).state == "refused"


def test_a_machine_with_unarchived_evidence_outlives_its_removal(make_desk):
    desk = make_desk()
    desk.finish(desk.start(4), unarchived=["local-4"])
    assert make_desk(local={"machines": 2}).states() == ["free", "free", "quarantined"]
