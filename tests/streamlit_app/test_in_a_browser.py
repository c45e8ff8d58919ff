"""The workbench as people use it: its own server, a real worker, Chromium and a real OIDC provider."""

import csv
import io
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import Workbench, settled
from tests.support.browser import browser as browser
from tests.support.furnished import MARK, furnish
from tests.support.nights import crashed, night
from tests.support.oidc import Provider
from tests.support.suites import reporting, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import machine_states, run_suite
from testyard.access.sign_in import actor_from_token, sign_in_token
from testyard.access.tokens import create_token, revoke_token
from testyard.agent_tasks.tables import sessions, tasks
from testyard.core.actor import SYSTEM, Role
from testyard.machines.preserving import list_holds
from testyard.monitoring.trail import list_entries
from testyard.selection.tables import selection_checks
from testyard.triage.inbox import list_clusters
from testyard.triage.tables import results
from testyard_base.errors import NotSignedIn

pytestmark = pytest.mark.browser

ERRORS = {
    "storage": "ChecksumError: page 7 is torn",
    "network": "ConnectionRefusedError: the licence server is away",
    "dates": "OverflowError: year is out of range",
    "sql": "SyntaxError: unexpected token near FROM",
    "search": "KeyError: stemmer",
}


def fail(yard, name, **keys):
    command = (
        f"seq 500; echo '{ERRORS[name]}'; {reporting(failed=[f'test_{name}'], message=ERRORS[name])}; exit 1"
    )
    return run_suite(yard, write_suite(yard.settings.home / "suites", name, command=command, **keys)).batches[
        0
    ]


def rewrite_output(yard, text):
    with yard.store.write() as conn:
        conn.execute(results.update().values(text=text))


def press(page, name, within=None):
    (within or settled(page)).get_by_role("button", name=re.compile(rf"(^|\s){name}(\s|$)")).last.click()


def release(page, within=None):
    """After a refusal, its question is still open."""
    page.keyboard.press("Escape")
    expect(page.get_by_test_id("stPopoverBody").filter(visible=True)).to_have_count(0)
    press(page, r"Release local-\d", within)
    page.get_by_role("button", name="Clean and release").click()


def told(page, words):
    expect(page.locator(".notice")).to_contain_text(words)
    settled(page)


def readable(page, text):
    page.wait_for_function(
        "text => text.offsetWidth > 240 && text.scrollWidth <= text.offsetWidth", arg=text.element_handle()
    )


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def row(page, words):
    return settled(page).locator("[class*=st-key-row-]", has_text=words)


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def exported(page, name):
    slug = name.replace(" ", "-")
    file, contents = downloaded(page, page.locator(f".st-key-csv-{slug} a:visible"))
    assert file == f"testyard-{slug.lower()}.csv"
    return list(csv.DictReader(io.StringIO(contents.decode("utf-8-sig"))))


def done_by(yard, prefix):
    entries = list_entries(yard, SYSTEM, limit=1000).items[::-1]
    return [(each.actor, each.action) for each in entries if each.action.startswith(prefix)]


