"""The main flows in Chromium, against one real `tickwell serve`."""

import re

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import job, ok
from tests.support.processes import Processes, free_port
from tests.support.programs import require
from tests.support.waiting import DEADLINE_S, wait_until

ADMIN_TOKEN = "admin-token-of-the-browser-tests-0123456789"

expect.set_options(timeout=DEADLINE_S * 1000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The admin's client, with the link that `serve` printed as its `.link`."""
    folder, port = tmp_path_factory.mktemp("console"), free_port()
    env = {"TICKWELL_ADMIN_TOKEN": ADMIN_TOKEN, "TICKWELL_DOCKER_URL": f"unix://{folder}/none.sock"}
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with (
        Processes(folder, env) as processes,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client,
    ):
        serve = processes.start("serve", "--port", port, "--data-dir", folder / "d", "--workers", 1)
        client.link = re.search(r"http\S+/sign-in\S+", serve.wait_for_output("/sign-in"))[0]
        yield client
        serve.stop()


@pytest.fixture(scope="module")
def browser():
    program = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )


@pytest.fixture
def new_page(browser, server):
    """Fails the test on a script error, a breach of the policy or a request to another host."""
    contexts, faults = [], []
    base_url = str(server.base_url)

    def open_page(token=ADMIN_TOKEN, **options):
        contexts.append(browser.new_context(base_url=base_url, timezone_id="Asia/Tokyo", **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(DEADLINE_S * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(base_url) or faults.append(sent.url))
        if token:
            page.goto("/sign-in")
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def create(server, **fields):
    return ok(server.post("/v1/jobs", json=job(**fields)), 201)["job_id"]


def test_the_printed_link_signs_in_once_and_shows_the_viewers_zone(new_page, server):
    page = new_page(token=None)
    page.goto(server.link)
    expect(page.get_by_text("Times in Asia/Tokyo")).to_be_visible()
    assert page.evaluate("document.cookie") == "tickwell_zone=Asia/Tokyo"

    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(server.link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_a_job_is_previewed_created_run_paused_edited_and_deleted(new_page, receiver):
    page = new_page()
    page.goto("/jobs/new")
    page.get_by_label("Name", exact=True).fill("nightly")
    page.get_by_label("Schedule", exact=True).fill("30 25 * * *")
    expect(page.locator("#preview").get_by_role("alert")).to_contain_text("25")
    page.get_by_label("Schedule", exact=True).fill("30 2 * * *")
    expect(page.locator("#preview")).to_contain_text("02:30 JST")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    expect(page.locator("#preview")).to_contain_text("02:30 does not exist that day")
    expect(page.get_by_label("Run at")).to_be_hidden()
    page.get_by_label("URL").fill(receiver.url("/nightly"))
    press(page, "Create job")

    press(page, "Run now")
    expect(page.locator("h1")).to_contain_text("Succeeded")
    assert receiver.at("/nightly")

    page.get_by_role("link", name="nightly").click()
    press(page, "Pause")
    expect(page.locator("h1")).to_contain_text("Paused")
    press(page, "Resume")
    press(page, "Resume job")
    expect(page.locator("h1")).to_contain_text("Active")

    page.get_by_role("link", name="Edit").click()
    press(page, "Weekdays at 9")
    press(page, "Save changes")
    expect(page.locator("#figures")).to_contain_text("At 09:00, Monday to Friday")

    press(page, "Delete")
    press(page, "Delete job")
    expect(page.get_by_role("status")).to_contain_text("Deleted")
    expect(page.get_by_role("link", name="nightly")).to_have_count(0)


def test_a_log_grows_as_text_while_its_run_is_cancelled_and_retried(new_page, server, tmp_path):
    gate = tmp_path / "gate"
    script = rf"""printf '<b>attempt %s</b>\033[31m\n' "$TICKWELL_ATTEMPT"
        until [ -e {gate} ]; do sleep 0.1; done; echo opened
        [ "$TICKWELL_ATTEMPT" = 2 ] || sleep 600"""
    job_id = create(server, target={"type": "command", "command": script}, schedule="0 0 29 2 *")
    page = new_page()
    page.goto(f"/jobs/{job_id}")
    press(page, "Run now")
    log = page.get_by_role("log")
    expect(log).to_have_text(r"<b>attempt 1</b>\x1b[31m")
    gate.touch()
    expect(log).to_contain_text("opened")

    press(page, "Cancel run")
    expect(page.locator("h1")).to_contain_text("Cancelled")
    press(page, "Retry")
    expect(page.locator("h1")).to_contain_text("Succeeded")
    expect(log).to_contain_text("attempt 2")
    page.get_by_role("link", name="Attempt 1").click()
    expect(log).to_contain_text("attempt 1")


def test_dead_runs_are_found_from_the_overview_and_retried_in_bulk(new_page, server, receiver):
    job_id = create(server, name="export", target=receiver.url("/fail"), max_retries=0, paused=True)
    for _ in range(3):
        ok(server.post(f"/v1/jobs/{job_id}:run"), 201)

    def count(state):
        return len(ok(server.get(f"/v1/jobs/{job_id}/runs", params={"state": state}))["runs"])

    wait_until(lambda: count("dead") == 3)
    page = new_page()
    expect(page.get_by_role("row", name="export")).to_contain_text("500")

    receiver.routes["/fail"] = lambda *_: 200
    ok(server.post(f"/v1/jobs/{job_id}:resume", json={"catch_up": "skip"}))
    page.get_by_role("navigation", name="Sections").get_by_text("Dead runs").click()
    page.get_by_label("Select all on this page").check()
    press(page, "Retry selected")
    expect(page.get_by_role("status")).to_contain_text("3 runs queued again")
    wait_until(lambda: count("succeeded") >= 3)


def test_the_admin_makes_a_team_and_a_token_and_revoking_it_signs_its_user_out(new_page):
    admin = new_page()
    admin.goto("/teams")
    admin.get_by_label("Name").fill("billing")
    press(admin, "Create team")
    admin.get_by_label("Role").select_option("editor")
    press(admin, "Create token")
    member = new_page(admin.get_by_label("Copy the new token").input_value())
    expect(member.locator(".team")).to_contain_text("billing")

    press(admin, "Revoke")
    press(admin, "Revoke token")
    expect(member.get_by_role("heading", name="Sign in")).to_be_visible()

    admin.get_by_label("Switch team").click()
    admin.locator(".menu").get_by_role("link", name="billing").click()
    expect(admin.get_by_label("Switch team")).to_contain_text("billing")


def test_a_job_is_found_by_keyboard_and_every_page_fits_a_phone(new_page, server):
    name = "wide-" + "x" * 190
    job_id = create(server, name=name, description="y" * 500, pool="default")
    run_id = ok(server.post(f"/v1/jobs/{job_id}:run"), 201)["run_id"]
    page = new_page(viewport={"width": 360, "height": 740}, color_scheme="dark")
    page.wait_for_load_state()
    page.keyboard.press("/")
    expect(page.get_by_label("Search jobs")).to_be_focused()
    page.keyboard.type("wide\n")
    expect(page.locator("tbody tr")).to_have_count(1)

    for path in [
        *("/", "/jobs", "/jobs/new", f"/jobs/{job_id}", f"/jobs/{job_id}/edit", f"/runs/{run_id}"),
        *("/runs", "/dead", "/forecast", "/workers", "/teams", "/teams/default", "/docs"),
    ]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
