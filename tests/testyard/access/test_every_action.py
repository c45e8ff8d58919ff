"""Every route and use case, tried with no identity, each role, and another project's identity.

Both are discovered. A new one must be bound, and must need a viewer to read and a developer to act,
unless it is listed here.
"""

import ast
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import testyard
from machine_pool.inventory import Entry
from tests.support.api import http_client, serving
from tests.support.furnished import MARK, TEST, furnish
from tests.support.oidc import Provider
from testyard.access.sign_in import actor_from_token
from testyard.api.client import Client
from testyard.api.table import all_bindings
from testyard.batches.loans import LoanRequest, borrow
from testyard.core.actor import SYSTEM, Role
from testyard.core.settings import Settings
from testyard.installation import open_yard
from testyard.selection.diffs import ChangedFile, Diff
from testyard.selection.importing import ListedTest
from testyard.triage.split_and_merge import merge_clusters
from testyard.triage.verdicts import give_verdicts
from testyard_base.errors import BadInput, Conflict, Forbidden, NotFound

# Each may do all that those before it may, in project `db`. The outsider maintains another project.
BINDINGS = all_bindings()
PEOPLE = ["roleless", "outsider", "viewer", "developer", "maintainer", "administrator"]
GRANTS = [
    *({"users": role.value, "role": role.value, "projects": "db"} for role in Role),
    {"users": "outsider", "role": "maintainer", "projects": "web"},
    {"users": "administrator", "role": "maintainer", "projects": "*"},
]

LEAST = {
    "roleless": "who_am_i",
    "developer": "list_repositories",
    "maintainer": "create_token list_tokens revoke_token replay_event replay_destination approve_commit "
    "approve_secrets import_tests",
    "administrator": "import_machines drain_machine return_machine remove_machine read_gauges",
}
# These answer the outsider too, with nothing of the project's.
SHARED = {"list_pools", "machine_timeline", "list_machines", "get_machine", "who_am_i", "utilisation"}
FILTERED = {
    "list_configured", "list_batches", "list_queue", "list_holds", "search_verdicts", "list_selection_checks",
    "list_merge_requests", "list_bisections", "list_tasks", "list_events", "list_entries", "read_news",
    "list_tokens", "replay_destination", "night_at_a_glance", "list_clusters", "list_known_issues",
    "list_tests", "list_evaluations", "recent_selection_checks", "list_branches", "filter_values",
    "progress_of",
}  # fmt: skip
WITH_ROUTES_OF_THEIR_OWN = {"upload_results"}
OPEN = {"/healthz", "/readyz"}

ARGUMENTS = {
    "version": 1,
    "a": "1",
    "b": "main",
    "branch": "main",
    "pool": "local",
    "name": "local-1",
    "role": Role.VIEWER,
    "after": "0",
    "listed": {"local": [Entry("extra", "local")]},
    "diff": Diff([ChangedFile("db.py", "db.py")]),
    **dict.fromkeys(("reason", "message", "request", "question", "query", "pattern", "owner"), "error"),
    "ticket": "https://tickets.example.com/1",
}


def special_arguments(things):
    log, codemap = {"name": "m1/test.log"}, {"task_id": things["codemap_id"]}
    held = {"batch_id": things["waiting_batch_id"]}
    return {
        **dict.fromkeys(("get_file", "read_log", "search_log"), log),
        **dict.fromkeys(("get_codemap", "read_places", "save_codemap"), codemap),
        **dict.fromkeys(("get_hold", "hold_batch", "extend_hold", "release_hold", "cancel_batch"), held),
        "get_loan": {"batch_id": things["loan_id"]},
        "progress_of": {"task_ids": [things["task_id"]]},
        "open_shell": {"machine": str(things["loan_id"])},
        "merge_clusters": {"others": things["clusters"][1:]},
        "split_cluster": {"test_ids": [things["test_id"]]},
        "revoke_token": {"name": f"{MARK}-token"},
        "import_tests": {"tests": [ListedTest(TEST)]},
    }


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    with Provider({name: [] for name in PEOPLE}) as provider, pytest.MonkeyPatch.context() as patch:
        oidc = provider.settings(patch, grants=GRANTS)
        yard = open_yard(Settings(home=home, model="never-called", access={"oidc": oidc}))
        things = furnish(yard)
        things["loan_id"] = borrow(yard, SYSTEM, LoanRequest(MARK, project="db")).batch_id
        tokens = {name: provider.id_token(name) for name in PEOPLE}
        for token in tokens.values():
            actor_from_token(yard, token)  # a first sign-in stores the person's name
        store, saved = sqlite3.connect(home / "testyard.db"), sqlite3.connect(":memory:")
        store.backup(saved)
        with serving(yard) as url, closing(store), closing(saved):
            yield SimpleNamespace(
                url=url,
                things=things,
                tokens=tokens,
                clients={name: Client(url, token) for name, token in tokens.items()},
                contents=lambda: list(store.iterdump()),
                restore=lambda: saved.backup(store),
            )
        yard.store.close()


