import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import http_client, new_token, serving
from tests.support.nights import crashed, night
from tests.support.waiting import free_port
from testyard.access.idempotency import once
from testyard.access.tables import keyed_requests
from testyard.api.client import Client
from testyard.batches.queries import list_batches
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.triage.details import show_cluster
from testyard.triage.inbox import Filter, list_clusters
from testyard_base.errors import Conflict

UNIT = {"suite": "unit"}


@pytest.fixture(autouse=True)
def suite(home):
    (home / "suites").mkdir()
    (home / "suites/unit.yaml").write_text("name: unit\nproject: db\ncommand: make\nreports: r.xml")


@pytest.fixture
def url(yard):
    with serving(yard) as address:
        yield address


@pytest.fixture
def api(yard, url):
    return http_client(url, new_token(yard))


def keyed(client, path, body, key="night-1"):
    return client.post(path, json=body, headers={"Idempotency-Key": key})


def test_requests_with_one_idempotency_key_make_one_thing(any_yard):
    with serving(any_yard) as url, ThreadPoolExecutor(6) as callers:
        api, another = (http_client(url, new_token(any_yard)) for _ in range(2))
        replies = callers.map(lambda _: keyed(api, "/submissions", UNIT).json(), range(6))
        assert list(replies) == [{"id": 1, "batch_ids": [1]}] * 6
        assert "different request" in keyed(api, "/submissions", UNIT | {"priority": 5}).json()["detail"]

        with any_yard.store.write() as conn:  # as if the server had died before it stored the reply
            conn.execute(keyed_requests.update().values(reply=None))
        assert keyed(api, "/submissions", UNIT).json()["id"] == 1
        assert keyed(another, "/submissions", UNIT).json()["id"] > 1
    assert len(list_batches(any_yard, SYSTEM).items) == 2


def test_a_refusal_frees_its_key_but_a_crash_or_a_secret_does_not(yard, api):
    assert keyed(api, "/batches/1/cancel", {}).status_code == 404
    submit(yard, SYSTEM, Submission("unit"))
    assert keyed(api, "/batches/1/cancel", {}).status_code == 200

    with pytest.raises(ZeroDivisionError):
        once(yard, "crash", b"", lambda: 1 / 0)
    assert once(yard, "secret", b"", lambda: "tyt_1", secret=True) == "tyt_1"
    for key in ("crash", "secret"):
        with pytest.raises(Conflict):
            once(yard, key, b"", lambda: "again")


def test_pages_join_up(yard, api):
    for _ in range(5):
        submit(yard, SYSTEM, Submission("unit"))
    pages = [api.get("/batches", params={"limit": 2}).json()]
    while cursor := pages[-1]["next"]:
        pages.append(api.get("/batches", params={"limit": 2, "cursor": cursor}).json())
    assert [[batch["id"] for batch in page["items"]] for page in pages] == [[5, 4], [3, 2], [1]]


