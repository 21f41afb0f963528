"""Drops and shifts from end to end, on generated logs in which many rows share a text."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

import polars as pl
import pytest

import judgelib
from judgelib.alerts.history import History
from judgelib.report.page import render_report
from judgelib.store.bucket import Bucket
from judgelib.store.metrics import read_publication
from judgelib.testing import completion
from tests.conftest import DAY, marked_verdict

pytestmark = pytest.mark.usefixtures("without_ray")


def write_days(project, days):
    """Oldest first and ending on DAY, each as {product: (fine, bad, unreadable)}."""
    for age, products in enumerate(reversed(days)):
        day = DAY - timedelta(age)
        cells = [
            (product, f"{mark} answer {n}.", count // 50 + (n < count % 50))
            for product, counts in products.items()
            for mark, count in zip(("fine", "BAD", "odd"), counts, strict=False)
            for n in range(50)
        ]
        rows = pl.DataFrame(cells, ["product", "text", "count"], orient="row").filter(
            pl.col("count") > 0
        )
        rows = rows.select(pl.col("product", "text").repeat_by("count")).explode("product", "text")
        ids = pl.format(f"{day}-{{}}", pl.int_range(pl.len()))
        at = datetime.combine(day, time(12), UTC)
        project.write_logs(rows.with_columns(id=ids, at=at), f"dt={day}/part.parquet")


def last_night(project, days, code=0):
    project.set(alerts={}, sample="all")
    write_days(project, days)
    judgelib.backfill(project.config, DAY - timedelta(len(days) - 1), DAY - timedelta(1))
    return project.run(code=code)


def day_at(raw):
    return {"a": (round(20_000 * raw), round(20_000 * (1 - raw)))}


@pytest.fixture
def by_product(project):
    """Generated labels: the judge's TPR is 0.95 for product a and 0.85 for b, and its TNR 0.9."""
    cells = [("fine", "pass"), ("BAD", "pass"), ("BAD", "fail"), ("fine", "fail")]
    rows = [
        (
            f"{product}-{mark}-{label}-{n}",
            f"{mark} {label} {product} item {n}.",
            product,
            label,
            "test",
        )
        for product, counts in {"a": (190, 10, 90, 10), "b": (170, 30, 90, 10)}.items()
        for (mark, label), count in zip(cells, counts, strict=True)
        for n in range(count)
    ]
    path = project.folder / "labels.csv"
    pl.DataFrame(rows, ["id", "text", "product", "label", "split"], orient="row").write_csv(path)
    project.set(logs__segments=["product"])
    judgelib.import_labels(project.config, path)
    judgelib.calibrate(project.config)
    return project


@pytest.mark.parametrize(("raw", "kinds"), [(0.767, []), (0.73, ["drop"])])
def test_a_fall_alerts_only_beyond_the_ordinary_spread(calibrated, raw, kinds):
    week = [0.78, 0.788, 0.772, 0.785, 0.775, 0.79, 0.77]
    record = last_night(calibrated, list(map(day_at, [*week, raw])), 4 if kinds else 0)
    assert calibrated.overall()["change_week_high"] < 0
    assert [alert["kind"] for alert in record["alerts"]] == kinds
    assert ("The drop on" in render_report(calibrated.config)) == bool(kinds)


def test_an_outage_does_not_hide_a_smaller_drop_after_it(calibrated):
    record = last_night(calibrated, list(map(day_at, [0.78, 0.78, 0.3, 0.78, 0.78, 0.74])), 4)
    assert "overall by about 5.0 points" in record["alerts"][0]["message"]


def test_a_shift_to_a_harshly_judged_segment_is_named_and_pages_nobody(by_product):
    usual = {"a": (13_160, 2840), "b": (2950, 1050)}  # both at a true rate of 85%
    record = last_night(by_product, [*[usual] * 7, {"a": (11_515, 2485), "b": (4425, 1575)}])
    assert "product 'b' grew from 20.0% to 30.0%" in record["days"][-1]["note"]
    row = by_product.overall()
    assert row["change_day_low"] < 0 < row["change_day_high"]
    assert row["change_week_low"] < 0 < row["change_week_high"]


def test_a_shift_to_a_worse_segment_is_an_alert_of_its_own(by_product):
    usual = {"a": (3290, 710), "b": (400, 600)}
    record = last_night(by_product, [*[usual] * 4, {"a": (2468, 532), "b": (800, 1200)}], 4)
    [alert] = record["alerts"]
    assert alert["kind"] == "mix"
    assert "product 'b' grew from 20.0% to 40.0%" in alert["message"]


def test_a_steady_unjudged_share_does_not_hide_a_drop(calibrated, server):
    server.judge = lambda r: completion("?") if "odd" in r.trace else marked_verdict(r)
    days = [*[{"a": (15_288, 4312, 400)}] * 7, {"a": (14_974, 4626, 400)}]
    [alert] = last_night(calibrated, days, 4)["alerts"]
    assert "overall by about 2.0 points" in alert["message"]


def test_the_history_holds_like_days_since_the_last_break(calibrated, server):
    server.judge = lambda r: completion("?") if "odd" in r.trace else marked_verdict(r)
    usual = {"a": (80, 20)}
    last_night(calibrated, [*[usual] * 9, {"a": (60, 20, 20)}, usual, usual])
    store = Bucket(calibrated.config.store)
    basis = read_publication(store, DAY, "good").basis
    assert list(History(store).before(basis)) == [1, *range(3, 12)]
    used = replace(basis.test.used, judge_since=DAY - timedelta(5))
    basis = replace(basis, test=replace(basis.test, used=used))
    assert list(History(store).before(basis)) == [1, 3, 4, 5]


def test_a_new_config_has_alerts_on_and_its_first_nights_raise_none(project, server):
    days = [DAY - timedelta(back) for back in (2, 1, 0)]
    project.write_logs(pl.concat(project.rows(90, bad=20 + day.day % 3, day=day) for day in days))
    project.path.unlink()
    judgelib.init(
        project.folder / "logs", project.path, base_url=server.url, model="simulated-judge"
    )
    assert project.config.alerts.drop
    first = judgelib.nightly(project.config, days[0], judgelib.Options(uncalibrated=True))
    assert first.alerts == []
    project.calibrate()
    for day in days[1:]:
        record = judgelib.nightly(project.config, day)
        assert (record.alerts, record.exit_code) == ([], 0)
