"""From a day to its failures and their export, and comparisons. The logs are generated."""

import html
import io
import re
import shlex
import shutil
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx2
import msgspec
import polars as pl
import pytest

import judgelib
from judgelib.labels.records import Sighting
from judgelib.labels.seen import is_reserved
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.testing import Simulator, verdict
from judgelib.web import background
from judgelib.web.explore import answers, compare, exports
from tests.conftest import DAY, Project, day, fill_in
from tests.web.site import KEY, MARKUP, serving

ODD = 'o\'k | "x" &=' + MARKUP
OLD = day(-1)


def reasoned(request):
    if "BAD" not in request.trace:
        return verdict("pass")
    return verdict("fail", "Its tone was hostile." if "rude" in request.trace else MARKUP)


def rows_of(project, on):
    """Of 120 rows, 12 fail. On DAY so do the 40 of plan 2, which is no segment, for their tone."""
    number = pl.int_range(120)
    is_rude = (number % 3 == 2) & (on == DAY)
    return project.rows(120, bad=12, day=on).with_columns(
        text=pl.when(is_rude).then("BAD rude " + pl.col("text") + MARKUP).otherwise("text"),
        plan=number % 3,
        product=pl.when(number % 4 == 0).then(pl.lit(ODD)).when(number % 4 == 1).then(pl.lit("b")),
        size=(number % 2).cast(pl.Float64),
    )


def publish(project, rows, on=DAY):
    project.write_logs(rows, f"{on}.parquet")
    judgelib.run(project.config, on, judgelib.Options(logs_moved=True, replace=True))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    with Simulator(reasoned) as simulator:
        project = Project(tmp_path_factory.mktemp("explore"), simulator.url)
        project.set(logs__derive={"big": "size > 0"}, logs__segments=["product", ["big", "size"]])
        project.set(alerts={"floor": 0.8})
        labels = project.write_labels()
        pl.read_csv(labels).with_columns(plan=pl.int_range(100) % 3).write_csv(labels)
        judgelib.import_labels(project.config, labels)
        judgelib.calibrate(project.config)
        for on in OLD, DAY:
            publish(project, rows_of(project, on), on)
        yield project


@pytest.fixture
def copy(published, tmp_path, monkeypatch):
    """With no rows kept in reserve, as on a day so large that few of its rows are read."""
    monkeypatch.setattr("judgelib.labelling.drawing.reserve.FREE_SHARE", 1)
    shutil.copytree(published.folder, tmp_path / "copy")
    project = Project(tmp_path / "copy", "")
    project.settings = msgspec.json.decode(msgspec.json.encode(published.settings))
    project.set()
    return project


class Reader(httpx2.Client):
    def ready(self, url, status=200, **query):
        while (response := self.get(url, params=query or None)).status_code == 202:
            pass
        assert response.status_code == status, response.text
        return response

    def links(self, url):
        return list(map(html.unescape, re.findall(r'href="(/failures.*?)"', self.ready(url).text)))

    def listed(self, url):
        """The ids on all the pages."""
        text = self.ready(url).text
        more = re.search(r'href="([^"]*)" rel="next"', text)
        ids = re.findall(r"<h2><code>(.*?)</code>", text)
        return ids + (self.listed(html.unescape(more[1])) if more else [])

    def export(self, url, ending="jsonl"):
        started = self.post(f"{url.replace('?', '/export?')}&format={ending}").json()
        return self.ready(started["url"]).json()

    def exported(self, url):
        return pl.read_ndjson(io.BytesIO(self.ready(self.export(url)["url"]).content))


@contextmanager
def reading(project):
    options = {"headers": {"X-API-Key": KEY}, "trust_env": False, "timeout": 60}
    with serving(project.config) as url, Reader(base_url=url, **options) as reader:
        yield reader


@pytest.fixture
def site(copy):
    with reading(copy) as reader:
        yield reader


def failures(**query):
    return f"/failures?{urlencode({'criterion': 'good', 'date': DAY} | query)}"


def test_from_a_day_to_its_cause_its_failures_an_export_and_a_comparison(copy, page):
    from tests.web.browser import check_page, expect, log_in

    page.set_default_timeout(patience := 60_000)
    with serving(copy.config) as url:
        log_in(page, f"{url}/day?criterion=good&date={OLD}")
        page.get_by_role("link", name="Next day").click()
        for link in "Its tone was hostile.", "plan = 2":
            page.get_by_role("link", name=link).wait_for()
        check_page(page, "day")

        page.get_by_role("link", name="plan = 2").click()
        page.get_by_role("heading", name="40 failures").wait_for()
        expect(page.locator("article").first).to_contain_text("Its tone was hostile.")
        expect(page.locator("article").first).to_contain_text(MARKUP)
        with page.expect_download() as download:
            page.get_by_role("button", name="CSV").click()
        assert pl.read_csv(download.value.path())["plan"].unique().to_list() == [2]
        check_page(page, "failures")

        page.get_by_role("link", name="Compare").click()
        page.get_by_role("button", name="1 day").click()
        page.get_by_label("Column").fill("plan")
        expect(page.locator("#values option")).to_have_count(3, timeout=patience)
        page.get_by_label("A, the baseline").fill("1")
        page.get_by_label("B", exact=True).fill("7")
        page.keyboard.press("Enter")
        page.get_by_text(f"B: no row of {DAY} has plan = '7'").wait_for()
        page.get_by_label("B", exact=True).fill("2")
        page.keyboard.press("Enter")
        page.get_by_role("heading", name="A (1) is better").wait_for()
        check_page(page, "compare")


