"""The alignment page in Chromium."""

import re
import threading
from contextlib import contextmanager

import pytest

from judgelib.alignment.align import align
from judgelib.alignment.judges import current_judge
from judgelib.config import load_config
from judgelib.config.editing import Replacement
from judgelib.testing import completion, error, verdict
from tests.alignment.test_adopting import follow
from tests.labels.bench import NAME, RUBRIC, STRICTER, lenient_judge, trace
from tests.web.browser import check_page, expect, log_in
from tests.web.site import MARKUP, REPORT, serving

pytestmark = pytest.mark.browser
PAGE = f"{REPORT}?format=html"


@pytest.fixture
def bench(bench):
    bench.label(range(18), "dev")
    return bench


@contextmanager
def opened(bench, page, query=""):
    with serving(bench.config) as url:
        log_in(page, url + PAGE + query)
        yield url
        page.close()


def run(page, button="Run on dev"):
    """Returns once the run's version is shown."""
    with page.expect_event("load"):
        page.get_by_role("button", name=button).first.click()


def says(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def test_a_disputed_label_is_a_tie_that_shows_until_it_is_settled(bench, page):
    align(bench.configure(criterion={"rubric": STRICTER}))  # its one mistake is t0001
    with opened(bench, page):
        says(page, ".item .votes", "Human pass unnamed: pass")
        page.get_by_role("link", name="Label it again").click()
        page.get_by_label("fail", exact=True).check()
        with page.expect_navigation(url=re.compile(f"prompt_version=v_.*#{NAME}:false_fail$")):
            page.get_by_role("button", name="leave it for a third person").click()
        says(page, ".ties", "TPR would be 0.92 to 1.00")
        says(page, ".item .votes", "Tied unnamed: pass annotator 1: fail")

        page.get_by_role("article").get_by_role("link", name="Settle it").click()
        page.get_by_role("button", name="Settle it as").click()
        says(page, ".tiles", "18 of 18")
        expect(page.locator(".ties")).to_have_count(0)


def test_the_page_names_the_configs_judge_and_its_edits_adopt_another(bench, page, server):
    version = align(bench.config, rubrics={NAME: STRICTER}).prompt_version
    bench.configure(endpoint={"base_url": server.url, "model": "another"})
    with opened(bench, page):
        says(page, "#standing", "The nightly run uses the config's, which has not run on dev")
        assert "judgelib calibrate" not in page.inner_text("main")
        run(page, "Run the config's judge")
        says(page, "#standing", "This is the config's judge")

        page.locator("#versions").get_by_role("link", name="Version 1").click()
        page.get_by_text("Adopt this version").click()
        says(page, "#standing", "What differs for correct: rubric, model")
        for edit in page.locator(".replacement").all():
            line = int(re.search(r"At line (\d+)", edit.inner_text())[1])
            follow(bench.path, [Replacement(line, 1, *edit.locator("pre").all_inner_texts())])
        assert current_judge(load_config(bench.path), NAME).version == version
        page.reload()
        says(page, "#standing", "judge.yaml has changed since the server read it")
        says(page, ".advice", "judgelib calibrate")

        bench.path.write_text("criteria: [")
        page.reload()
        says(page, "#standing", "The config's judge is not known")
        assert "judgelib calibrate" not in page.inner_text("main")


def test_an_edit_of_version_2_of_3_is_compared_with_version_2(bench, page):
    versions = [align(bench.config, rubrics={NAME: r}) for r in (RUBRIC, "Be kind.", STRICTER)]
    with opened(bench, page, f"&prompt_version={versions[1].prompt_version}"):
        page.get_by_label("Rubric").fill("Be kind.\nFail one that hedges.")
        run(page)
        expect(page.locator(".edited")).to_be_hidden()
        page.get_by_role("link", name="Alignment").click()
        says(page, ".comparison", "Against version 2 3 fixed, 0 broken")
        page.get_by_role("heading", name="Fixed").click()
        item = page.get_by_role("article").first
        both = "Human fail unnamed: fail Before pass Reasoning about 0. Now fail Reasoning about 0."
        expect(item).to_contain_text(both)
        assert page.locator(".whole section").count() == 0
        item.get_by_text("Whole trace").click()
        expect(item.locator(".whole")).to_contain_text("Question 0?")
        page.get_by_text("Adopt this version").click()
        check_page(page, "alignment")


def test_an_edit_outlasts_an_error_a_login_and_a_run_that_others_see(bench, new_page, server):
    page, other, released = new_page(), new_page(), threading.Event()
    box, edit = page.get_by_label("Rubric"), f"{STRICTER}\nBe brief."
    server.judge = lambda _: error(401, "invalid_api_key")
    with opened(bench, page) as url:
        box.fill(STRICTER)
        page.get_by_role("button", name="Run on dev").click()
        says(page, "#run", "401")
        page.context.clear_cookies()
        page.get_by_role("button", name="Run on dev").click()
        says(page, "#problem", "Your login has ended")
        log_in(page, page.url)
        says(page, "#run", "401")
        expect(box).to_have_value(STRICTER)

        server.judge = lambda request: released.wait(60) and lenient_judge(request)
        server.counts.clear()
        page.get_by_role("button", name="Run on dev").dblclick()
        says(page, "#run", "0 of 18 judged")
        page.reload()
        expect(page.get_by_role("button", name="Run on dev")).to_be_disabled()
        expect(box).to_have_value(STRICTER)
        log_in(other, url + PAGE, "annotator 2")
        says(other, "#run", "annotator 1's run: 0 of 18 judged")
        other.get_by_role("button", name="Cancel").click()
        says(page, "#run", "was cancelled")

        box.fill(edit)
        page.get_by_role("button", name="Run it again").click()
        says(page, "#run", "waits for the replies to a cancelled run's calls")
        with page.expect_event("load"):
            released.set()
        says(page, ".tiles", "18 of 18")
        expect(box).to_have_value(edit)
        assert server.calls == 18


def test_a_button_runs_its_own_edit_and_retry_asks_about_unparsable_replies(bench, page, server):
    server.judge = lambda r: completion("Eh") if "Answer 1" in r.trace else lenient_judge(r)
    own = bench.config.criteria[NAME]
    bench.config.criteria["other"] = own.model_copy(update={"rubric": "Be kind."})
    bench.load("id,label,split\nt0002,pass,dev\n", criterion="other")
    with opened(bench, page):
        first, second = page.get_by_label("Rubric").all()
        second.fill("Half typ")
        first.fill(STRICTER)
        run(page)
        says(page, ".unjudged", "9 unparsable")
        server.judge = lenient_judge
        run(page, "Retry")
        expect(page.locator(".tiles").first).to_contain_text("18 of 18")
        expect(second).to_have_value("Half typ")
    assert server.calls == 18 + 1 + 9
    assert not any(b"Half typ" in request.body for request in server.requests)


def test_markup_stays_text_and_long_lists_are_paged(bench, page, server):
    server.judge = lambda _: verdict("fail", MARKUP)
    bench.write_logs([trace(20) | {"question": MARKUP}])
    bench.load(f"id,label,split,annotator\nt0020,pass,dev,{MARKUP}\n")
    align(bench.config, rubrics={NAME: f"</textarea></pre>{MARKUP}"})
    with opened(bench, page):
        expect(page.get_by_label("Rubric")).to_have_value(f"</textarea></pre>{MARKUP}")
        page.get_by_role("link", name="Next").click()
        says(page, ".pages", "11 to 13 of 13")
        page.goto(page.url.replace("start=10", "start=20"))  # as when the list has shrunk
        says(page, ".pages", "11 to 13 of 13")
        page.get_by_text("Whole trace").last.click()
        says(page, ".item:last-of-type .whole", "document.title")
        assert page.locator(".item").last.inner_text().count(MARKUP) >= 3
        assert page.locator("main img, main script").count() == 0
        page.get_by_role("button", name="Back to the config").click()
        expect(page.get_by_label("Rubric")).to_have_value(RUBRIC)
