import polars as pl
import pytest

import judgelib
from tests.conftest import DAY, day


def figures(rate):
    return rate.estimate, rate.ci_low, rate.ci_high, rate.status, rate.n_rows


def published(row):
    return tuple(row[name] for name in ("estimate", "ci_low", "ci_high", "status", "n_rows"))


def test_a_day_has_the_figures_that_it_was_published_with(drawn):
    [rate] = judgelib.rate(drawn.config, DAY)
    assert figures(rate) == published(drawn.overall())


def test_any_column_has_the_figures_that_it_would_have_as_a_segment(drawn, server):
    rates = judgelib.rate(drawn.config, DAY, by=["product"])
    assert server.calls == 0
    drawn.set(logs__segments=["product"])
    drawn.run()
    assert [rate.group for rate in rates] == [{"product": name} for name in "abc"]
    assert list(map(figures, rates)) == list(map(published, drawn.metrics()[1:].to_dicts()))
    assert judgelib.rate(drawn.config, DAY, by=["product"]) == rates


def test_a_period_is_corrected_as_one_and_weighs_each_day_by_its_rows(calibrated):
    for offset, rows, bad in (0, 100, 0), (1, 900, 450):
        logs = calibrated.rows(rows, bad=bad, day=day(offset))
        calibrated.write_logs(logs, f"{offset}.parquet")
    judgelib.backfill(calibrated.config, DAY, day(1))
    [rate] = judgelib.rate(calibrated.config, DAY, day(1))
    assert (rate.n_days, rate.raw_rate) == (2, 0.55)
    assert rate.estimate == pytest.approx((0.55 - 0.12) / 0.8)


def test_a_filter_keeps_its_rows(drawn):
    logs = pl.read_parquet(drawn.folder / "logs")
    [rate] = judgelib.rate(drawn.config, DAY, where="product <> 'a'")
    assert rate.n_rows == len(logs.filter(pl.col("product") != "a"))
    assert rate.ci_low < 0.8 < rate.ci_high
