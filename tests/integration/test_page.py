"""`report.html` in a real browser."""

import json
import shutil

import pytest
from helpers.runs import HOSTILE, LABEL, RIGHT, WRONG, make_run

from ticketproof.answer import Answer, Confidence
from ticketproof.reporting.folder import write_reports
from ticketproof.reporting.report import Report
from ticketproof.suite import Ticket

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report. No script error and no request but the page's own may follow."""
    page, events = browser.new_page(), []
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: events.append(request.url))
    address = (tmp_path / "report.html").as_uri()

    def open_report(*runs):
        write_reports(Report(runs, complete=True), tmp_path)
        page.goto(address)
        return page

    yield open_report
    page.close()
    assert events == [address]


def desk():
    families = ["terse", "terse", "typos", "typos"]
    texts = ["Printer jams", "Router down", "Pritner smokes", "A-very-long-word" * 40]
    tickets = [Ticket(f"t{n}", texts[n], LABEL, {"family": families[n]}) for n in range(4)]
    reordered = json.dumps(dict(reversed(json.loads(WRONG).items())), indent=1)
    unsure = Answer(RIGHT, "eos", seconds=0.1, confidence=Confidence(0.4, {}, True, True))
    baseline = make_run([RIGHT] * 4, tickets=tickets)
    return (
        make_run([f"```json\n{RIGHT}\n```", reordered, RIGHT, "no"], "free", tickets=tickets),
        make_run([RIGHT, RIGHT, WRONG, unsure], tickets=tickets, baseline=baseline),
    )


def listed(page):
    return page.locator(".ticket:visible > div > b").all_inner_texts()


def test_opens_on_the_answer(show):
    page = show(*desk())
    assert page.inner_text("h1") == "75.0% of tickets are exactly right in constrained mode"
    steps = page.locator(".mode").first.locator(".step b").all_inner_texts()
    assert steps == ["50.0%", "50.0%", "100.0%", "25.0%"]
    assert page.locator(".mode").last.bounding_box()["y"] < 300


def test_filters_and_search(show):
    page = show(*desk())
    page.fill("[name=search]", "JAMS printer")
    assert listed(page) == ["t0"]
    page.get_by_role("button", name="typos").click()
    assert listed(page) == ["t2", "t3"]
    page.select_option("[name=outcome]", "needs review")
    assert listed(page) == ["t3"]
    page.get_by_role("button", name="wrong label").click()
    assert listed(page) == ["t1", "t2"]
    page.select_option("[name=mode]", label="free")
    assert listed(page) == ["t1"]


def test_marks_differences_but_not_order_or_spacing(show):
    tickets = show(*desk()).locator(".ticket")

    def marks(index, tone):
        return tickets.nth(index).locator(f".{tone} mark").all_text_contents()

    assert marks(0, "wrong") == ["```json", "```"]
    assert (marks(1, "wrong"), marks(1, "wanted")) == (['"product": "P03"'], ['"product":"P02"'])
    assert marks(2, "before") == ['"P02"']


def test_switches_suite(show):
    other = make_run([WRONG], suite="other", tickets=[Ticket("only", "", LABEL)])
    page = show(*desk(), other)
    page.get_by_role("button", name="other").click()
    assert listed(page) == ["only"]


def test_fits_a_phone_in_light_and_dark(show):
    page = show(*desk())
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_hostile_text_stays_text(show):
    tickets = [Ticket(text[:50], text, LABEL, {text[:50]: text}) for text in HOSTILE]
    clipped_key = json.dumps({"a": 1, "\n" * 5000: 2})
    tickets.append(Ticket("long", "", LABEL))
    baseline = make_run([clipped_key, *HOSTILE], tickets=tickets)
    facts = {"model": HOSTILE[0], "notes": HOSTILE[:6], "baseline": baseline}
    page = show(make_run([*HOSTILE, clipped_key], HOSTILE[0], tickets=tickets, **facts))
    assert page.locator("img, a").count() == 0 and page.title() != "hit"
    raws = page.locator("code.wrong").all_text_contents()
    assert raws[:4] == [*HOSTILE[:3], "a\\rb\\u0000c"]
    assert raws[-2] == "\\ud800\\u202e\\u2028"


def test_a_large_run_lists_a_stated_subset_a_page_at_a_time(show):
    page = show(make_run([RIGHT] * 10_500 + [WRONG]))
    assert "holds 10,000 of 10,501 tickets" in page.inner_text(".tickets .note")
    assert len(listed(page)) == 25
    page.click(".more")
    assert len(listed(page)) == 50
    page.select_option("[name=outcome]", "not exact")
    assert listed(page) == ["t10500"]
