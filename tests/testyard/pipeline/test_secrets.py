"""A declared secret, in each kind of file that a batch leaves."""

import gzip
import io
import lzma
import tarfile

import pytest

from tests.support.suites import write_suite
from tests.support.yards import run_suite
from testyard.batches.files import get_file, list_files, read_log, role_for
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.uploads.files import sent_file
from testyard.uploads.upload import Upload, upload_results
from testyard_base.errors import BadInput, Forbidden

SECRET = "k3y/Lamp&Oil"
CORE = b"\x7fELF\2\1\1\0" + SECRET.encode()
REPORT = """<testsuite><testcase classname="t" name="a"><failure message="got k3y/Lamp&#38;Oil">
<![CDATA[sent k3y/La]]><![CDATA[mp&Oil]]></failure></testcase></testsuite>"""


def tar_of(data):
    packed, member = io.BytesIO(), tarfile.TarInfo("inner.txt")
    member.size = len(data)
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def person(role):
    return Actor(role, {"default": role})


def test_no_file_name_or_result_gives_a_viewer_the_secret(yard, home, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_KEY", SECRET)
    text = f"key {SECRET} used\n"
    files = {
        "marked.txt": text.encode("utf-16"),
        "unmarked.txt": text.encode("utf-16-le"),
        "text.gz": gzip.compress(text.encode()),
        "url.txt": b"GET /k3y%2fLamp%26Oil",
        "k3y%2FLamp&Oil.txt": b"one",
        "k3y%2fLamp&Oil.txt": b"two",
        "data.tar": tar_of(text.encode()),
        "core": CORE,
        "old.log": lzma.compress(text.encode()),
        "report.xml": REPORT.encode(),
    }
    (tmp_path / "out").mkdir()
    for name, data in files.items():
        (tmp_path / "out" / name).write_bytes(data)
    keys = {"artifacts": ["*"], "logs": ["*.log"], "secrets": {"KEY": "env:LAB_KEY"}}
    (batch,) = run_suite(
        yard, write_suite(tmp_path, command=f"cp {tmp_path}/out/* .; exit 1", **keys)
    ).batches

    listed = list_files(yard, SYSTEM, batch.id).items
    kept = {file.name.rpartition("/")[2]: yard.archive.local(file.key).read_bytes() for file in listed}
    closed = {file.name.rpartition("/")[2] for file in listed if role_for(yard, file) is Role.MAINTAINER}
    assert (batch.counts["failed"], closed) == (1, {"core", "old.log", "data.tar"})
    assert [kept["marked.txt"].decode("utf-16"), kept["unmarked.txt"].decode("utf-16-le")] == [
        "key *** used\n"
    ] * 2
    assert (gzip.decompress(kept["text.gz"]), kept["url.txt"]) == (b"key *** used\n", b"GET /***")
    assert {kept[name] for name in kept if name.startswith("***")} == {b"one", b"two"}
    with tarfile.open(fileobj=io.BytesIO(kept["data.tar"])) as tar:
        assert tar.extractfile("inner.txt").read() == b"key ************ used\n"
    assert kept["core"] == CORE
    stored = b"".join(path.read_bytes() for path in home.glob("testyard.db*")) + kept["report.xml"]
    assert b"k3y" not in stored and b"sent ***" in stored
    [core] = [file.name for file in listed if file.name.endswith("core")]
    for reading in (get_file, read_log):
        with pytest.raises(Forbidden, match="needs the maintainer role"):
            reading(yard, person(Role.DEVELOPER), batch.id, core)


def test_a_file_that_cannot_be_masked_needs_a_developer_where_there_are_no_secrets(yard, tmp_path):
    (tmp_path / "a.tap").write_text("1..1\nok 1\n")
    (tmp_path / "job.log.xz").write_bytes(lzma.compress(b"DB_PASSWORD=swordfish"))
    sent = [sent_file(tmp_path / "a.tap")], [sent_file(tmp_path / "job.log.xz")]
    batch = upload_results(yard, SYSTEM, Upload(suite="s"), *sent)

    assert get_file(yard, person(Role.DEVELOPER), batch.id, "2/job.log.xz").kind == "artifact"
    with pytest.raises(Forbidden, match="needs the developer role"):
        get_file(yard, person(Role.VIEWER), batch.id, "2/job.log.xz")


def test_a_secret_too_short_to_mask_is_refused(yard, tmp_path, monkeypatch):
    monkeypatch.setenv("PIN", "123")
    with pytest.raises(BadInput, match="too few to mask"):
        run_suite(yard, write_suite(tmp_path, secrets={"PIN": "env:PIN"}))
