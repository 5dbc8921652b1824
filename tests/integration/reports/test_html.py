"""The HTML report, in headless Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support import MIB, SAMPLES, tvmem
from support.made_reports import loading_model, save, with_text_everywhere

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
    page.get_by_label("at TVM's peak").check()
    assert (
        MARKUP in page.locator("#flame").inner_text()
        and MARKUP in page.locator("#sites").inner_text()
    )
    assert page.locator("img").count() == 0


def test_markup_in_the_account_of_the_rss_stays_text(show):
    page = show(save(with_text_everywhere(MARKUP)))
    for part in [
        "rss-moment",
        "rss-legend",
        "rss-parts",
        "advice",
        "flame",
        "shapes",
        "host-sites",
    ]:
        assert MARKUP in page.locator(f"#{part}").inner_text()
    assert page.locator("img").count() == 0


def test_the_page_opens_with_the_answer(show):
    page = show(save(loading_model() | {"signal": 9}))
    assert "killed by SIGKILL" in page.locator("#process").inner_text()
    answer, advice, findings = page.locator("main > section").all_inner_texts()[:3]
    assert answer.startswith("Peak RSS 720.0 MiB\nat 1.50 s, in copy (model.py:20)")
    assert "weights.bin, from model.py:5 (reclaimable)" in answer
    assert advice.startswith("Save 512.0 MiB reserved") and findings.startswith("leak")
    whole = page.locator("#rss-bar").bounding_box()["width"]
    widths = [segment.bounding_box()["width"] for segment in page.locator("#rss-bar div").all()]
    assert [round(720 * width / whole) for width in widths] == [300, 280, 100, 30, 10]
    flame = page.locator("#flame").inner_text()
    assert "all 720.0 MiB" in flame and "read (model.py:10) 280.0 MiB" in flame
    assert "float32[512,512]" in page.locator("#shapes").inner_text()
    page.get_by_label("Filter the host's stacks").fill("attach")
    assert page.locator("#host-sites tbody tr").count() == 1
    assert "Idle" not in page.locator("main").inner_text()


def test_the_timeline_shows_the_briefest_spike(show):
    report = loading_model()
    report["timeline"] = [
        {"seconds": seconds, "live_bytes": mib * MIB, "held_bytes": mib * MIB, "rss_bytes": 0}
        for seconds, mib in [(0, 0), (1, 300), (1, 0), (100, 0)]
    ]
    page = show(save(report))
    found = page.evaluate("""() => {
        const at = (name) => {
            const mark = document.querySelector(`circle.${name}`);
            return new DOMPoint(mark.cx.baseVal.value, mark.cy.baseVal.value);
        };
        const area = document.querySelector("path.live");
        return [
            getComputedStyle(area).stroke !== "none" && area.isPointInStroke(at("peak")),
            document.querySelector("polyline.rss").isPointInStroke(at("rss-peak")),
            0 < at("rss-peak").y && at("rss-peak").y < at("peak").y,
        ];
    }""")
    assert found == [True, True, True]
    del report["rss_peak"]
    assert show(save(report)).locator("text.rss-peak").text_content() == "peak RSS 720.0 MiB"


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


def test_the_page_shows_and_selects_phases_and_tags(show, serve):
    service = serve()
    service.do("tensor(64)", f"tvmem.phase({MARKUP!r})")
    service.do(f"tagged({MARKUP!r}, lambda: kept.append(tensor(8)))", "kernel()")
    service.end()
    page = show("run.ledger")
    assert page.locator("#timeline rect.phase").count() == 2
    assert page.locator("#timeline text.peak").text_content() == "peak in use 64.3 MiB"
    assert "When the work ended" in page.locator("#sites").inner_text()
    page.locator("#phases").get_by_role("button", name=MARKUP).press("Enter")
    assert MARKUP in page.locator("#chosen").inner_text()
    assert page.locator("#timeline text.peak").text_content() == "peak in use 11.3 MiB"
    assert page.locator("#tags tbody tr").first.inner_text().startswith(f"{MARKUP}\tcpu\t8.0 MiB")
    page.get_by_label("at TVM's peak").check()
    flame = page.locator("#flame").inner_text()
    assert "all 11.3 MiB" in flame and f"[{MARKUP}] 8.0 MiB" in flame
    page.locator("#timeline rect.phase").first.click()
    assert "takes_3m" not in page.locator("#sites").inner_text()
    page.get_by_role("button", name="Show the whole run").click()
    assert page.locator("#chosen").is_hidden() and "takes_3m" in page.locator("#sites").inner_text()
    assert page.locator("img").count() == 0


def test_the_page_opens_on_the_device_that_held_the_most(show, gpu):
    gpu.profile("loads_then_leaks")
    page = show("run.ledger")
    peak = page.locator("#timeline text.peak")
    assert peak.text_content() == "peak in use 64.0 MiB"
    assert "Most held on cuda:1\n24.0 MiB" in page.locator("#totals").inner_text()
    assert "Growth on cuda:0" in page.locator("#phases").inner_text()
    page.locator("#phases").get_by_role("button", name="work").click()
    assert peak.text_content() == "peak in use 44.0 MiB"
    page.get_by_label("at TVM's peak").check()
    assert "all 44.0 MiB" in page.locator("#flame").inner_text()
    assert page.locator("#timeline polyline.rss").count() == 0
    page.get_by_label("Whose timeline").select_option("cpu")
    assert page.locator("#timeline polyline.rss").count() == 1
