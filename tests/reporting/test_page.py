"""The report, in headless Chromium."""

import polars as pl
import pytest

import pilz
from tests.support import servers, tables
from tests.support.jobs import QUICK

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("rest")]
HOSTILE = "</script><img src=x onerror=alert(1)>'\"{{7*7}}"


@pytest.fixture
def opened(tmp_path):
    """Opens a report, and fails on any request, dialog or script error."""
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=servers.program("chromium")).new_page()
        page.on(
            "request", lambda request: request.url.startswith("file:") or faults.append(request.url)
        )
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

        def open_report(frame, target, train=QUICK, **options):
            model = pilz.train(frame, target=target, train=train)
            page.goto(
                pilz.report(frame, tmp_path / "report.html", model=model, **options).path.as_uri()
            )
            page.wait_for_selector("body[data-ready]")
            return page, pilz.evaluate(frame, model=model, **options)

        yield open_report
    assert faults == []


def test_the_decision_comes_first_and_the_slider_moves_every_figure(opened):
    costs = {"cost": {"false_positive": 48, "false_negative": 144}}
    page, evaluation = opened(tables.customers(5000), "churned", decision=costs)
    assert "0.25 or more" in page.inner_text(
        "h1"
    ) and "against flagging everybody" in page.inner_text("h1")
    assert page.locator(".chart svg").count() == 4 and page.locator("#rules tr").count() > 2
    assert "costs 48, and a missed case costs 144" in page.inner_text("#card")
    outcome = evaluation.operating_point.outcome
    assert page.inner_text("#precision") == f"{outcome.precision.value:.1%}"
    assert page.inner_text("#total-cost") == f"{outcome.cost:,.0f}"
    marker, before = page.locator("#roc .marker"), page.locator("dd").all_inner_texts()
    place = marker.get_attribute("transform")
    page.fill("#slider", "0")
    assert all(
        old != new for old, new in zip(before, page.locator("dd").all_inner_texts(), strict=True)
    )
    assert page.inner_text("#recall") == "100.0%" and page.inner_text("#volume") == "5,000 (100.0%)"
    assert marker.get_attribute("transform") != place


def test_names_and_values_stay_text(opened):
    frame = tables.customers(3000).with_columns(pl.col("plan").replace("premium", HOSTILE))
    page, _ = opened(
        frame.rename({"logins": HOSTILE, "churned": f"y{HOSTILE}"}), f"y{HOSTILE}", by="plan"
    )
    assert (
        page.locator("img").count() == 0
        and HOSTILE in page.inner_text("#rules")
        and HOSTILE in page.title()
    )
    assert "</script>" in page.text_content("#importances")


def test_several_classes_get_a_curve_each(opened):
    page, _ = opened(tables.flowers(), "kind")
    assert page.locator("#precision-recall polyline").count() == 3
    assert page.locator("#confusion tr").count() == 4 and "iris (" in page.inner_text("#confusion")


BY_ROW = {
    "cost": {"false_positive": 30, "false_negative": "3 * price", "unit": "EUR"},
    "capacity": 400,
}


def test_the_slider_starts_at_the_jobs_own_point_and_comes_back_to_it(opened):
    def panel():
        return page.input_value("#slider"), page.locator("dd").all_inner_texts()

    page, evaluation = opened(tables.customers(5000), "churned", decision=BY_ROW)
    outcome, start = evaluation.operating_point.outcome, panel()
    assert start[1][1:3] == ["400 (8.0%)", f"{outcome.precision.value:.1%}"]
    assert "everybody" not in page.inner_text("h1") and "EUR" in page.inner_text("h1")
    assert page.is_visible("#own-mark") and page.is_visible("#capacity-mark")
    for end in ("0", page.get_attribute("#slider", "max")):
        page.fill("#slider", end)
        chart, marker = (
            page.locator(f"#cost {part}").bounding_box() for part in ("svg", ".marker")
        )
        assert all(
            0 < marker[at] - chart[at] < chart[size]
            for at, size in (("x", "width"), ("y", "height"))
        )
    moved = panel()
    page.goto("about:blank")
    page.go_back()
    assert panel() in (start, moved)
    page.fill("#slider", "3")
    page.click("#reset")
    assert panel() == start != moved


SPLIT_WORDS = """() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/[A-Za-z]{2,12}/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 688)])
@pytest.mark.parametrize("train", [QUICK, {"scorecard": True}])
def test_a_phone_and_a_sheet_of_a4_show_whole_words(opened, media, width, train):
    page, _ = opened(tables.customers(5000), "churned", train, decision=BY_ROW, by="price")
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SPLIT_WORDS) == []
    assert page.is_visible(".panel") == page.is_visible("#roc .marker") == (media == "screen")
    assert page.is_visible("#roc .own") and page.is_visible("#scorecard") == (train is not QUICK)
