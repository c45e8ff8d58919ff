import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.suites import write_suite
from testyard.core.fields import format_duration, parse_duration
from testyard.core.settings import load_settings
from testyard.suites.files import configured_plans, configured_suites, load_suite
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput

CLEAN = "name: größe\ncommand: |\n  make\n  make test\nreports: [a.xml]\ntimeout: 90m\n"


def read(tmp_path, content):
    (tmp_path / "s.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_suite(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "---\n# Our suite\n\n" + CLEAN.replace("reports", "\n\nReports") + "owner:\n",
        CLEAN.replace("[a.xml]", "a.xml").replace("90m", "1 Hour 30 min"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content, tmp_path):
    assert read(tmp_path, content) == read(tmp_path, CLEAN)


def test_values_stay_as_written(tmp_path):
    suite = read(tmp_path, CLEAN + "matrix: {PY: [3.10, 3.9]}\nenv: {A: no, B: 010, C: 1:30, D: }\n")
    assert suite.cells() == [{"PY": "3.10"}, {"PY": "3.9"}]
    assert suite.env == {"A": "no", "B": "010", "C": "1:30", "D": ""}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "name: is missing"),
        ("- a\n- b\n", "key: value"),
        (CLEAN + "timeout: 5m\n", "line 7: key 'timeout' is given twice"),
        (CLEAN + "Timeout: 5m\n", "given twice"),
        (CLEAN.replace("90m", "600"), "timeout: '600' is not a duration"),
        (CLEAN.replace("90m", "0s"), "timeout"),
        (CLEAN + "roles:\n\tserver: {}\n", "line 8: not valid YAML"),
        (CLEAN.encode("latin-1"), "save it as UTF-8"),
        (CLEAN + "machines: many\n", "machines: should be a valid integer"),
        (CLEAN + "secrets: {KEY: hunter2}\n", "secrets.KEY: a secret is named"),
        (CLEAN + "env: {'A B': x}\n", "env.A B"),
        (CLEAN + "shards: 2\n", "list_tests"),
        (CLEAN + "branch: main\n", "repository"),
        (CLEAN + "repository: x\nbranch: --upload-pack=x\n", "branch"),
        (CLEAN + "roles: {a: {driver: true}, b: {}}\n", "put it last"),
        (CLEAN + "test_id: '{method}'\n", "test_id"),
        (CLEAN + "matrix:\n" + "".join(f"  V{n}: [a, b]\n" for n in range(40)), "the limit is 1000"),
        (CLEAN + "owner: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
        (CLEAN + "env: &loop {A: *loop}\n", "s.yaml"),
        (BOMB, "aliases"),
        ("[" * 100_000, "nest"),
        ("#" * 3_000_000, "limit of 2 MB"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_wrong_file_is_named_with_its_cause(content, words, tmp_path):
    with pytest.raises(BadInput, match=r"s\.yaml") as refusal:
        read(tmp_path, content)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


_KEYS = st.sampled_from([*Suite.model_fields, "count", "ready", "outputs", "<<"])
_VALUES = st.recursive(
    st.sampled_from(["1", "5m", "x", "~", "true", "-3", "*a", "&a x", "!!int x", "!!set", "!!timestamp 1"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(_KEYS, inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
        )
    ),
)


@given(st.dictionaries(_KEYS, _VALUES, max_size=3) | st.binary())
def test_any_file_gives_a_suite_or_a_clear_refusal(tmp_path_factory, content):
    if isinstance(content, dict):
        pairs = {"name": "x", "command": "x", "reports": "x"} | content
        content = "".join(f"{key}: {value}\n" for key, value in pairs.items())
    try:
        assert read(tmp_path_factory.getbasetemp(), content).cast()
    except BadInput as refusal:
        assert "s.yaml" in str(refusal)


@given(st.integers(1, 3599))
def test_a_duration_survives_being_shown(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


def test_a_broken_file_spoils_only_itself(home):
    write_suite(home / "suites", "good")
    write_suite(home / "suites", "bad", timeout="soon")
    for folder in ("a", "b"):
        write_suite(home / "suites" / folder, "twin")
    (home / "plans").mkdir()
    (home / "plans/night.yml").write_text("name: night\nsuites: good\nschedule: at 2\ntimezone: Berlin")

    suites = configured_suites(load_settings())

    assert list(suites.items) == ["good"]
    for name, words in {"bad": "not a duration", "twin": "rename one", "god": "did you mean 'good'"}.items():
        with pytest.raises(BadInput, match=words):
            suites.get(name)
    with pytest.raises(BadInput, match=r"(?s)not a cron schedule.*not a time zone"):
        configured_plans(load_settings()).get("night")


def test_a_mounted_config_map_shows_each_suite_once(home):
    write_suite(home / "suites/..2030_01_01", "unit")
    (home / "suites/..data").symlink_to("..2030_01_01")
    (home / "suites/unit.yaml").symlink_to("..data/unit.yaml")

    suites = configured_suites(load_settings())

    assert (list(suites.items), suites.problems) == (["unit"], {})


def test_variables_override_the_configuration(home, monkeypatch):
    (home / "testyard.yaml").write_text("Archive: {Retention: 7d, url: logs}\nWorkbench_URL: http://a\n")
    monkeypatch.setenv("TESTYARD_ARCHIVE__URL", "elsewhere")
    monkeypatch.setenv("TESTYARD_WORKBENCH_URL", "http://b")
    settings = load_settings()
    assert (settings.archive.retention, settings.archive.url) == (7 * 86400, "elsewhere")
    assert settings.workbench_url == "http://b"