def arguments_for(binding, things, **more):
    special = special_arguments(things).get(binding.use_case.__name__, {})
    known = things | ARGUMENTS | special
    fields = binding.model.model_fields
    if "cluster_id" in (*fields, *binding.in_path):
        known["version"] = things["clusters"][0].version
    wanted = [
        n
        for n, field in fields.items()
        if field.is_required() or n in ("project", "suite", "after", *special)
    ]
    if binding.use_case.__name__ in SHARED | FILTERED:
        wanted = [name for name in wanted if name not in ("project", "suite")]
    given = binding.model.model_validate({name: known[name] for name in wanted} | more)
    return {name: known[name] for name in binding.in_path} | binding.gather(dict(given))


def least_for(binding):
    listed = (who for who, names in LEAST.items() if binding.use_case.__name__ in names.split())
    return next(listed, "viewer" if binding.method == "GET" else "developer")


@pytest.mark.parametrize("binding", BINDINGS, ids=lambda binding: binding.use_case.__name__)
def test_an_action_is_open_to_exactly_those_who_have_its_role(lab, binding):
    arguments = arguments_for(binding, lab.things)
    allowed = PEOPLE[PEOPLE.index(least_for(binding)) :]
    lab.restore()
    before = lab.contents()

    for person in PEOPLE:
        if person == "outsider" and binding.use_case.__name__ in SHARED | FILTERED:
            assert MARK not in repr(lab.clients[person].call(binding.use_case, **arguments))
        elif person not in allowed:
            with pytest.raises((Forbidden, NotFound)) as refusal:
                lab.clients[person].call(binding.use_case, **arguments)
            assert MARK not in str(refusal.value) or MARK in repr(arguments)
    assert [line for line in lab.contents() if "keyed_requests" not in line or "CREATE" in line] == before

    # That the same call finds its things shows that each refusal above was for who asked.
    for person in allowed:
        lab.restore()
        try:
            lab.clients[person].call(binding.use_case, **arguments)
        except BadInput, Conflict:
            assert binding.method == "POST"


@pytest.mark.parametrize("name", sorted(FILTERED))
def test_what_the_outsider_gets_is_filtered_and_not_merely_empty(lab, name):
    [binding] = [each for each in BINDINGS if each.use_case.__name__ == name]
    lab.restore()
    outside, inside = (
        lab.clients[person].call(binding.use_case, **arguments_for(binding, lab.things))
        for person in ("outsider", "maintainer")
    )
    assert outside != inside


def test_naming_a_project_s_things_in_a_filter_or_beside_one_s_own_opens_nothing(lab):
    outsider, things = lab.clients["outsider"], lab.things
    own, foreign = things["outsider_s_cluster"], things["clusters"][0]
    lab.restore()
    for use_case, arguments in (
        (merge_clusters, (own.id, own.version, [foreign])),
        (give_verdicts, ([own, foreign],)),
    ):
        with pytest.raises(Forbidden):
            outsider.call(use_case, *arguments)

    for binding in [each for each in BINDINGS if each.method == "GET"]:
        for name in binding.model.model_fields.keys() & things.keys():
            arguments = arguments_for(binding, things | {"cluster_id": own.id}, **{name: things[name]})
            with suppress(Forbidden, NotFound, BadInput):
                assert MARK not in repr(outsider.call(binding.use_case, **arguments)), (binding.path, name)


def test_the_routes_that_carry_files_and_streams_check_roles_too(lab):
    report = {"reports": ("r.tap", b"1..1\nok 1\n")}
    for least, method, path, files in (
        ("viewer", "GET", "/batches/2/download?name=m1/test.log", None),
        ("developer", "POST", "/uploads?project=db&suite=ci", report),
        ("administrator", "GET", f"{lab.url}/metrics", None),
        ("outsider", "GET", "/events", None),
    ):
        for person in PEOPLE:
            with http_client(lab.url, lab.tokens[person]).stream(method, path, files=files) as reply:
                assert reply.status_code == (200 if PEOPLE.index(person) >= PEOPLE.index(least) else 403)


@pytest.mark.parametrize("token", [None, "tyt_" + "0" * 64])
def test_no_route_but_the_health_checks_answers_a_stranger(lab, token):
    stranger = http_client(lab.url, token)
    paths = stranger.get(f"{lab.url}/openapi.json").json()["paths"]
    answers = {
        (method, path): stranger.request(method, lab.url + re.sub(r"{\w+}", "1", path), json={}).status_code
        for path, methods in paths.items()
        for method in methods
    }
    assert len(answers) > len(BINDINGS)
    expected = {"/api/v1/webhooks/{forge}": 403} | dict.fromkeys(OPEN, 200)
    assert answers == {(method, path): expected.get(path, 401) for method, path in answers}


def test_every_use_case_is_bound():
    root = Path(testyard.__file__).parent
    use_cases = {
        node.name
        for path in root.rglob("*.py")
        if path.parent.name != "api"
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.FunctionDef)
        and not node.name.startswith("_")
        and [argument.arg for argument in node.args.args[:2]] == ["yard", "actor"]
    }
    assert use_cases == {binding.use_case.__name__ for binding in BINDINGS} | WITH_ROUTES_OF_THEIR_OWN
