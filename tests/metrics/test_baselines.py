from datetime import timedelta

import polars as pl
import pytest

import judgelib
from judgelib.stats.design import pool_counts
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import Counts
from judgelib.store.metrics import read_publication
from tests.conftest import DAY


@pytest.mark.parametrize("settings", [{}, {"sample": {"rows": 30}}, {"logs__cluster": "product"}])
def test_the_weeks_baseline_pools_its_days_by_their_traffic(calibrated, settings):
    days = [DAY - timedelta(back) for back in range(4)]
    calibrated.set(logs__segments=["product"], **settings)
    calibrated.write_logs(pl.concat(calibrated.rows(40 + day.day % 7, day=day) for day in days))
    judgelib.run(calibrated.config, DAY, catch_up=3)
    today, *before = (
        read_publication(Bucket(str(calibrated.store)), d, "good").basis for d in days
    )
    names = Counts._fields[:9]
    rows = pl.DataFrame([c[:9] for b in before for c in b.counted.counts], names, orient="row")
    key = ["dimension", "segment"]
    sums = rows.group_by(key).agg(pl.sum("n_judged", "n_passed", "n_unjudged"))
    expected = pool_counts(rows, key).join(sums, on=key).sort(key).select(names)
    assert [c[:9] for c in today.baselines["change_week"]] == expected.rows()
