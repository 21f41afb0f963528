"""The whole loop in Chromium."""

import pytest

from judgelib.testing import verdict
from tests.labels.bench import RUBRIC, STRICTER, trace, truth
from tests.web.browser import check_page, expect, log_in
from tests.web.site import MARKUP, serving

pytestmark = pytest.mark.browser


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def run_judge(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Run on dev").click()


def chat(number):
    call = {"function": {"name": "find_order", "arguments": f'{{"order": {number}}}'}}
    turns = [
        ("system", "You help the customers of a shop.", None),
        ("user", f"Question {number}: where is my order? It was due on Monday.", None),
        ("assistant", None, [call]),
        ("tool", '{"status": "shipped", "due": "2027-01-04"}', None),
        ("assistant", "It has shipped, and should probably reach you on 4 January.", None),
    ]
    return [dict(zip(("role", "content", "tool_calls"), turn, strict=True)) for turn in turns]


def test_label_by_keyboard_accept_a_verdict_edit_the_rubric_and_compare(bench, page):
    bench.write_logs(trace(n) | {"messages": chat(n)} for n in range(300))
    inline = {"enabled": True, "compute_on_demand": True}
    bench.configure(criterion={"input": "{{ messages }}"}, inline=inline)
    bench.label(range(30), "dev")
    with serving(bench.config) as url:
        log_in(page, url)
        page.get_by_role("link", name="Alignment").click()
        check_page(page, "alignment-empty")
        run_judge(page)
        page.get_by_role("link", name="Label", exact=True).click()
        page.wait_for_load_state()

        first = page.inner_text("#item")
        page.keyboard.type("nsuspect 1\n")
        press(page, "2")
        assert bench.label_store().votes("correct").by("annotator 1", first).note == "suspect 1"
        press(page, "u")
        assert (page.inner_text("#item"), page.inner_text("#done")) == (first, "30")
        press(page, "s")
        while page.locator("#blind").count():
            press(page, "1" if truth(int(page.inner_text("#item")[1:])) == "pass" else "2")

        expect(page.locator("#accept")).to_be_visible()
        page.get_by_text("Reasoning", exact=True).click()
        check_page(page, "label")
        id_, shown, kappa = map(page.inner_text, ("#item", "#verdict-label", "#kappa"))
        press(page, "a")
        assert bench.labels()[id_] == shown
        assert page.inner_text("#kappa") != kappa

        page.get_by_role("link", name="Alignment").click()
        page.get_by_label("Rubric").fill(STRICTER)
        run_judge(page)
        expect(page.locator(".comparison")).to_contain_text("5 fixed, 0 broken")
        page.get_by_text("Use this rubric every night").click()
        assert page.evaluate("document.querySelector('#versions img').naturalWidth") > 0
        check_page(page, "alignment")
        page.get_by_role("button", name="Back to the config").click()
        expect(page.get_by_label("Rubric")).to_have_value(RUBRIC)
        page.locator("#versions a").first.click()
        page.locator("#versions").get_by_role("link", name="Compare").click()
        expect(page.locator(".comparison")).to_contain_text("0 fixed, 5 broken")


def test_markup_shows_as_text(bench, page, server):
    server.judge = lambda _: verdict("fail", MARKUP)
    bench.write_logs([trace(1) | {"question": MARKUP, "answer": "long" * 300}])
    bench.configure(criterion={"rubric": f"</textarea>{MARKUP}"}, inline={"enabled": True})
    bench.label([1], "dev")
    with serving(bench.config) as url:
        log_in(page, f"{url}/admin/judge-alignment?format=html")
        run_judge(page)
        expect(page.get_by_label("Rubric")).to_have_value(f"</textarea>{MARKUP}")
        assert page.inner_text(".disagreement").count(MARKUP) == 2
        check_page(page, "markup-alignment")
        page.get_by_role("link", name="Label it again").click()
        expect(page.locator("#verdict-reasoning p")).to_have_text(MARKUP)
        expect(page.locator("#trace")).to_contain_text(MARKUP)
        check_page(page, "markup-label")
        assert (page.locator("main img, main script").count(), page.title()) == (
            0,
            "Label correct · judgelib",
        )
