"""Sign-in with a real OpenID provider that we did not write, in Chromium."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import oidc
from tests.support.browser import Workbench, browser  # noqa: F401
from tests.support.suites import RED, write_suite
from tests.support.waiting import free_port, wait_for
from tests.support.yards import run_suite

pytestmark = pytest.mark.browser


@contextmanager
def provider(folder, redirect):
    npm = shutil.which("npm") or pytest.skip("npm is not on the PATH")
    subprocess.run(
        [npm, "install", "--silent", "--no-audit", "--prefix", folder, "oidc-provider"], check=True
    )
    script, port = shutil.copy(Path(oidc.__file__).with_name("certified_provider.mjs"), folder), free_port()

    def answers():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/jwks").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(["node", script, str(port), redirect]) as server:
        try:
            wait_for(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def test_a_group_gives_a_role_and_only_its_holder_downloads(make_yard, browser, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SECRET", oidc.CLIENT_SECRET)
    port = free_port()
    with provider(tmp_path, f"http://127.0.0.1:{port}/oauth2callback") as issuer:
        client = {"issuer": issuer, "client_id": oidc.CLIENT_ID, "client_secret": "env:SECRET"}
        grants = [{"groups": "team", "role": "viewer", "projects": "default"}]
        yard = make_yard(access={"oidc": {**client, "grants": grants}})
        run_suite(yard, write_suite(tmp_path, command=RED))
        with Workbench(yard, port) as workbench:
            page = workbench.open(browser)
            page.get_by_role("button", name="Sign in").click()
            expect(page.get_by_text("Signed in as ada")).to_be_visible()
            expect(page.get_by_text("2 != 3").first).to_be_visible()

            page.goto(f"{workbench.url}/batches?batch=1&tab=Files")
            with page.expect_download() as started:
                page.get_by_role("button", name="Download").first.click()
            assert "2 != 3" in Path(started.value.path()).read_text()
            assert httpx.get(started.value.url).status_code in (401, 403, 404)
