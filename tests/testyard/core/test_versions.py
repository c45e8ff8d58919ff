from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from tests.support.mysql import MariaDB
from testyard.core.store import Store
from testyard.core.store.versions import MIGRATIONS, REVISION, ensure_schema, migrate
from testyard.installation import all_metadata


def described(url):
    """All that the database says of its own tables."""
    store = Store(url)
    with store.read() as conn:
        looker = inspect(conn)
        found = {
            table: {
                "columns": [{**column, "type": repr(column["type"])} for column in looker.get_columns(table)],
                "key": looker.get_pk_constraint(table)["constrained_columns"],
                "indexes": sorted(map(repr, looker.get_indexes(table))),
                "unique": sorted(map(repr, looker.get_unique_constraints(table))),
                "foreign": sorted(map(repr, looker.get_foreign_keys(table))),
                "options": looker.get_table_options(table),
            }
            for table in looker.get_table_names()
            if table != "alembic_version"
        }
    store.close()
    return found


def test_the_migrations_equal_the_schema(store_url, tmp_path, request):
    sqlite = store_url.startswith("sqlite")
    other_url = (
        f"sqlite:///{tmp_path}/other.db" if sqlite else request.getfixturevalue("mysql_server").new_database()
    )

    ensure_schema(Store(store_url), all_metadata)
    with Store(other_url).write() as conn:
        migrate(conn)

    assert "batches" in described(store_url)
    assert described(other_url) == described(store_url)
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == REVISION


def test_a_store_newer_than_the_code_is_refused(any_yard, cli):
    with any_yard.store.write() as conn:
        conn.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    done = cli("batch", "list")

    assert done.returncode == 2
    assert "newer than this release" in done.stderr


def test_processes_that_start_together_make_one_schema(store_url):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: ensure_schema(Store(store_url), all_metadata), range(4)))
    with Store(store_url).read() as conn:
        assert conn.exec_driver_sql("SELECT * FROM alembic_version").all() == [(REVISION,)]


@pytest.mark.parametrize(
    ("url", "words"),
    [("postgresql://db/x", "sqlite:///PATH or mysql://"), ("sqlite:////no/such/x.db", "cannot open")],
)
def test_a_store_that_cannot_be_used_is_named(url, words, cli):
    done = cli("batch", "list", TESTYARD_STORE=url)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.mysql
def test_mariadb_is_locked_while_its_schema_is_made(tmp_path):
    server, holders = MariaDB(tmp_path).start(), []

    def tables():
        with store.read() as conn:
            holders.append(conn.exec_driver_sql("SELECT IS_USED_LOCK(DATABASE())").scalar())
        return all_metadata()

    try:
        store = Store(server.new_database())
        ensure_schema(store, tables)
        with Store(server.new_database()).write() as conn:
            migrate(conn)
    finally:
        server.stop()
    assert holders != [None] and len(holders) == 1
