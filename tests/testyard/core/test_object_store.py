import pytest
from s3fs import S3FileSystem

from tests.support import scenarios
from tests.support.s3 import S3
from tests.support.yards import run_suite
from testyard.core.archive import Archive
from testyard_base.errors import BadInput, NotFound

pytestmark = pytest.mark.s3

ONE_PREFIX = [
    {"Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], "Resource": "arn:aws:s3:::logs/yard/*"},
    {
        "Action": "s3:ListBucket",
        "Resource": "arn:aws:s3:::logs",
        "Condition": {"StringLike": {"s3:prefix": "yard/*"}},
    },
]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        server.admin.create_bucket(Bucket="logs")
        yield server


@pytest.fixture(autouse=True)
def _no_client_of_another_test():
    S3FileSystem.clear_instance_cache()


@pytest.fixture
def archive_setting(s3, monkeypatch, tmp_path):
    s3.sign_in(monkeypatch, *ONE_PREFIX)
    return {"url": f"s3://logs/yard/{tmp_path.name}"}


@pytest.mark.parametrize("name", scenarios.NAMES)
def test_scenario_with_a_key_for_one_prefix(name, home, tmp_path, make_yard, archive_setting, s3):
    found, configuration = scenarios.install(home, tmp_path)
    yard = make_yard(archive=archive_setting, **configuration)

    scenarios.check(found[name], *run_suite(yard, home / "suites" / f"{name}.yaml").batches)

    assert s3.admin.list_objects_v2(Bucket="logs", Prefix=f"yard/{tmp_path.name}/batches/1/")["KeyCount"]


def test_a_file_of_any_name_is_kept_read_and_removed(make_yard, archive_setting, tmp_path):
    yard, key = make_yard(archive=archive_setting), "batches/1/a [b]*?#%20 页.log"
    (tmp_path / "log").write_text("kept")
    yard.archive.check_writable()
    yard.archive.put(key, tmp_path / "log")

    assert Archive(yard.settings).local(key).read_text() == "kept"
    yard.archive.remove("batches/1")
    with pytest.raises(NotFound):
        yard.archive.local(key)


def test_a_mistyped_bucket_is_named_and_not_made(make_yard, s3, monkeypatch):
    s3.sign_in(monkeypatch, {"Action": "s3:*", "Resource": "arn:aws:s3:::*"})
    with pytest.raises(BadInput, match="bucket does not exist"):
        make_yard(archive={"url": "s3://lgos/yard"}).archive.check_writable()
    assert [bucket["Name"] for bucket in s3.admin.list_buckets()["Buckets"]] == ["logs"]