def test_bad_input_is_refused_with_its_cause(api):
    as_json = {"Content-Type": "application/json"}
    for reply, cause in (
        (api.post("/submissions", json={"suite": "unit", "priorty": 1}), "body.priorty"),
        (api.post("/submissions", json={}), "body.suite: Field required"),
        (api.post("/submissions", data=UNIT), "Content-Type: application/json"),
        (api.post("/submissions", content='{"suite": ', headers=as_json), "JSON"),
        (api.post("/submissions", content="[" * 100_000, headers=as_json), "body"),
        (api.post("/submissions", content='{"suite": "\\ud800"}', headers=as_json), "suite"),
        (api.post("/holds/1/extend", content='{"seconds": NaN}', headers=as_json), "finite"),
        (api.get("/batches", params={"state": "finished"}), "'waiting'"),
        (api.get("/batches", params={"limit": 5000}), "from 1 to 1000"),
        (api.get(f"/batches/{10**30}"), "too large"),
    ):
        assert (reply.status_code, cause in reply.json()["detail"]) == (400, True), reply.text
    assert api.post("/submissions", json={"suite": "x" * 9_000_000}).status_code == 413


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"tests": ["a"] * 1000 + [1] * 300_000}, "body.tests.1000: Input should be a valid string"),
        ({"cell": dict.fromkeys(range(9000), 1)}, "body.cell.0: Input should be a valid string"),
        (dict.fromkeys(range(50_000), 1), "at most 10,000 keys"),
        ({"suite": "x" * 2_000_000}, "no suite is named"),
        ({"branch": "x " * 1_000_000}, "branch"),
        ({"tests": ["test_\ud800"]}, "body.tests: holds half of a surrogate pair"),
    ],
)
def test_a_bad_body_is_refused_briefly_and_in_little_memory(yard, api, body, cause):
    api.post("/submissions", json={})
    content = json.dumps(UNIT | body).encode()
    tracemalloc.start()
    reply = api.post("/submissions", content=content, headers={"Content-Type": "application/json"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reply.status_code, cause in reply.text, len(reply.text) < 1000) == (400, True, True), reply.text
    assert (peak < 40_000_000, list_batches(yard, SYSTEM).items) == (True, [])


def test_an_upload_to_an_archive_that_cannot_be_written_leaves_no_batch(make_yard, tmp_path):
    (tmp_path / "file").touch()
    yard = make_yard(archive={"url": str(tmp_path / "file/archive")})
    with serving(yard) as url:
        reply = http_client(url, new_token(yard)).post("/uploads?suite=s", files={"reports": b"1..1\nok 1"})
    assert (reply.status_code, "the archive cannot be written" in reply.text) == (503, True)
    assert list_batches(yard, SYSTEM).items == []


def test_an_identity_past_its_rate_waits_and_others_do_not(make_yard):
    yard = make_yard(access={"requests_per_minute": 3})
    with serving(yard) as url:
        runaway, another = (http_client(url, new_token(yard)) for _ in range(2))
        replies = [runaway.get("/me") for _ in range(4)]
        assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
        assert 0 < int(replies[-1].headers["Retry-After"]) <= 60
        assert another.get("/me").status_code == 200


def test_metrics_count_work_and_requests(yard, url, api):
    api.post("/submissions", json=UNIT)
    families = text_string_to_metric_families(api.get(f"{url}/metrics").text)
    samples = {(each.name, *sorted(each.labels.values())): each.value for f in families for each in f.samples}
    assert samples["testyard_batches", "db", "waiting"] == 1
    assert samples["testyard_request_seconds_count", "200", "submit"] == 1


def test_without_its_store_the_server_is_alive_but_not_ready(yard, url, api, home):
    yard.store.close()
    (home / "testyard.db").rename(home / "elsewhere.db")
    (home / "testyard.db").mkdir()
    statuses = [api.get(path).status_code for path in (f"{url}/healthz", f"{url}/readyz", "/batches")]
    assert statuses == [200, 503, 503]


def test_openapi_describes_requests_and_replies(url, api):
    document = api.get(f"{url}/openapi.json").json()
    assert document["components"]["schemas"]["SubmitRequest"]["required"] == ["suite"]
    clusters = document["paths"]["/api/v1/clusters"]["get"]
    assert {"view", "project", "cursor"} <= {parameter["name"] for parameter in clusters["parameters"]}
    assert "Cluster" in clusters["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]


def test_a_remote_call_returns_what_a_local_one_does(yard, url):
    [cluster] = night(yard, crashed("test_页"), log="error: page 页 is missing\n")
    remote = Client(url, new_token(yard))
    for use_case, arguments in (
        (list_batches, ()),
        (list_clusters, (Filter(project="db", text="page"), None, 5)),
        (list_clusters, (Filter(project="web"),)),
        (show_cluster, (cluster.id,)),
    ):
        assert remote.call(use_case, *arguments) == use_case(yard, SYSTEM, *arguments)


def test_commands_work_against_a_server_and_say_when_there_is_none(yard, url, cli, tmp_path):
    remote = {"TESTYARD_TOKEN": new_token(yard, "developer", "db"), "TESTYARD_HOME": str(tmp_path / "none")}
    assert json.loads(cli("submit", "unit", "--json", TESTYARD_SERVER=url, **remote).stdout)["batch_ids"] == [
        1
    ]
    lost = cli("batch", "list", TESTYARD_SERVER=f"http://127.0.0.1:{free_port()}", **remote)
    assert (lost.returncode, "cannot reach" in lost.stderr) == (2, True)
