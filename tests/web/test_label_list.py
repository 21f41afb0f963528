"""Finding, correcting and settling labels in Chromium."""

import pytest

from tests.labels.bench import NAME, trace
from tests.web.browser import check_page, expect, log_in
from tests.web.site import MARKUP, serving

pytestmark = pytest.mark.browser
ITEM = f"/labels/item?criterion={NAME}&id=t0001"


def choose(page, label, button):
    page.get_by_role("radio", name=label).check()
    page.get_by_role("button", name=button).click()


def test_an_earlier_label_is_found_corrected_and_taken_back_after_a_restart(bench, page):
    bench.write_logs([trace(1) | {"question": f"Refund {MARKUP}"}, trace(2)])
    bench.load("id,annotator,label\nt0001,annotator 1,pass\nt0002,annotator 2,pass\n")
    with serving(bench.config) as url:
        log_in(page, f"{url}/labels")
        page.get_by_label("Annotator").select_option(label="Mine")
        page.get_by_role("searchbox").fill("REFUND <SCRIPT>")
        page.keyboard.press("Enter")
        expect(page.locator("mark")).to_have_text("Refund <script>")
        searched = page.url.partition("&")[0]
        page.get_by_role("link", name="t0001").click()
        page.get_by_label("Note").fill(MARKUP)
        choose(page, "fail", "Save")
        expect(page.get_by_role("status")).to_contain_text("changes from “pass” to “fail”")
        assert page.url.startswith(searched)
        assert (bench.labels()["t0001"], page.inner_text("q")) == ("fail", MARKUP)
        check_page(page, "labels")
        page.get_by_role("link", name="t0001").click()
        choose(page, "Take it back", "Take back my label")
        expect(page.get_by_role("heading", name="No label matches")).to_be_visible()
    assert bench.labels() == {"t0002": "pass"}


def test_a_second_annotator_is_told_of_the_tie_settles_it_and_goes_back(bench, page):
    bench.load("id,annotator,label,split,note\nt0001,annotator 1,pass,dev,It is polite.\n")
    with serving(bench.config) as url:
        log_in(page, f"{url}{ITEM}&back=/labels%3Fsplit%3Ddev", "annotator 2")
        expect(page.locator("#votes")).to_contain_text("It is polite.")
        page.get_by_label("Note").fill("It hedges.")
        page.get_by_role("radio", name="fail").check()
        expect(page.locator(".effect:visible")).to_contain_text("left out of dev")
        check_page(page, "label-item")

        bench.load("id,annotator,label,note\nt0001,annotator 1,pass,It is right.\n")
        page.get_by_role("button", name="Settle it").click()
        expect(page.get_by_role("alert")).to_contain_text("have changed")
        expect(page.locator("#votes")).to_contain_text("It is right.")
        page.get_by_role("button", name="Settle it").click()
        expect(page.get_by_role("status")).to_contain_text("Saved your ruling")
        assert (page.url, bench.resolved()) == (
            f"{url}/labels?split=dev",
            {"t0001": ("dev", "fail")},
        )

        page.get_by_role("link", name="t0001").click()
        expect(page.locator("#votes > ul > li")).to_contain_text(["annotator 1", "It hedges."])
        choose(page, "fail", "Undo my ruling")
        expect(page.get_by_role("status")).to_contain_text("The votes tie")

        bad = [f"&back={back}" for back in ("//x", "/%5Cx", "/%09/x", "javascript:1")]
        for query in *bad, "&audit=absent", "9":
            assert page.request.get(f"{url}{ITEM}{query}").status == 400
