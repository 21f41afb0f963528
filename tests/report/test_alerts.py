"""The report calls an alert current only while it is true of the figures shown."""

import shutil

import polars as pl

import judgelib
from tests.conftest import DAY, day
from tests.report.nights import drop, write_day
from tests.report.reader import Reader


def test_thresholds_labels_and_the_week_before(calibrated):
    project, reader = calibrated, Reader(calibrated)
    criteria = {"good": project.config.criteria["good"].model_dump(exclude_unset=True)}
    raised = {alert.kind: alert.message for alert in drop(project).alerts}
    assert reader.alerts() == [["drop", "floor"], []]
    assert raised["floor"] in reader.page

    project.set(alerts={"floor": 0.3})
    assert reader.alerts() == [["drop"], ["floor"]]
    project.set(alerts={"floor": 0.8, "drop": False})
    assert reader.alerts() == [["floor"], ["drop"]]
    assert "under the floor of 80.0%" in reader.page

    project.set(alerts={"floor": 0.7}, criteria__good__passing=["fail"])
    (restarted := Reader(project)).alerts()
    assert "when other labels passed" in restarted.page
    assert "/report/causes" not in restarted.page
    project.set(criteria={"other": {"rubric": "Pass.", "input": "{{ text }}"}})
    assert reader.alerts() == [[], ["drop", "floor"]]
    assert "no longer in the config" in reader.page

    project.set(criteria=criteria)
    harsher = pl.read_csv(project.write_labels(tp=30, fn=30, tn=0, fp=0))
    harsher.with_columns(pl.col("id", "text") + " again").write_csv(project.folder / "more.csv")
    judgelib.import_labels(project.config, project.folder / "more.csv")
    judgelib.calibrate(project.config)
    judgelib.backfill(project.config, DAY, DAY)
    assert reader.alerts() == [["drop"], ["floor"]]
    assert f"overall by {-100 * project.overall()['change_week']:.1f} points" in reader.page
    assert raised["drop"][:60] not in reader.page

    write_day(project, -1, bad=12)
    judgelib.backfill(project.config, day(-1), day(-1))
    assert reader.alerts() == [["drop"], ["floor"]]
    assert "The week before has been published again" in reader.page

    for offset in -2, -1:
        write_day(project, offset, bad=70)
    judgelib.backfill(project.config, day(-2), day(-1))
    assert reader.alerts() == [[], ["drop", "floor"]]
    assert "The drop on" not in reader.page


def test_a_hold_and_old_labels_last_until_they_are_mended(calibrated):
    project, reader = calibrated, Reader(calibrated)
    project.set(alerts={"max_calibration_days": 1})
    offset = (judgelib.dates.yesterday("UTC") - DAY).days + 5
    for rows, age in (20, -1), (20, 0), (5, 0):
        write_day(project, offset + age, bad=2, rows=rows)
        judgelib.run(project.config, day(offset + age))
    assert reader.alerts() == [["calibration", "held"], ["calibration"]]

    shutil.rmtree(project.store / f"metrics/dt={day(offset)}")  # as if that night had no figures
    assert reader.alerts() == [["calibration", "held"], ["calibration"]]

    project.set(alerts={"max_calibration_days": 30})
    judgelib.backfill(project.config, day(offset), day(offset), judgelib.Options(replace=True))
    assert reader.alerts() == [[], ["calibration", "calibration", "held"]]
