"""The HTML report, in headless Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support import SAMPLES, tvmem

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def show(need):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, surprises = browser.new_page(), []
        for event in ["pageerror", "dialog", "console"]:
            page.on(event, lambda what: surprises.append(what))
        page.on(
            "request", lambda request: request.is_navigation_request() or surprises.append(request)
        )

        def open_report(source):
            tvmem("report", "--format", "html", "-o", "page.html", source)
            page.goto(Path("page.html").resolve().as_uri())
            return page

        yield open_report
        assert surprises == []


def test_the_page_works_by_keyboard_in_light_and_dark(show):
    page = show(SAMPLES / "v1.json")
    assert page.locator("main > section").first.inner_text().startswith("leak")
    assert page.locator("#timeline text.peak").text_content().startswith("peak ")
    boxes = page.locator("#flame button").count()
    page.locator("#flame button").first.focus()
    for key in ["ArrowDown", "Enter"]:
        page.keyboard.press(key)
    assert page.locator("#flame button").count() < boxes
    page.keyboard.press("Escape")
    assert page.locator("#flame button").count() == boxes
    page.keyboard.type("/serve")
    assert page.locator("#flame .match").count() > 0
    at_peak = page.locator("#flame").inner_text()
    page.get_by_label("still live").check()
    assert page.locator("#flame").inner_text() != at_peak
    page.locator("#scopes th button").first.press("Enter")
    names = page.locator("#scopes td:first-child").all_inner_texts()
    assert names == sorted(names) and len(names) == 3
    colours = set()
    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_markup_in_a_function_name_stays_text(show, case):
    case("hostile_names", MARKUP)
    page = show("run.ledger")
    assert (
        MARKUP in page.locator("#flame").inner_text()
        and MARKUP in page.locator("#sites").inner_text()
    )
    assert page.locator("img").count() == 0


def test_ten_thousand_sites_make_a_small_page(show):
    report = json.loads((SAMPLES / "v1.json").read_text())
    report["sites"] = [
        report["sites"][0]
        | {
            "location": f"site{i}",
            "bytes_at_peak": i,
            "frames": [{"function": f"f{i >> depth}_{depth}"} for depth in range(20)],
        }
        for i in range(10_000)
    ]
    Path("many.json").write_text(json.dumps(report))
    page = show("many.json")
    assert page.locator("*").count() < 5000
    page.get_by_label("Filter sites").fill("site1234")
    assert page.locator("#sites tbody tr").count() == 1
