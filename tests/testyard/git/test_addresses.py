import pytest

from tests.support.suites import write_suite
from testyard.code_tasks.codemaps import CodeQuestion, start_codemap
from testyard.core.actor import SYSTEM
from testyard.core.sections.code import CodeSettings
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput
from testyard_base.yaml_files import explained, load_model


@pytest.mark.parametrize(
    "start", ["https://ci:hunter2", "HTTP://hunter2", "ssh://ci:hunter2", "https://ci:a/hunter2"]
)
def test_an_address_with_credentials_is_refused_without_being_repeated(yard, tmp_path, start):
    address = f"{start}@127.0.0.1:1/db/core.git"

    def in_settings():
        with explained("testyard.yaml"):
            CodeSettings(repositories={"default": address})

    for use in (
        in_settings,
        lambda: load_model(write_suite(tmp_path, repository=address), Suite),
        lambda: start_codemap(yard, SYSTEM, CodeQuestion("Where?", address)),
    ):
        with pytest.raises(BadInput, match="remove the user name") as refusal:
            use()
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "address",
    ["git@example.com:db/core.git", "ssh://git@example.com:22/db/core", "https://example.com:8443/db/@core"],
)
def test_an_address_without_credentials_is_kept(tmp_path, address):
    assert load_model(write_suite(tmp_path, repository=address), Suite).repository == address
