import json
import time

import jwt
import pytest

from tests.support.api import http_client, new_token, serving
from tests.support.oidc import DescribedProvider, Provider
from tests.support.waiting import free_port
from testyard.access.oidc import scopes
from testyard.access.sign_in import actor_from_claims, actor_from_token, sign_in_link, sign_in_token
from testyard.access.tables import tokens
from testyard.access.tokens import create_token, list_tokens, revoke_token
from testyard.batches.submit import Submission, airflow_actor, submit
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.sections.access import OidcSettings
from testyard_base.errors import Conflict, Forbidden, NotSignedIn, ProviderUnavailable

GRANTS = [
    {"role": "Maintainer", "projects": "db", "groups": "db-leads"},
    {"role": "developer", "projects": ["db", "web"], "groups": "engineers"},
    {"role": "viewer", "projects": "*", "users": ["cy", "Di@example.com"]},
]
DB_MAINTAINER = Actor("ada", {"db": Role.MAINTAINER})


@pytest.fixture(scope="module")
def provider():
    with Provider({"ada": ["db-leads", "engineers"], "cy": [], "eve": [], "service:ci": []}) as server:
        yield server


@pytest.fixture
def oidc_yard(make_yard, provider, monkeypatch):
    return make_yard(access={"oidc": provider.settings(monkeypatch, grants=GRANTS)})


def claims_of(provider, user):
    return jwt.decode(provider.id_token(user), options={"verify_signature": False})


def test_people_get_the_highest_role_that_their_groups_or_name_grant(oidc_yard, provider):
    with serving(oidc_yard) as url:
        roles = [
            http_client(url, provider.id_token(user)).get("/me").json()["roles"] for user in ("ada", "cy")
        ]
        assert roles == [{"db": "maintainer", "web": "developer"}, {"*": "viewer"}]
        assert http_client(url, provider.id_token("eve")).get("/audit").status_code == 403


def test_tokens_that_the_provider_did_not_make_for_us_are_refused(oidc_yard, provider):
    genuine, claims = provider.id_token("ada"), claims_of(provider, "ada")
    header = {"kid": jwt.get_unverified_header(genuine)["kid"]}
    with Provider({"ada": ["db-leads"]}) as another:
        from_another_provider = another.id_token("ada")
    for token in (
        from_another_provider,
        provider.id_token("ada", client_id="another-application"),
        provider.id_token("service:ci"),
        f"{genuine.rpartition('.')[0]}.{provider.id_token('eve').rpartition('.')[2]}",
        jwt.encode(claims, None, "none", header),
        jwt.encode(claims, "k" * 32, "HS256", header),
        "not.a.jwt",
    ):
        with pytest.raises(NotSignedIn):
            actor_from_token(oidc_yard, token)


def test_an_expired_token_is_refused(oidc_yard, provider, monkeypatch):
    token = provider.id_token("ada")
    monkeypatch.setattr("testyard.access.oidc.CLOCK_SKEW_SECONDS", -7200)
    with pytest.raises(NotSignedIn, match=r"expired|not yet valid"):
        actor_from_token(oidc_yard, token)


def test_a_provider_that_is_down_is_not_the_caller_s_fault(make_yard, provider, monkeypatch):
    down = provider.settings(monkeypatch, issuer=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ProviderUnavailable, match="cannot read"):
        actor_from_token(make_yard(access={"oidc": down}), provider.id_token("ada"))


def test_the_workbench_s_claims_give_roles_until_the_session_ends(oidc_yard, provider):
    keycloak = claims_of(provider, "eve") | {"realm_access": {"roles": ["db-leads"]}}
    assert actor_from_claims(oidc_yard, keycloak) == Actor("eve", {"db": Role.MAINTAINER})
    for wrong in ({"iat": time.time() - 13 * 3600}, {"iss": "https://elsewhere.example.com"}):
        with pytest.raises(NotSignedIn):
            actor_from_claims(oidc_yard, keycloak | wrong)


def test_what_people_can_edit_at_the_provider_gives_no_role(oidc_yard, provider):
    def roles(**edited):
        return actor_from_claims(oidc_yard, claims_of(provider, "eve") | edited).roles

    assert roles(preferred_username="cy") == roles(email="di@example.com") == {}
    assert roles(email="di@example.com", email_verified=False) == {}
    assert roles(email="di@example.com", email_verified=True) == roles(oid="cy") == {"*": Role.VIEWER}


def test_a_name_stays_with_the_person_who_first_had_it(make_yard, store_url, provider, monkeypatch):
    yard = make_yard(store=store_url, access={"oidc": provider.settings(monkeypatch, grants=GRANTS)})

    def name(user, wanted):
        return actor_from_claims(yard, claims_of(provider, user) | {"preferred_username": wanted}).name

    assert name("eve", "ada") == "ada"  # with no role she owns nothing, and reserves nothing
    assert name("ada", "ada") == name("ada", "countess") == "ada"
    assert name("cy", "ada").startswith("ada-")