def test_each_segment_leads_to_as_many_failures_as_its_metrics_have(copy, site):
    found = sorted(len(set(site.listed(link))) for link in site.links(f"/day?date={DAY}"))
    metrics = copy.metrics()
    assert found == sorted(metrics["n_judged"] - metrics["n_passed"])
    assert {ODD, "(none)", "true | 1"} < set(metrics["segment"])
    crossed = site.listed(failures(column="big | size", value="true | 1"))
    assert crossed == site.listed(failures(column="size", value="1")) != []


def test_the_pages_the_export_and_the_command_that_is_shown_have_the_same_rows(copy, site):
    [theme, *_] = site.links(f"/day/themes?date={DAY}")
    url = f"{theme}&{urlencode({'column': 'product', 'value': ODD})}"
    listed = site.listed(url)
    outside_the_reserve = {id_ for id_ in listed if not is_reserved(id_, DAY)}
    assert (len(listed), set(site.exported(url)["id"])) == (10, outside_the_reserve)
    command = html.unescape(re.search(r"<pre>(judgelib .*?)</pre>", site.ready(url).text)[1])
    copy.cli("failures", *shlex.split(command)[3:-1], out := copy.folder / "out.csv", "--limit", 3)
    assert set(pl.read_csv(out)["id"]) == set(listed[:3])
    assert len(site.listed(failures(label="pass"))) == 72


def test_a_theme_beyond_its_sample_is_counted_as_it_is_read(site, monkeypatch):
    for module in "themes", "failures.failure_list":
        monkeypatch.setattr(f"judgelib.questions.{module}.SAMPLE", 30)
    [theme, *_] = site.links(f"/day/themes?date={DAY}")
    assert "About " in site.ready(theme).text
    assert sorted(site.listed(theme)) == sorted(site.listed(failures(column="plan", value="2")))
    assert re.search(r"<h1>\s*40 failures", site.ready(theme).text)


def test_without_logs_or_a_baseline_there_are_still_themes_ids_and_reasoning(copy, site):
    assert "Trace, " in site.ready(failures()).text
    shutil.rmtree(copy.folder / "logs")
    text = site.ready(failures()).text
    assert ("Trace, " in text, "Its tone was hostile." in text) == (False, True)
    assert "needs them" in site.ready(failures(column="plan", value="2"), 400).text
    assert "cannot be compared" in site.ready("/day/causes", date=OLD).text
    assert len(site.listed(site.links(f"/day/themes?date={OLD}")[0])) == 12


def test_a_rerun_shows_at_once_and_so_does_its_alert(copy, site):
    def change():
        return site.ready("/why", date=DAY, format="json").json()[0]["change"]

    assert len(site.listed(failures())) == 48
    assert "Alert: floor" in site.ready("/day/alerts").text
    before = change()
    publish(copy, rows_of(copy, DAY).filter(~pl.col("text").str.contains("BAD")))
    assert change() > before + 0.2
    assert "Alert: floor" not in site.ready("/day/alerts").text
    assert "failed none of these rows" in site.ready(failures(column="plan", value="1")).text
    assert "no themes" in site.ready("/day/themes").text


@pytest.mark.parametrize("how", ["forgotten", "rewritten"])
def test_logs_that_no_longer_give_the_published_segments_are_not_searched(copy, how):
    rows = rows_of(copy, DAY)
    if how == "forgotten":
        gone = rows.filter(pl.col("text").str.contains("BAD"), product="b")["id"]
        judgelib.forget(copy.config, gone.to_list(), dry_run=False)
    else:
        copy.write_logs(rows.with_columns(product=pl.lit("c")), f"{DAY}.parquet")
    with reading(copy) as site:
        [why] = site.ready("/why", date=DAY).json()
        assert "no longer give its published figures" in " ".join(why["notes"])
        assert all(theme["share"] == theme["n_rows"] / 120 for theme in why["themes"])
        segment = failures(column="product", value="b")
        if how == "forgotten":
            text = site.ready(segment).text
            assert (f"{len(gone)} in the whole day" in text, "failed none" in text) == (True, False)
        else:
            assert "logs have changed" in site.ready(segment, 400).text