def test_a_whole_mornings_triage(make_yard, browser):
    yard = make_yard(batches={"poll": "0.2s"})
    with Workbench(yard) as workbench:
        for name in ERRORS:
            fail(yard, name, **({"preserve": "on_failure"} if name == "storage" else {}))
        write_suite(yard.settings.home / "suites", "a-slow-one", command="echo still going; sleep 600")
        worker = subprocess.Popen([sys.executable, "-m", "testyard", "worker"])
        workbench.callback(worker.wait)
        workbench.callback(worker.terminate)
        page = workbench.open(browser, token=sign_in_token(yard.settings))
        expect(page.locator(".cause")).to_have_count(5)

        press(page, "Claim", row(page, "ChecksumError"))
        told(page, "It is yours")
        # Another row's button may be under the pointer by the second half of a double click.
        row(page, "KeyError").get_by_role("button", name="Confirm").dispatch_event("click", {"detail": 2})
        follow(page, "ChecksumError")
        expect(page.locator(".evidence .lines > [class]", has_text=ERRORS["storage"])).to_be_visible()

        # The page waits for someone who types, and then catches up with its folds as they were.
        rewrite_output(yard, "Told once")
        page.locator("td summary").click()
        press(page, "Ticket")
        page.get_by_label("Ticket's address").fill("half typed")
        rewrite_output(yard, "Told anew")
        expect(page.get_by_role("button", name="This page has changed")).to_be_visible()
        expect(page.get_by_label("Ticket's address")).to_have_value("half typed")
        page.locator("h1").click()
        expect(page.locator("td").get_by_text("Told anew")).to_be_visible()

        page.locator(".evidence a").first.click()
        expect(page.get_by_text(re.compile("Lines .* of 501 lines"))).to_be_visible()
        page.go_back()
        press(page, "Ticket")
        page.get_by_label("Ticket's address").fill("https://tickets.example.com/7")
        press(page, "Link ticket")
        expect(page.get_by_role("link", name="tickets.example.com/7")).to_be_visible()
        press(page, "Confirm")
        told(page, "Confirmed")
        for width in (390, 900, 1440):
            page.set_viewport_size({"width": width, "height": 900})
            readable(page, row(page, "Hold asked for").locator(".stHtml").first)
        release(page)
        told(page, "Released local-")

        follow(page, "← Inbox")
        page.set_viewport_size({"width": 390, "height": 500})
        readable(page, row(page, "ConnectionRefusedError").locator(".cause > div").first)
        last = page.locator(".cause a.name").last
        last.click()
        follow(page, "← Inbox")
        expect(last).to_be_in_viewport()
        page.set_viewport_size({"width": 1440, "height": 900})
        follow(page, "ConnectionRefusedError")
        press(page, "Correct")
        page.get_by_role("menuitem", name="Test bug").click()
        told(page, "corrected")

        follow(page, "Next that needs a person")
        expect(page.locator("h1")).not_to_contain_text("ConnectionRefusedError")
        follow(page, "← Inbox")
        follow(page, "OverflowError")
        press(page, "Known issue")
        page.get_by_label("Ticket", exact=True).fill("DB-12")
        press(page, "Preview")
        expect(page.get_by_text("It covers 1 cluster")).to_be_visible()
        press(page, "Save known issue")
        told(page, "no longer ask for a person")

        follow(page, "← Inbox")
        expect(page.locator(".cause")).to_have_count(2)
        row(page, "SyntaxError").locator(".stCheckbox label").click()
        press(page, "Select all")
        press(page, "Confirm 2 selected")
        expect(page.get_by_text("Nothing needs you")).to_be_visible()

        follow(page, "Batches")
        press(page, "Submit a suite")
        page.get_by_role("button", name="Submit", exact=True).click()
        told(page, "Submitted 1 batch")
        follow(page, "a-slow-one")
        expect(page.locator(".output.tail")).to_contain_text("still going")
        press(page, "Cancel")
        press(page, "Cancel the batch")
        expect(page.locator(".heading .badge")).to_have_text("Cancelled")

        follow(page, "Insights")
        page.get_by_role("tab", name="Triage").click()
        expect(page.get_by_text("Verdicts by people")).to_be_visible()
        days = exported(page, "Agreement")
        assert sum(int(day["verdicts"]) for day in days) == 5
        wait_for(lambda: set(machine_states(yard)) == {"free"})

    assert not any(cluster.needs_person for cluster in list_clusters(yard, SYSTEM).items)
    assert {"cluster.claimed", "cluster.corrected"} <= {action for _, action in done_by(yard, "cluster.")}


def test_two_people_sign_in_by_oidc_and_act_on_the_same_hold(make_yard, browser, monkeypatch):
    with Provider({"early": ["team"], "late": ["team"]}) as provider:
        grants = [{"groups": "team", "role": "developer", "projects": "default"}]
        yard = make_yard(access={"oidc": provider.settings(monkeypatch, grants=grants)})
        with Workbench(yard) as workbench:
            other, shared = (fail(yard, name, preserve="on_failure").id for name in ("sql", "storage"))

            def sign_in(name):
                page = workbench.open(browser, "machines", token=sign_in_token(yard.settings))
                press(page, "Sign in")
                page.get_by_role("button", name=name).click()
                expect(page.get_by_text(f"Signed in as {name}")).to_be_visible()
                expect(page.get_by_role("heading", name="Holds")).to_be_visible()
                return page

            early, late = sign_in("early"), sign_in("late")
            press(late, "Extend", row(late, f"batch {other}"))
            late.get_by_role("menuitem", name="Until noon").click()
            told(late, "expires")
            # The page holds still under a pointer, and says that it is behind.
            row(late, f"batch {shared}").hover(position={"x": 5, "y": 5})
            press(early, "Take over", row(early, f"batch {shared}"))
            early.get_by_label("Why are the machines needed?").fill("Reading the core dump")
            press(early, "Preserve")
            told(early, "expires")

            expect(late.get_by_role("button", name="This page has changed")).to_be_visible()
            release(late, row(late, f"batch {shared}"))
            told(late, "has changed since you looked")
            release(late, row(late, "Reading the core dump"))
            told(late, "is held by early")

            release(early, row(early, f"batch {shared}"))
            told(early, "Released")
            press(early, "Sign out")
            expect(
                early.get_by_role("heading", name="Sign in to Testyard").or_(
                    early.get_by_role("button", name="End session")
                )
            ).to_be_visible()

    assert [hold.batch_id for hold in list_holds(yard, SYSTEM).items] == [other]
    assert done_by(yard, "hold.extended") == [("late", "hold.extended")]
    assert done_by(yard, "hold.released") == [("early", "hold.released")]


