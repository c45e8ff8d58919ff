import gzip
import json

import pytest

from tests.support.api import http_client, new_token, serving
from tests.support.outbox import stored_events
from testyard.batches.queries import list_batches
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.triage.results import list_results
from testyard.triage.standings import standings
from testyard.triage.tables import flaky_tests
from testyard.uploads import files, upload
from testyard.uploads.files import SentFile
from testyard.uploads.upload import Upload, upload_results
from testyard_base.errors import BadInput

SECRET = "ghp_" + "a1B2" * 9
REPORT = f"""<testsuite name="s">
<testcase classname="tests.test_db" name="test_ok"/>
<testcase classname="tests.test_db" name="test_页"><failure message="KeyError: {SECRET}"/></testcase>
</testsuite>""".encode()
GREEN = b"1..1\nok 1 - fine\n"


@pytest.fixture
def api(make_yard):
    yard = make_yard()
    with serving(yard) as url:
        yield http_client(url, new_token(yard, "developer", "db", name="ci"))


def send(api, *parts, key=None):
    form = [(field, (name, content)) for field, name, content in parts]
    return api.post(
        "/uploads?project=db&suite=ci", files=form, headers={"Idempotency-Key": key} if key else {}
    )


def test_an_upload_is_clustered_masked_and_can_be_downloaded(api):
    log = ("logs", "../../<b>ci.log", f"<script>{SECRET}</script>\n".encode())
    batch = send(api, ("reports", "r.xml.gz", gzip.compress(REPORT)), ("reports", "t.tap", GREEN), log).json()
    assert (batch["outcome"], batch["counts"]["passed"], batch["counts"]["failed"]) == ("failed", 2, 1)
    assert [cluster["title"] for cluster in api.get("/clusters").json()["items"]] == ["KeyError: ***"]

    names = [file["name"] for file in api.get("/batches/1/files").json()["items"]]
    assert names == ["1/r.xml.gz", "2/t.tap", "3/_b_ci.log"]
    saved = api.get("/batches/1/download", params={"name": names[2]})
    assert saved.text == "<script>***</script>\n"
    assert saved.headers["Content-Disposition"].startswith("attachment")
    assert (
        api.get("/batches/1/download", params={"name": names[1]}, headers={"Range": "bytes=5-6"}).text == "ok"
    )
    assert api.get("/batches/1/download", params={"name": "../../testyard.db"}).status_code == 404


def test_only_maintainers_and_their_tokens_move_a_branchs_history(make_yard, tmp_path):
    yard = make_yard(access={"untrusted_uploaders": "topics"})

    def state_after(name, role, point, commit):
        (tmp_path / "t.tap").write_text(f"1..1\n{point} 1 - sums\n")
        about = Upload(suite="ci", branch="main", commit=commit)
        files = [SentFile("t.tap", tmp_path / "t.tap")]
        batch = upload_results(yard, Actor(name, {"default": role}), about, files, [])
        with yard.store.read() as conn:
            marks = [standing.mark for standing in standings(conn, 1)]
            return marks, len(conn.execute(flaky_tests.select()).all()), "no branch" in batch.reason

    assert state_after("lead", Role.MAINTAINER, "not ok", "a1") == (["new"], 0, False)
    for name in ("service:topics", "nightly"):
        assert state_after(name, Role.DEVELOPER, "ok", "a1") == (["new"], 0, True)
    assert state_after("service:nightly", Role.DEVELOPER, "not ok", "a1") == (["ongoing"], 0, False)
    assert state_after("service:nightly", Role.DEVELOPER, "ok", "b2") == (["fixed"], 0, False)


def test_a_broken_report_is_named_and_never_passes(api):
    cut = ("reports", "out/cut.xml", REPORT[:40])
    refused = send(api, cut)
    assert (refused.status_code, refused.json()["detail"].startswith("out/cut.xml: ")) == (400, True)
    batch = send(api, ("reports", "t.tap", GREEN), cut).json()
    assert (batch["id"], batch["outcome"], "out/cut.xml" in batch["reason"]) == (1, "no_results", True)
    assert "only files" in send(api, ("report", "t.tap", GREEN)).json()["detail"]


def test_a_key_stores_an_upload_once(api):
    first, again = (send(api, ("reports", "r.xml", REPORT), key="run-7").json() for _ in range(2))
    assert first == again
    assert "different upload" in send(api, ("reports", "t.tap", GREEN), key="run-7").json()["detail"]


def test_an_upload_cut_short_is_no_pass_and_its_repeat_completes_it(
    make_yard, store_url, tmp_path, monkeypatch
):
    yard = make_yard(
        store=store_url, notifications={"webhooks": {"w": {"url": "http://a/", "secret": "env:X"}}}
    )
    (tmp_path / "t.tap").write_bytes(GREEN)
    request = (Upload(suite="ci"), [SentFile("t.tap", tmp_path / "t.tap")], [], "run-7")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(upload, "announce_end", lambda *_: 1 / 0)
        upload_results(yard, SYSTEM, *request)
    assert [batch.outcome for batch in list_batches(yard, SYSTEM).items] == ["no_results"]

    batch = upload_results(yard, SYSTEM, *request)
    assert (batch.id, batch.outcome, len(list_results(yard, SYSTEM, 1).items)) == (1, "passed", 1)
    assert [event.payload["outcome"] for event in stored_events(yard)] == ["passed"]


def test_files_that_unpack_past_the_limit_are_refused(yard, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1_000_000)
    (tmp_path / "bomb").write_bytes(gzip.compress(bytes(600_000)))
    with pytest.raises(BadInput, match=r"r\.xml\.gz: unpacked"):
        upload_results(yard, SYSTEM, Upload(suite="ci"), [SentFile("r.xml.gz", tmp_path / "bomb")] * 2, [])


@pytest.mark.parametrize("remotely", [False, True])
def test_the_command_line_uploads_a_folder_and_downloads(yard, cli, tmp_path, remotely):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/r.xml").write_bytes(REPORT)
    (tmp_path / "out/notes.txt").write_text("not a report")
    with serving(yard) as url:
        where = {"TESTYARD_SERVER": url, "TESTYARD_TOKEN": new_token(yard)} if remotely else {}
        stored = json.loads(cli("upload", "out", "--suite", "ci", "--json", **where).stdout)
        assert cli("download", 1, "1/r.xml", **where).returncode == 0
    assert (stored["batch"]["reason"], len(stored["clusters"])) == ("1 of 2 tests failed", 1)
    assert (tmp_path / "r.xml").read_bytes() == REPORT.replace(SECRET.encode(), b"***")