def test_what_is_shown_is_recorded_and_what_waits_for_a_label_is_withheld(copy, site):
    def estimate():
        return site.ready("/rate", **{"from": DAY}).json()[0]["estimate"]

    def seen():
        labels.refresh()
        return {id_ for id_ in failed if labels.seen.by("", Sighting(id_, DAY))}

    judgelib.sample_audit(copy.config, DAY, sheet := copy.folder / "drawn.csv", size=40)
    labels = LabelStore(Bucket(copy.config.store), copy.config)
    drawn = {row.item.id for draw in labels.draws.values() for row in draw.rows}
    failed, before = set(copy.verdicts().filter(label="fail")["id"]), estimate()
    reserve = {id_ for id_ in failed if is_reserved(id_, DAY)}
    assert set(site.exported(failures())["id"]) == failed - drawn - reserve != failed - drawn
    assert site.export(failures())["withheld"] == len(failed & drawn | reserve)
    assert seen() == failed - drawn - reserve
    assert set(site.listed(failures())) == failed - drawn != failed
    assert "held back" in site.ready(failures()).text
    [why] = site.ready("/why", date=DAY).json()
    assert drawn.isdisjoint(own["id"] for theme in why["themes"] for own in theme["examples"])
    assert seen() == failed - drawn
    fill_in(sheet)
    judgelib.import_labels(copy.config, sheet)
    assert set(site.listed(failures())) == failed
    assert estimate() != before


def test_traces_are_shown_as_their_own_judge_read_them_under_todays_rules(copy):
    copy.set(criteria__good__input="{{ size }}", redact=[{"pattern": "answer|hostile|o'k"}])
    with reading(copy) as site:
        pages = [f"/day?date={DAY}", f"/day/themes?date={DAY}", f"/compare/choices?from={DAY}"]
        pages.append(f"/rate?from={DAY}&by=product")
        text = "".join(site.ready(url).text for url in [*pages, failures()])
        assert "BAD rude fine [redacted]" in text
        assert not re.search(r"answer 2027|hostile|o(&#39;|'|%27)k", text)
        [redacted] = [link for link in site.links(pages[0]) if "redacted" in link]
        assert site.listed(redacted) == site.listed(failures(column="product", value=ODD)) != []


def test_slow_work_outlasts_its_request_and_is_not_begun_again(copy, site, monkeypatch):
    def slowly(work):
        return lambda *given, **named: (calls.append(work), go.wait(60), work(*given, **named))[2]

    go, calls = threading.Event(), []
    for module, name in (compare, "compare"), (exports, "write_failures"):
        monkeypatch.setattr(module, name, slowly(getattr(module, name)))
    for module in answers, exports:
        monkeypatch.setattr(module, "PATIENCE", 0.01)
    question = f"/compare?format=json&from={DAY}&column=plan&a=1&b=2"
    export = failures().replace("?", "/export?")
    started = site.post(export).json()
    assert site.post(export).json() == started
    assert [site.get(url).status_code for url in (question, started["url"])] == [202, 202]
    judgelib.import_labels(copy.config, copy.write_labels(1, 1, 1, 1, "dev"))
    go.set()
    expected = judgelib.compare(copy.config, DAY, column="plan", a=1, b=2)
    assert site.ready(question).content == msgspec.json.encode(expected)
    made = site.ready(started["url"]).json()
    assert (made["rows"] + made["withheld"], len(calls)) == (48, 2)


def test_a_day_under_another_passing_has_only_its_published_figures(copy):
    copy.set(criteria__good__passing=["fail"])
    with reading(copy) as site:
        text = site.ready("/day").text
    assert ("under another" in text, "/day/causes" in text, "/failures" in text) == (
        True,
        False,
        False,
    )


def test_an_error_that_nobody_waited_for_is_not_served_later(monkeypatch):
    def fail():
        go.wait(60)
        raise OSError

    work, go = background.Background(), threading.Event()
    with pytest.raises(background.StillWorking):
        work.answer("key", fail, doing="", patience=0)
    ended = threading.Event()
    work._work["key"].add_done_callback(lambda _: ended.set())
    go.set()
    assert ended.wait(60)
    monkeypatch.setattr(background, "ASKING_SECONDS", -1)
    assert work.answer("key", lambda: 1, doing="", patience=60) == 1


def test_a_refusal_names_its_cause(site):
    refusals = {
        failures(column="plan", value="2' OR '1'='1"): "is true of no row",
        failures(column='plan" = 2 OR "plan', value="2", in_row="any"): "no column",
        failures(column="plna", value="2"): "Did you mean",
        failures(column="plan"): "a value for each column",
        failures(theme="0"): "has no theme",
        failures(label="fial"): "is no label",
        failures(date=day(5)): "is not published",
        failures(page=0): "page",
        failures(criterion="other"): "other",
        f"/rate?from={DAY}&where=plan=2": "takes no SQL",
        f"/rate?from={DAY}&by=id": "Only the commands",
        f"/rate?from={DAY}&by=plan,text": "Only the commands",
        f"/compare?format=json&from={DAY}&column=text&a=x&b=y": "Only the commands",
        f"/compare?format=json&from={DAY}&column=plan": "needs these too: a, b",
    }
    for url, cause in refusals.items():
        assert cause in site.ready(url, 400).text
    text = site.ready("/day", 404, date=day(5)).text
    assert ("Previous day" in text, "CONFIG" in text) == (True, False)
    assert "No alert" in site.ready("/day/alerts", date=day(5)).text
    del site.headers["X-API-Key"]
    for path in "day", "day/themes", "failures", "failures/export/0/file", "compare", "why", "rate":
        site.ready(f"/{path}", 401)
