"""The report, on the site and as a file."""

import threading

import httpx2
import pytest

import judgelib
from judgelib.report import deferred_sections
from judgelib.testing import verdict
from tests.conftest import DAY, day
from tests.report.nights import drop, write_day
from tests.web.browser import check_page, expect, log_in
from tests.web.site import KEY, serving

PATIENT = {"timeout": 60_000}


@pytest.mark.browser
def test_a_drop_leads_to_its_own_traces_and_never_holds_up_the_page(calibrated, page, monkeypatch):
    drop(calibrated)
    write_day(calibrated, 1)
    judgelib.run(calibrated.config, day(1))
    file = judgelib.write_report(calibrated.config, calibrated.folder / "report.html")
    page.goto(file.as_uri())
    check_page(page, "report-file")

    may_search, search = threading.Event(), deferred_sections.explain_drop
    monkeypatch.setattr(
        deferred_sections, "explain_drop", lambda *a: may_search.wait() and search(*a)
    )
    with serving(calibrated.config) as url:
        log_in(page, f"{url}/report")
        [whole] = judgelib.rate(calibrated.config, day(-2), day(1))
        expect(page.locator(".over b")).to_have_text(f"{whole.estimate:.1%}", **PATIENT)
        expect(page.locator(".drop")).to_contain_text("Looking for its causes")
        may_search.set()
        expect(page.locator(".drop")).to_contain_text("Its pass rate went from", **PATIENT)
        check_page(page, "report")

        page.locator(".drop").get_by_role("link", name="product = a").last.click()
        expect(page.locator("h1")).to_have_text("70 failures", **PATIENT)
        ids = page.locator(".failure h2 code").all_inner_texts()
        assert {id_[:-2] for id_ in ids} == {f"{DAY}-10"}
        expect(page.locator(".failure").first).to_contain_text(f"BAD answer {ids[0]}.")

        page.goto(f"{url}/report")
        page.get_by_label("From").fill(str(day(-1)))
        page.get_by_label("Per", exact=False).last.select_option("month")
        page.get_by_role("button", name="Show").click()
        expect(page.locator("[data-load] .slots a")).to_have_count(2, **PATIENT)
        page.locator(".card > .chart .slots a").first.click()
        expect(page).to_have_url(f"{url}/day?criterion=good&date={day(-1)}")


@pytest.mark.browser
def test_alerts_follow_another_judge_a_rollback_and_a_rerun(calibrated, server, page):
    project, strict = calibrated, server.judge
    with serving(project.config) as url:
        log_in(page, f"{url}/report")
        expect(page.locator("main")).to_contain_text(f"judgelib run {project.config.file.path}")
    drop(project)

    def shows(current, superseded):
        page.reload()
        expect(page.locator("article")).to_be_visible(**PATIENT)
        assert page.locator(".card > .alerts .tag").all_text_contents() == current
        assert page.locator(".superseded .tag").all_text_contents() == superseded
        assert page.locator("circle.ring").count() == page.locator(".drop").count() == bool(current)
        assert page.locator(".lead b").inner_text() == f"{project.overall()['estimate']:.1%}"

    with serving(project.config) as url:
        log_in(page, f"{url}/report")
        shows(["floor", "drop"], [])

        server.judge = lambda r: verdict("pass") if f"{DAY}-1" in r.trace else strict(r)
        project.set(criteria__good__rubric="Pass nearly any answer.")
        judgelib.calibrate(project.config)
        judgelib.backfill(project.config, DAY, DAY)
        shows([], ["floor", "drop"])

        project.set(criteria__good__rubric="Pass a good answer.")
        judgelib.backfill(project.config, DAY, DAY)
        shows(["floor", "drop"], [])

        server.judge = strict
        write_day(project, 0)
        judgelib.run(project.config, DAY)
        shows([], ["floor", "drop"])

        with httpx2.Client(base_url=url, trust_env=False, headers={"X-API-Key": KEY}) as program:
            asked = {"url": "/report", "params": {"last": "2020-01-01"}}
            assert program.get(**asked).status_code == 400
            assert "Choose another" in program.get(**asked, headers={"Accept": "text/html"}).text
            refused = program.get("/report?first=soon", headers={"Accept": "text/html"})
            assert (refused.status_code, 'name="first"' in refused.text) == (400, True)
