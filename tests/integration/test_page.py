"""`report.html` in a real browser."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers.reports import SCENES
from helpers.runs import HOSTILE, LABEL, RIGHT, WRONG, make_run, moved_run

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
        report = runs[0] if isinstance(runs[0], Report) else Report(runs, complete=True)
        write_reports(report, tmp_path)
        page.goto(address)
        return page

    yield open_report
    page.close()
    assert {event.partition("#")[0] for event in events} == {address}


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
    return page.locator(".ticket:visible .name").all_inner_texts()


FOLLOW_EVERY_COUNT = """() => [...document.querySelectorAll("a.count")].map((link) => {
  link.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
  const article = document.querySelector("article:not([hidden])");
  for (const more = article.querySelector(".more"); !more.hidden; ) more.click();
  const said = Number(link.textContent.replaceAll(",", "").match(/\\d+/)[0]);
  return [link.getAttribute("href"), said, article.querySelectorAll(".ticket").length];
})"""
WHAT_IS_CUT = """() => [...document.querySelectorAll("article:not([hidden]) *")]
  .filter((node) => node.checkVisibility() && !node.closest("select, svg, input"))
  .filter((node) => node.getBoundingClientRect().right > innerWidth ||
    (node.clientWidth && node.scrollWidth > node.clientWidth + 1))
  .map((node) => node.outerHTML.slice(0, 120))"""


@pytest.mark.parametrize("scene", SCENES)
def test_every_count_lists_that_many_tickets(show, scene):
    links = show(SCENES[scene]()).evaluate(FOLLOW_EVERY_COUNT)
    assert len(links) > 20
    assert [link for link in links if link[1] != link[2]] == []


@pytest.mark.parametrize("width", [360, 768, 1280])
@pytest.mark.parametrize("scene", SCENES)
def test_nothing_is_cut_off(show, scene, width):
    page = show(SCENES[scene]())
    page.set_viewport_size({"width": width, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate(WHAT_IS_CUT)[:3] == []


def test_without_a_change_it_opens_on_the_best_run(show):
    page = show(*(replace(run, baseline=None, notes=["4 recorded"]) for run in desk()))
    assert page.inner_text("h1") == "75.0% of tickets are exact in constrained"
    steps = page.locator(".mode").last.locator(".step b").all_inner_texts()
    assert steps == ["50.0%", "50.0%", "100.0%", "25.0%"]
    assert page.get_by_text("4 recorded").bounding_box()["y"] > page.viewport_size["height"]


def test_it_opens_on_the_suite_that_changed_and_its_verdict_leads_to_the_tickets(show):
    page = show(make_run([RIGHT], suite="calm"), moved_run(fixed=1, broken=9, kept=3))
    assert page.inner_text("h1:visible").startswith("constrained: 1 fixed, 9 broken: significantly")
    page.click("h1 >> text=9 broken")
    assert listed(page) == [f"t{n}" for n in range(1, 10)]
    assert 0 < page.locator(".ticket:visible").first.bounding_box()["y"] < 300


def test_a_gate_links_to_what_it_counted(show):
    page = show(SCENES["review"]())
    alerts = page.locator(".alert.gate")
    assert alerts.count() == 2 and all(alert.locator(".count").count() for alert in alerts.all())
    page.click(".note >> text=3 tickets removed")
    assert listed(page) == ["t0", "t1", "t2"]


def test_a_confusion_is_not_mixed_with_its_opposite(show):
    other = json.loads(WRONG)
    page = show(make_run([WRONG, RIGHT, RIGHT], labels=[LABEL, other, other]))
    assert page.locator(".miss a").all_inner_texts() == ["2", "1"]
    page.locator(".miss a").last.click()
    assert listed(page) == ["t0"]


def test_a_comparison_of_two_modes_lists_both_answers(show):
    page = show(*desk())
    page.locator(".finding", has_text="constrained against free").get_by_text("3 fixed").click()
    assert listed(page) == ["t0", "t1", "t3"]
    first = page.locator(".ticket").first
    assert first.locator(".line > .quiet").all_inner_texts() == ["expected", "free", "constrained"]


def test_filters_combine_and_clear(show):
    page = show(*desk())
    page.fill("[name=search]", "JAMS printer")
    assert listed(page) == ["t0"]
    page.click("text=Clear filters")
    page.select_option("[name=slice]", "family: typos")
    assert listed(page) == ["t2", "t3"]
    page.select_option("[name=show]", "needs review")
    assert listed(page) == ["t3"]
    page.select_option("[name=run]", "free")
    assert listed(page) == []
    page.click("text=Clear filters")
    assert len(listed(page)) == 4 and page.is_hidden("text=Clear filters")


@pytest.mark.parametrize("typed", ["reclamation", "j’ai", "RÉCLAMATION j'ai"])
def test_search_minds_no_accent_or_kind_of_quote(show, typed):
    tickets = [Ticket("a", "J'ai une réclamation", LABEL), Ticket("b", "Bonjour", LABEL)]
    page = show(make_run([RIGHT] * 2, tickets=tickets))
    page.locator("[name=search]").press_sequentially(typed)
    assert listed(page) == ["a"]


def test_the_view_survives_a_reload_a_new_tab_and_the_history(show, browser):
    page = show(*desk(), make_run([WRONG, RIGHT, WRONG], suite="other"))
    page.click("header >> text=other")
    page.select_option("[name=show]:visible", "wrong label")

    def view(page):
        return listed(page), page.input_value("[name=show]:visible")

    chosen = (["t0", "t2"], "wrong label")
    page.reload()
    assert view(page) == chosen
    with browser.new_page() as sent:
        sent.goto(page.url)
        assert view(sent) == chosen
        assert sent.locator(".ticket:visible").first.bounding_box()["y"] < 720
    page.go_back()
    assert view(page) == (["t0", "t1", "t2"], "")
    page.go_forward()
    assert view(page) == chosen


def test_the_keyboard_goes_on_in_the_list(show):
    page = show(*desk())
    page.locator("h1 .count").press("Enter")
    page.keyboard.press("Tab")
    assert page.inner_text(".rows :focus") == "t2"
    page.go_back()
    assert page.inner_text("h1 :focus") == "1 broken"


def test_a_section_link_keeps_the_filters(show):
    page = show(*desk())
    page.select_option("[name=show]", "fence")
    page.click(".sections >> text=Fields")
    assert (page.inner_text(":focus"), listed(page)) == ("Fields", ["t0"])


def test_every_label_is_shown(show):
    page = show(SCENES["review"]())
    assert page.locator(".labels:visible .numbers tbody tr").count() == 28


def test_a_phone_keeps_the_explanations_and_the_invalid_answers(show):
    page = show(*desk())
    page.set_viewport_size({"width": 360, "height": 740})
    page.click("[data-set=labels] >> text=free")
    assert page.is_visible("text=wrapped in a Markdown code fence")
    assert page.locator("text=(no valid answer) >> visible=true").count() == 3


def test_marks_differences_but_not_order_or_spacing(show):
    tickets = show(*desk()).locator(".ticket")

    def marks(index, tone):
        return tickets.nth(index).locator(f".{tone} mark").all_text_contents()

    assert marks(0, "wrong") == ["```json", "```"]
    assert (marks(1, "wrong"), marks(1, "wanted")) == (['"product": "P03"'], ['"product":"P02"'])
    assert (marks(2, "before"), marks(2, "after")) == (['"product":"P02"'], ['"product":"P03"'])


def test_light_and_dark(show):
    page = show(*desk())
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
    assert page.locator("img, a:not([href^='#'])").count() == 0 and page.title() != "hit"
    assert all(said == found for _, said, found in page.evaluate(FOLLOW_EVERY_COUNT))
    page.click("text=Clear filters")
    raws = page.locator("code.after").all_text_contents()
    assert raws[:4] == [*HOSTILE[:3], "a\\rb\\u0000c"]
    assert raws[-2] == "\\ud800\\u202e\\u2028"


def test_a_large_run_lists_a_stated_subset_a_page_at_a_time(show):
    page = show(make_run([RIGHT] * 10_500 + [WRONG]))
    assert "holds 10,000 of 10,501 tickets" in page.inner_text(".tickets .note")
    assert len(listed(page)) == 25
    page.click(".more")
    assert len(listed(page)) == 50
    page.select_option("[name=show]", "not exact")
    assert listed(page) == ["t10500"]
    page.click(".step.exact >> text=10,500 yes")
    assert "9,999 of 10,501" in page.inner_text(".found")
    assert "There are 10,500 in all" in page.inner_text(".found")