def test_the_generated_token_signs_in_only_until_oidc_is_configured(yard, make_yard, provider, monkeypatch):
    token = sign_in_token(yard.settings)
    assert sign_in_link(yard.settings).endswith(f"/?token={token}")
    assert actor_from_token(yard, token).can(Role.MAINTAINER, EVERY_PROJECT)
    with_oidc = make_yard(access={"oidc": provider.settings(monkeypatch)})
    for refusing, presented in ((yard, ""), (yard, token[:-1]), (yard, "é"), (with_oidc, token)):
        with pytest.raises(NotSignedIn):
            actor_from_token(refusing, presented)


def test_a_token_is_stored_as_a_digest_and_ends_when_revoked_or_expired(any_yard):
    revoked, expired = (create_token(any_yard, DB_MAINTAINER, name, Role.VIEWER, ["db"], 1) for name in "ab")
    assert actor_from_token(any_yard, revoked.secret) == Actor("service:a", {"db": Role.VIEWER})
    revoke_token(any_yard, DB_MAINTAINER, "a")
    with any_yard.store.write() as conn:
        assert revoked.secret[4:] not in str(conn.execute(tokens.select()).all())
        conn.execute(tokens.update().where(tokens.c.name == "b").values(expires_at=1))
    for ended in (revoked, expired):
        with pytest.raises(NotSignedIn):
            actor_from_token(any_yard, ended.secret)
    with pytest.raises(Conflict):
        create_token(any_yard, DB_MAINTAINER, "a", Role.VIEWER, ["db"])


def test_a_token_reaches_no_further_than_its_maker(yard):
    service = actor_from_token(yard, new_token(yard, name="everything"))
    for maker, projects in ((DB_MAINTAINER, ["db", "web"]), (DB_MAINTAINER, ["*"]), (service, ["db"])):
        with pytest.raises(Forbidden):
            create_token(yard, maker, "ci", Role.VIEWER, projects)
    assert list_tokens(yard, DB_MAINTAINER) == []


def test_airflow_reaches_only_its_projects(make_yard, home):
    (home / "suites").mkdir()
    for project in ("db", "web"):
        (home / "suites" / f"{project}.yaml").write_text(
            f"name: {project}\nproject: {project}\ncommand: make\nreports: r.xml"
        )
    assert set(airflow_actor(make_yard().settings).roles) == {"db", "web"}
    yard = make_yard(access={"airflow_projects": "db"})
    assert submit(yard, airflow_actor(yard.settings), Submission("db")).batch_ids
    with pytest.raises(Forbidden):
        submit(yard, airflow_actor(yard.settings), Submission("web"))


def test_the_command_line_makes_a_token_works_remotely_with_it_and_revokes_it(yard, cli, tmp_path):
    secret = cli("token", "create", "ci", "--project", "db", "--role", "Developer").stdout.strip()
    with serving(yard) as url:
        remote = {"TESTYARD_SERVER": url, "TESTYARD_TOKEN": secret, "TESTYARD_HOME": str(tmp_path / "none")}
        assert json.loads(cli("whoami", "--json", **remote).stdout)["roles"] == {"db": "developer"}
        assert cli("token", "revoke", "ci").returncode == 0
        refused = cli("whoami", **remote)
    assert (refused.returncode, refused.stderr) == (2, "testyard: the token is unknown, expired or revoked\n")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("offered", "setting", "asked"),
    [
        (
            ["openid", "email", "groups", "profile", "offline_access"],
            None,
            "openid email profile groups",
        ),  # Dex
        (["openid", "profile", "email", "offline_access"], None, "openid email profile"),  # Entra ID
        (["openid", "groups"], ["teams"], "openid teams"),
    ],
)
def test_the_groups_scope_is_asked_of_a_provider_that_offers_it(offered, setting, asked):
    with DescribedProvider(scopes_supported=offered) as described:
        settings = OidcSettings(**described.settings(), grants=GRANTS, scopes=setting)
        assert " ".join(scopes(settings)) == asked


def test_entra_s_version_1_access_tokens_are_taken_from_its_own_tenant_only(make_yard):
    """The claims are those of the access token reference of Microsoft's identity platform."""
    ours, theirs = "aaaabbbb-0000-cccc-1111-dddd2222eeee", "ffffbbbb-0000-cccc-1111-dddd2222eeee"
    claims = {
        "aud": "api://testyard",
        "sub": "s",
        "oid": "o",
        "upn": "ada@example.com",
        "roles": ["db-leads"],
    }
    with DescribedProvider(f"/{ours}/v2.0") as entra:
        yard = make_yard(access={"oidc": {**entra.settings(), "grants": GRANTS}})
        ada = actor_from_token(yard, entra.signed(iss=f"https://sts.windows.net/{ours}/", **claims))
        assert (ada.name, ada.roles) == ("ada@example.com", {"db": Role.MAINTAINER})
        with pytest.raises(NotSignedIn, match="not issued by"):  # every tenant has the same keys
            actor_from_token(yard, entra.signed(iss=f"https://sts.windows.net/{theirs}/", **claims))