def test_files_patches_and_tables_are_downloaded_until_the_token_is_revoked(make_yard, browser, monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")
    furnish(yard := make_yard())
    token = create_token(yard, SYSTEM, "brief", Role.VIEWER, ["db"]).secret
    with yard.store.write() as conn:
        conn.execute(tasks.update().values(state="succeeded"))
        place = {"path": "db.py", "start": 1, "end": 1, "title": "A place", "code": "version = 2"}
        trace = {"id": "1", "title": "All", "locations": [{"id": f"p{n}", **place} for n in range(30)]}
        codemap = {"question": "Where?", "commit": "c" * 40, "traces": [trace]}
        conn.execute(sessions.update().filter_by(task_id=2).values(result=codemap))
        missed = {"selected": 1, "total": 4, "broken": 2, "missed": 1, "missed_tests": ["=1+1"]}
        conn.execute(selection_checks.update().values(missed))
    with Workbench(yard) as workbench:
        page = workbench.open(browser, "tasks?task=1", token=token)
        assert downloaded(page, page.get_by_role("button", name="Download patch")) == (
            "task-1.patch",
            b"diff",
        )

        page.goto(f"{workbench.url}/tasks?task=2")
        page.locator("#node-p29").click()
        expect(page.locator("#place-p29")).to_be_in_viewport()
        assert page.locator("#node-p29 text").first.bounding_box()["height"] > 11

        follow(page, "Insights")
        assert sum(int(day["failed"]) for day in exported(page, "Failed tests")) == 2
        page.get_by_role("tab", name="Agents").click()
        assert exported(page, "Code tasks")[0]["tasks"] == "1"
        page.get_by_role("tab", name="Test selection").click()
        assert exported(page, "Selection checks")[0]["missed_tests"] == "'=1+1"

        page.goto(f"{workbench.url}/batches?batch=2&tab=Files")
        button = page.get_by_role("button", name="Download")
        assert downloaded(page, button) == ("test.log", f"error: {MARK}\n".encode())
        address = button.evaluate("link => link.href")
        other = workbench.open(browser, token=sign_in_token(yard.settings))
        assert [each.get(address).ok for each in (page.request, other.request)] == [True, False]
        assert httpx.get(address).status_code == 403
        revoke_token(yard, SYSTEM, "brief")
        assert page.request.get(address).status == 403

        [cookie] = [each for each in other.context.cookies() if each["name"].startswith("testyard")]
        with pytest.raises(NotSignedIn):
            actor_from_token(yard, cookie["value"])
        other.get_by_role("button", name="Sign out").click()
        expect(other.get_by_role("heading", name="Sign in to Testyard")).to_be_visible()
        other.context.add_cookies([cookie])
        other.reload()
        expect(other.get_by_text("Your session has ended")).to_be_visible()


def test_the_link_signs_a_browser_in_for_good_and_text_stays_text(yard, browser, tmp_path):
    with Workbench(yard) as workbench:
        lively = (
            f"![a]({workbench.url}/alive) <img src={workbench.url}/alive> [b]({workbench.url}/alive) **c**"
        )
        night(
            yard,
            crashed(f"test_[{lively}]", f"KeyError: {lively}"),
            log=f"KeyError: {lively}\n",
            title=lively,
        )
        page = workbench.open(browser, "tests", token="wrong")
        expect(page.get_by_role("heading", name="Sign in to Testyard")).to_be_visible()

        page.goto(f"{workbench.url}/cluster?cluster=1&token={sign_in_token(yard.settings)}")
        expect(page.get_by_role("heading", name="KeyError")).to_be_visible()
        assert page.url == f"{workbench.url}/cluster?cluster=1"
        assert sign_in_token(yard.settings) not in page.evaluate("document.cookie")
        page.reload()

        def is_text(heading):
            expect(page.get_by_role("heading", name=heading, level=1)).to_be_visible()
            expect(settled(page).get_by_text("<img src=").first).to_be_visible()
            assert page.locator("[src*=alive], [href*=alive]").count() == 0

        press(page, "Confirm")
        told(page, "![a](")
        is_text("KeyError")
        for name, heading in {"#1": "#1", "tests.test_db": "tests.test_db", "← Tests": "Tests"}.items():
            follow(page, name)
            is_text(heading)

        # Airflow shows the workbench like this: in a sandboxed frame, from another port.
        sandbox = "allow-scripts allow-same-origin allow-forms allow-downloads"
        frame = f'<iframe sandbox="{sandbox}" src="{workbench.url}" width=1200 height=800>'
        (tmp_path / "index.html").write_text(frame)
        host = workbench.enter_context(
            ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
        )
        threading.Thread(target=host.serve_forever, daemon=True).start()
        workbench.callback(host.shutdown)
        tab = page.context.new_page()
        tab.goto(f"http://127.0.0.1:{host.server_port}")
        expect(tab.frame_locator("iframe").get_by_text("Nothing needs you")).to_be_visible()
