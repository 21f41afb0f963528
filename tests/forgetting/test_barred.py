"""A forgotten row that is still in the logs, or on a sheet, stays forgotten."""

import polars as pl
import pytest

import judgelib
from tests.conftest import DAY
from tests.forgetting.planted import PHRASE, ROW, forget, leaks, plant
from tests.labelling.drawing import draw, drawn, hand_in


def test_a_day_that_is_counted_again_keeps_its_verdict(published):
    forget(published)
    published.write_logs(published.rows(2, start=100), "late.parquet")
    assert published.run("--uncalibrated", code=4)["calls"] == 2
    assert published.overall()["n_judged"] == 32
    assert leaks(published) == leaks(published, ROW) == set()


@pytest.mark.parametrize(("gone", "is_marked"), [(2, False), (3, True)])
def test_a_new_judge_is_not_shown_it_and_many_mark_their_day(quoting, gone, is_marked):
    rows = quoting.write_logs(40)
    forget(quoting, *rows["id"][:gone])
    quoting.calibrate()
    record = quoting.run(code=4 * is_marked)
    assert record["days"][0]["outcomes"] == {"judged": 40 - gone, "forgotten": gone}
    assert record["calls"] == 40 - gone
    assert (quoting.overall()["status"] == "incomplete") == is_marked
    assert quoting.run(code=4 * is_marked)["days"][0]["action"] == "unchanged"
    assert judgelib.explain(quoting.config, DAY)[0].is_verified


def test_a_rate_without_its_forgotten_fails_replaces_no_whole_one(calibrated):
    rows = calibrated.write_logs(calibrated.rows(40, bad=10))
    calibrated.run()
    before = calibrated.overall()
    forget(calibrated, *rows.filter(pl.col("text").str.contains("BAD"))["id"][:8])
    calibrated.set(criteria__good__rubric="Another rubric.")
    judgelib.calibrate(calibrated.config)
    assert calibrated.run(code=4)["days"][0]["action"] == "held"
    assert calibrated.overall() == before


def test_a_day_of_forgotten_rows_says_why_it_has_no_rate(calibrated):
    forget(calibrated, *calibrated.write_logs(3)["id"])
    assert "3 forgotten" in calibrated.cli("run", "--date", DAY, code=4).output
    assert calibrated.overall()["estimate"] is None


def test_a_plan_neither_shows_it_nor_takes_it_for_cached(quoting):
    quoting.write_logs(plant(quoting, 10, places=(0,)))
    forget(quoting, f"{DAY}-0")
    [entry] = judgelib.plan(quoting.config, DAY).criteria
    assert (entry.sampled, entry.empty, entry.cached, entry.calls) == (10, 1, 0, 9)
    assert PHRASE not in entry.user_prompt


def test_a_store_that_does_not_exist_is_refused_and_not_made(project):
    with pytest.raises(judgelib.InputError, match=f"no store at {project.store}"):
        forget(project)
    assert not project.store.exists()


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
