"""What users stored with a release opens, whole, in today's code."""

import json
import re
from collections import Counter, defaultdict

import pytest
from sqlalchemy import column, select, table

from tests.support.api import http_client, new_token, serving
from tests.support.released import FORMATS, Released
from tests.support.waiting import wait_for
from tests.support.yards import archived
from testyard.core.actor import SYSTEM
from testyard.core.store.versions import REVISION
from testyard.installation import open_yard
from testyard.triage.inbox import Filter, View, list_clusters
from testyard.worker import working

# A migration that renames a table or a column, or rewrites a column's values, says so here.
RENAMED = {}  # "old_table" or "old_table.old_column": "new name"
REWRITTEN = {"alembic_version.version_num": lambda old: REVISION}


@pytest.fixture(params=FORMATS)
def released(request, home):
    return Released(request.param, home)


@pytest.fixture
def upgraded(released, store_url, monkeypatch):
    released.restore(store_url)
    monkeypatch.setenv("TESTYARD_STORE", store_url)
    yard = open_yard()
    yield yard
    yard.store.close()


def comparable(value):
    """MySQL spells JSON its own way, and may keep a whole number as a fraction."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.dumps(
                json.loads(value, parse_float=lambda text: f"{float(text):.14g}"), sort_keys=True
            )
        except ValueError:
            return value
    return value


def test_every_row_and_value_survives(released, upgraded):
    by_table = defaultdict(list)
    for name, values in released.rows:
        by_table[name].append(values)
    assert by_table.keys() == set(
        re.findall(r"CREATE TABLE (\w+)", (released.folder / "sqlite.sql").read_text())
    )

    for name, rows in by_table.items():
        expected = Counter(
            tuple(comparable(REWRITTEN.get(f"{name}.{key}", lambda old: old)(row[key])) for key in row)
            for row in rows
        )
        columns = [column(RENAMED.get(f"{name}.{key}", key)) for key in rows[0]]
        with upgraded.store.read() as conn:
            found = conn.execute(select(table(RENAMED.get(name, name), *columns)))
            assert not expected - Counter(tuple(map(comparable, row)) for row in found), name


def test_every_read_answers(released, upgraded):
    with serving(upgraded) as url, http_client(url, new_token(upgraded)) as http:
        replies = {path: http.get(url + path) for path in released.reads}
        assert {path: reply.text for path, reply in replies.items() if not reply.is_success} == {}

        # Reads that came later may find nothing, but old rows must not break them.
        paths = http.get(f"{url}/openapi.json").json()["paths"]
        for path in [path for path in paths if "get" in paths[path]]:
            for number in ("1", "2", str(released.under_way["watch"])):
                with http.stream("GET", url + re.sub(r"{\w+}", number, path)) as reply:
                    assert not reply.is_server_error, reply.url


def test_a_batch_at_any_step_goes_on_to_its_end(released, upgraded):
    with serving(upgraded) as url, http_client(url, new_token(upgraded)) as http, working(upgraded):
        for step, batch_id in released.under_way.items():
            path = f"/batches/{batch_id}"
            wait_for(lambda path=path: http.get(path).json()["step"] == "finished", every=0.2)
            batch = http.get(path).json()
            assert (batch["outcome"], batch["counts"]["passed"]) == ("passed", 1), (step, batch["reason"])
            [log] = re.findall(r'"name":"([\w-]+/test\.log)"', http.get(f"{path}/files").text)
            assert archived(upgraded, batch_id, log) == "naïve 磁盘 🔥\n"


def test_clusters_stand_in_their_suites_as_they_stood(upgraded):
    whole = list_clusters(upgraded, SYSTEM, Filter(View.ALL)).items
    assert {cluster.excused for cluster in whole} == {True, False}
    for cluster in whole:
        assert cluster in list_clusters(upgraded, SYSTEM, Filter(View.ALL, suite=cluster.suite)).items
