"""The real workbench in a real Chromium.

    with Workbench(yard) as workbench:
        page = workbench.open(browser, "machines", token=sign_in_token(yard.settings))

`browser` is a fixture: import it into the test module. Each `open` is another person, with their own cookies.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import wait_for
from testyard.stack.up import free_ports

PATIENCE_MS = 90_000
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with chromium() as launched:
        yield launched


class Workbench(ExitStack):
    """`testyard workbench` on a free port, for the installation that the yard's files describe."""

    def __init__(self, yard, port=None):
        super().__init__()
        port = port or free_ports({"workbench": 0})["workbench"]
        self.url = f"http://127.0.0.1:{port}"
        env = {**os.environ, **yard.settings.environment(), "TESTYARD_WORKBENCH_URL": self.url}
        server = subprocess.Popen(
            [sys.executable, "-m", "testyard", "workbench", "--port", str(port)], env=env
        )
        self.callback(server.wait)
        self.callback(server.kill)

    def answers(self):
        try:
            return httpx.get(f"{self.url}/_stcore/health").is_success
        except httpx.TransportError:
            return False

    def open(self, browser, address="", token=None):
        wait_for(self.answers)
        context = self.enter_context(browser.new_context(viewport={"width": 1440, "height": 900}))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        url = httpx.URL(f"{self.url}/{address}")
        page.goto(str(url.copy_add_param("token", token) if token else url))
        return page


def settled(page):
    """Waits until the page has been drawn, and nothing on it is left from before."""
    drawn = ".stMain .stHtml :is(h1, .callout, .empty):visible"  # a notice may have faded
    page.wait_for_selector(f"[data-test-script-state=notRunning] {drawn}")
    expect(page.locator("[data-stale=true]")).to_have_count(0)
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
    return page
