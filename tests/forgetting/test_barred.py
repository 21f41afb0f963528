"""A forgotten row that is still in the logs, or on a sheet, stays forgotten."""

import polars as pl

import judgelib
from tests.conftest import DAY
from tests.forgetting.planted import ROW, forget, leaks
from tests.labelling.drawing import draw, drawn, hand_in


def test_a_day_that_is_counted_again_keeps_its_verdict(published):
    forget(published)
    published.write_logs(published.rows(2, start=100), "late.parquet")
    assert published.run("--uncalibrated", code=4)["calls"] == 2
    assert published.overall()["n_judged"] == 32
    assert leaks(published) == leaks(published, ROW) == set()


def test_a_new_judge_is_not_shown_it_and_its_day_is_not_marked(quoting):
    quoting.write_logs(quoting.rows(10).with_columns(text="fine " + pl.col("id")))
    forget(quoting, ROW, f"{DAY}-8")
    quoting.calibrate()
    assert quoting.run()["calls"] == 8
    row = quoting.overall()
    assert (row["n_rows"], row["n_sampled"], row["n_unjudged"]) == (10, 8, 0)
    assert row["status"] != "incomplete"
    assert quoting.run()["days"][0]["action"] == "unchanged"
    assert judgelib.explain(quoting.config, DAY)[0].is_verified


def test_a_sheet_that_holds_it_still_imports_and_no_later_draw_has_it(published):
    sheet = draw(published, 30)
    forget(published)
    assert "passed over" in hand_in(published, sheet).warnings[0]
    assert [row.label is not None for row in drawn(published)[0]] == [True] * 29
    draw(published, 29)
    assert leaks(published) == set()


def test_forget_is_refused_during_a_run(quoting):
    refusals = []

    def forget_meanwhile(_plan):
        try:
            forget(quoting)
        except judgelib.Stopped as refusal:
            refusals.append(refusal)

    quoting.write_logs(10)
    options = judgelib.Options(uncalibrated=True)
    judgelib.backfill(quoting.config, DAY, DAY, options, confirm=forget_meanwhile)
    assert refusals
