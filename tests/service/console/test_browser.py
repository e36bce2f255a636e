"""The console in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.middleware.http_proxy import ProxyMiddleware

from tests.service.connectors.served import Served
from tests.service.console.visitor import Visitor, new_key, page_of
from tests.support import slow
from tests.support.data import blobs, label

pytestmark = slow.BROWSER

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def key(api):
    return new_key(api, name="k" * 200)


@pytest.fixture
def page(browser, server, key):
    """Signed in by keyboard. A script error, a breach of the content policy or an outside request fails the test."""
    page, faults = browser.new_context(base_url=server.url).new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
    page.goto("/")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(key["key"] + "\n")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    yield page
    page.context.close()
    assert not faults


def test_a_live_update_keeps_the_focus_and_what_was_typed(api, page):
    pool = api.new_pool(blobs(9)[0])
    name = api.ok("PATCH", pool, {"paused": True})["name"]
    older = api.ok("POST", f"{pool}/batches", {"size": 1})
    page.goto(f"/jobs?pool={name}")
    page.get_by_label("Pool name").fill("half typ")
    cancel = page.locator(f"#{older['id']}").get_by_role("button", name="Cancel")
    cancel.focus()
    newer = api.ok("POST", f"{pool}/batches", {"size": 1})
    expect(page.locator("tbody tr").first).to_have_id(newer["id"])
    expect(cancel).to_be_focused()
    expect(page.get_by_label("Pool name")).to_have_value("half typ")

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.keyboard.press("Enter")
    assert api.ok("GET", f"/v1/jobs/{older['id']}")["status"] == "queued"
    page.once("dialog", lambda dialog: dialog.accept())
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("The job is cancelled.")
    expect(page.locator(f"#{older['id']}")).to_contain_text("Cancelled")


def test_asking_for_a_batch_leads_to_it_and_then_to_its_picks_on_the_map(api, page):
    pool = api.new_pool(blobs(11)[0])
    page.goto(page_of(pool) + "/batches")
    page.get_by_label("Size").fill("4")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Show on the map").click(timeout=60_000)
    expect(page.locator(".map circle")).to_have_count(4)
    page.locator(".map circle").last.click()
    expect(page.get_by_role("heading", name="Votes")).to_be_visible()


def test_an_open_page_notices_an_outage_and_a_revoked_key(api, page, key):
    page.context.set_offline(True)
    expect(page.locator("#live")).to_have_text("Reconnecting")
    page.context.set_offline(False)
    api.ok("DELETE", f"/v1/keys/{key['id']}")
    expect(page.get_by_label("API key")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(page):
    def is_dark():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Switch between light and dark").press("Enter")
    page.reload()
    assert not is_dark()


def test_long_names_neither_widen_a_narrow_window_nor_put_anything_out_of_sight(api, page):
    items = [{"id": f"{n}" + "W" * 500, "vector": [n], "text": "W" * 900} for n in range(6)]
    pool = api.new_pool(items, name="W" * 100)
    label(api, pool, {item["id"]: item["id"] for item in items}, [item["id"] for item in items[:3]])
    batch = api.result(f"{pool}/batches", {"size": 2})
    tabs = (
        "",
        "/items",
        "/classes",
        "/batches",
        "/annotators",
        "/auto-labels",
        "/recall",
        f"/item?id={items[0]['id']}",
    )
    for path in ("/", "/jobs", f"/batches/{batch['id']}", *(page_of(pool) + tab for tab in tabs)):
        page.goto(path)
        for width in (360, 900):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == width, path
            assert page.locator(".scroll:visible").evaluate_all(
                "all => all.every(one => one.scrollWidth <= one.clientWidth)"
            ), (path, width)


def test_rows_hold_still_under_the_mouse_and_the_pager_keeps_the_focus(api, page):
    pool = api.new_pool()
    name = api.ok("PATCH", pool, {"paused": True})["name"]
    jobs = [api.ok("POST", f"{pool}/batches", {"size": 1}) for _ in range(26)]
    page.goto(f"/jobs?pool={name}")
    page.get_by_role("link", name="Next page").evaluate("link => link.focus({preventScroll: true})")
    cancel = page.locator(f"#{jobs[-2]['id']}").get_by_role("button", name="Cancel")
    cancel.hover()
    place, newer = cancel.bounding_box(), api.ok("POST", f"{pool}/batches", {"size": 1})
    expect(page.locator("#live")).to_have_text("Rows held")
    assert cancel.bounding_box() == place
    assert jobs[-2]["id"][4:10] in cancel.locator("..").get_attribute("data-confirm")
    page.mouse.move(0, 0)
    expect(page.locator("tbody tr").first).to_have_id(newer["id"])
    expect(page.get_by_role("link", name="Next page")).to_be_focused()
    api.ok("DELETE", pool)


def test_a_server_that_does_not_answer_is_not_live(page):
    page.route("**/", lambda route: None)
    expect(page.get_by_role("alert")).to_contain_text("may be out of date", timeout=10_000)
    expect(page.locator("#live")).to_have_text("Reconnecting")


def test_every_tab_follows_a_sign_in_with_another_key_and_the_first_session_ends(api, server, page):
    [cookie], other = page.context.cookies(), page.context.new_page()
    page.goto(page_of(api.new_pool()) + "/items")  # a page that does not refresh
    page.request.post("/sign-in", form={"key": new_key(api, name="second")["key"]})
    other.goto("/")
    expect(page.locator(".account")).to_contain_text("second")
    earlier = Visitor(server.url, None)
    earlier.cookies.set(cookie["name"], cookie["value"])
    assert not earlier.signed_in()
    other.get_by_label("Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_behind_a_proxy_that_ends_tls_a_double_click_makes_one_batch_and_its_sheet_comes_back(
    api, browser, server, key, tmp_path
):
    pool = api.new_pool(blobs(9)[0])
    proxy = ProxyMiddleware(None, {"/": {"target": server.url}})
    proxy.targets = {"/": proxy.targets.popitem()[1]}  # it would read the prefix as //
    with (
        Served(proxy, "adhoc") as front,
        browser.new_context(base_url=front.url, ignore_https_errors=True) as context,
    ):
        (page := context.new_page()).goto(page_of(pool) + "/batches")
        page.get_by_label("API key").fill(key["key"])
        page.keyboard.press("Enter")
        page.get_by_label("Size").fill("4")
        page.get_by_role("button", name="Select batch").dblclick()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the sheet").click()
        header, *rows = download.value.path().read_text("utf-8-sig").splitlines()
        (sheet := tmp_path / "filled.csv").write_text(
            "\n".join([header, *(row.replace(",", ",cat", 1) for row in rows)])
        )
        page.get_by_label("Filled sheet").set_input_files(sheet)
        page.get_by_role("button", name="Send labels").click()
        expect(page.get_by_text("4 new votes")).to_be_visible()
        assert page.url.startswith(front.url) and [cookie["secure"] for cookie in context.cookies()] == [True]
    assert [batch["status"] for batch in api.all(f"{pool}/batches")] == ["completed"]


def test_the_api_reference_uploads_a_file_as_it_is_prefilled(api, page, key):
    pool = api.new_pool()
    page.goto("/docs/")
    page.wait_for_selector(".opblock")
    page.evaluate("key => ui.preauthorizeApiKey('key', key)", key["key"])
    call = page.locator("#operations-items-add_items")
    call.locator(".opblock-summary-control").click()
    call.get_by_role("button", name="Try it out").click()
    call.get_by_placeholder("pool", exact=True).fill(pool.rpartition("/")[2])
    call.get_by_label("Request content type").select_option("multipart/form-data")
    call.locator("[type=file]").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": b"x,y\n1,2\n3,5\n"}
    )
    with page.expect_response("**/items*") as reply:
        call.get_by_role("button", name="Execute").click()
    assert api.wait(reply.value.json())["result"]["added"] == 2
