import re
import shlex
import zlib
from datetime import timedelta

import polars as pl
import pytest
from markupsafe import Markup

import judgelib
from judgelib.report.drops import DropTests
from judgelib.report.page import render_report, write_report
from judgelib.report.published import PublishedFiles
from judgelib.report.trend import read_trends
from judgelib.store.bucket import Bucket
from judgelib.testing import Simulator, completion, verdict
from tests.conftest import DAY, Project

MARKUP = "<img src=x onerror=alert(1)> $\\frac{1$ {{ 7*7 }} it's `id`"
DAYS = [DAY - timedelta(back) for back in range(13, -1, -1)]
DROP_DAY = DAYS[-3]


def reasoning_judge(request):
    number = zlib.crc32(request.trace.encode())
    if number % 150 == 0:
        return completion("No verdict.")
    reasons = [f"</blockquote><script>alert(2)</script>{MARKUP}", "x" * 2000, "It cites no source."]
    return verdict("fail" if "BAD" in request.trace else "pass", reasons[number % 3])


def traffic(project, day, segments):
    """Generated rows: `segments` gives each product's rows, and how many of them are bad."""
    return pl.concat(
        project.rows(rows, bad=bad, day=day, start=1000 * n).with_columns(product=pl.lit(name))
        for n, (name, (rows, bad)) in enumerate(segments.items())
    ).with_columns(user=pl.col("id").str.tail(2))


@pytest.fixture(scope="module")
def fortnight(tmp_path_factory):
    """Two judges, a day without logs, and a drop in the segment whose name is markup."""
    with Simulator(reasoning_judge) as server:
        project = Project(tmp_path_factory.mktemp("report"), server.url)
        project.set(
            logs__segments=["product", "user"],
            endpoint__price={"input": 2, "output": 8},
            alerts={"floor": 0.6},
        )
        for n, day in enumerate(DAYS):
            mix = {"a": (100, 15 + n % 4), "b" * 300: (50, 12 - n % 3), MARKUP: (100, 20)}
            mix |= {MARKUP: (100, 75)} if day == DROP_DAY else {}
            if n != 2:
                project.write_logs(traffic(project, day, mix), f"{day}.parquet")
        project.calibrate()
        judgelib.backfill(project.config, DAYS[0], DAYS[5])
        project.set(criteria__good__rubric="Pass only a good answer.")
        judgelib.calibrate(project.config)
        judgelib.run(project.config, DAY, catch_up=7)
    return project


@pytest.fixture(scope="module")
def page_path(fortnight):
    return write_report(fortnight.config, fortnight.folder / "out" / "report.html")


def test_the_page_holds_the_published_figures_and_needs_nothing_else(fortnight, page_path):
    page, row = page_path.read_text(), fortnight.overall()
    assert f"<b>{row['estimate']:.1%}</b>{row['ci_low']:.1%} to {row['ci_high']:.1%}" in page
    assert row["calibration_id"] in page
    assert "<b>J2</b>" in page
    assert "The drop on 30 Dec 2026" in page
    assert re.findall(r'(?:src|srcset|href)="(.*?)"', page) == ["data:,"]


def test_the_period_has_the_rate_of_the_days_of_its_newest_judge(fortnight, page_path):
    [whole] = judgelib.rate(fortnight.config, DAYS[6], DAY)
    interval = f"({whole.ci_low:.1%} to {whole.ci_high:.1%})"
    assert f'<b>{whole.estimate:.1%}</b> <span class="muted">{interval}' in page_path.read_text()


def test_a_drops_command_exports_that_days_and_that_segments_failures(fortnight, page_path):
    commands = (Markup(c).striptags() for c in re.findall("<pre>.*?</pre>", page_path.read_text()))
    words = next(own for own in map(shlex.split, commands) if MARKUP in own)
    assert words[:3] == ["judgelib", "failures", str(fortnight.config.file.path)]
    fortnight.cli("failures", *words[3:-1], out := fortnight.folder / words[-1])
    rows = pl.read_csv(out)
    assert rows.height > 70
    assert all(id_.startswith(f"{DROP_DAY}-20") for id_ in rows["id"])


def test_markup_is_escaped(page_path):
    page = page_path.read_text()
    assert "&lt;img src=x onerror=alert(1)&gt; $\\frac{1$ {{ 7*7 }}" in page
    assert "<script" not in page
    assert "<img src=x" not in page


def test_many_segments_are_cut_to_the_surely_lowest(page_path):
    page = page_path.read_text()
    assert re.search(r"The 15 of 1\d\d that are most surely low", page)
    assert page.count('class="segment"') == 3 + 15


def test_the_days_share_all_that_their_runs_spent(fortnight):
    [trend] = read_trends(PublishedFiles(Bucket(fortnight.config.store)), None, None)
    assert sum(trend.calls.values()) == pytest.approx(13 * 250)
    assert trend.usd[DAY] == pytest.approx(250 * (100 * 2 + 20 * 8) / 1e6)


@pytest.mark.parametrize(
    ("today", "mix", "within"),
    [
        ({"a": (100, 15), "b": (300, 180)}, -0.28125, 0),
        ({"a": (300, 135), "b": (100, 60)}, 0, -0.28125),
    ],
)
def test_a_drop_is_split_into_mix_and_within(calibrated, today, mix, within):
    calibrated.set(logs__segments=["product"])
    before = traffic(calibrated, DAYS[-2], {"a": (300, 45), "b": (100, 60)})
    calibrated.write_logs(pl.concat([before, traffic(calibrated, DAY, today)]))
    judgelib.backfill(calibrated.config, DAYS[-2], DAY)
    published = PublishedFiles(Bucket(calibrated.config.store))
    [drop] = DropTests(published, read_trends(published, None, None)[0], calibrated.config).drops(
        [], []
    )
    [split] = drop.splits
    assert (split.mix, split.within) == pytest.approx((mix, within))
    assert ("The shift in the mix on" in render_report(calibrated.config)) == bool(mix)


def test_an_uncalibrated_day_and_an_empty_one_say_why_they_have_no_estimate(project):
    project.write_logs(project.rows(20, day=DAYS[-2]))
    project.run("--uncalibrated", day=DAYS[-2], code=4)
    project.run("--uncalibrated", code=4)
    out = project.folder / "page.html"
    project.cli("report", "--out", out)
    assert "No label has measured this judge" in out.read_text()
    assert "endpoint.price" in out.read_text()


def test_a_damaged_day_is_a_gap_and_its_command_repairs_it(fortnight):
    (fortnight.store / f"metrics/dt={DAYS[7]}/good.parquet").write_bytes(b"PAR1")
    page = render_report(fortnight.config, DAYS[6], DAYS[8])
    assert re.findall(r"<tr><td>([\d-]{10})", page) == [str(DAYS[8]), str(DAYS[6])]
    [command] = re.findall("<code>(judgelib backfill .*?)<", page)
    fortnight.cli("backfill", *shlex.split(command)[3:], "--yes", code=4)
    assert "damaged" not in render_report(fortnight.config, DAYS[7], DAYS[7])


def test_a_range_leaves_out_the_other_days(fortnight):
    page = render_report(fortnight.config, DAYS[1], DAYS[4])
    assert re.findall(r"<tr><td>([\d-]{10})", page) == [str(DAYS[n]) for n in (4, 3, 1)]


def test_with_nothing_to_show_the_error_says_what_to_do(project, fortnight):
    assert "Run `judgelib run" in project.cli("report", code=2).stderr
    assert f"only from {DAYS[0]}" in fortnight.cli("report", "--to", "2020-01-01", code=2).stderr
