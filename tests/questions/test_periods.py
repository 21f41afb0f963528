import polars as pl

import judgelib
from tests.conftest import DAY, day

FIGURES = "n_days", "n_rows", "raw_rate", "estimate", "ci_low", "ci_high", "status"


def publish(project, offset, **rows):
    project.write_logs(
        project.rows(100 * (offset + 1), day=day(offset), **rows), f"{offset}.parquet"
    )
    project.run(day=day(offset))


def table(project):
    return pl.read_parquet(project.store / "periods/*/*.parquet", hive_partitioning=False)


def test_each_night_keeps_its_week_and_month_as_rate_gives_them(calibrated):
    calibrated.set(logs__segments=["product"])
    for offset, bad in (1, 20), (2, 150), (3, 40):
        publish(calibrated, offset, bad=bad)
    periods = table(calibrated).partition_by("period", "first_day", "last_day", as_dict=True)
    assert set(periods) == {
        ("week", day(-4), day(2)),
        ("week", day(3), day(9)),
        ("month", DAY, day(30)),
    }
    for (_, first, last), rows in periods.items():
        rates = [
            r
            for by in ([], ["product"])
            for r in judgelib.rate(calibrated.config, first, last, by=by)
        ]
        assert rows.select(FIGURES).rows() == [tuple(getattr(r, f) for f in FIGURES) for r in rates]


def test_a_rerun_leaves_them_and_mends_a_lost_or_damaged_one(calibrated):
    publish(calibrated, 0)
    before, (week, month) = table(calibrated), sorted(calibrated.store.glob("periods/*/*"))
    calibrated.run()
    assert table(calibrated).equals(before)
    week.unlink()
    month.write_bytes(b"PAR1")
    calibrated.run()
    assert table(calibrated).drop("computed_at").equals(before.drop("computed_at"))


def test_a_month_of_two_judges_has_no_figure_until_it_is_backfilled(calibrated):
    publish(calibrated, 0)
    calibrated.set(criteria__good__rubric="Pass a very good answer.")
    judgelib.calibrate(calibrated.config)
    publish(calibrated, 1)
    assert table(calibrated).select("status", "estimate").rows() == [("several_judges", None)] * 2
    judgelib.backfill(calibrated.config, DAY, DAY)
    assert table(calibrated).select("status", "n_rows").rows() == [("ok", 300)] * 2


def test_a_breakdown_that_only_some_days_have_is_left_out(calibrated):
    publish(calibrated, 0)
    calibrated.set(logs__segments=["product"])
    publish(calibrated, 1)
    assert set(table(calibrated)["dimension"]) == {"overall"}
