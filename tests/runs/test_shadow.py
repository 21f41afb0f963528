import json
import re
from datetime import timedelta

import polars as pl
import pytest

import judgelib
from judgelib.testing import verdict
from tests.conftest import DAY, marked_verdict

FIRST = DAY - timedelta(1)


def new_judge(request):
    """Fails the ten fine rows 50 to 59, and passes the bad row 0."""
    if b"Stricter" in request.body:
        number = request.trace.rpartition("-")[2].partition(".")[0]
        if "answer" in request.trace and (number == "0" or 50 <= int(number) < 60):
            return verdict("pass" if number == "0" else "fail", "It quotes a SECRET.\x1b[2J")
    return marked_verdict(request)


@pytest.fixture
def changed(calibrated, server):
    """Two published days, and then a new rubric."""
    server.judge = new_judge
    calibrated.write_logs(pl.concat(calibrated.rows(100, day=day) for day in (FIRST, DAY)))
    judgelib.backfill(calibrated.config, FIRST, DAY)
    calibrated.set(criteria__good__rubric="Stricter.")
    return calibrated


def shadow(project, *options, code=0):
    return project.cli(
        "backfill", "--from", FIRST, "--to", DAY, "--shadow", "--yes", *options, code=code
    )


def comparison(project, *options, code=0):
    return json.loads(shadow(project, "--json", *options, code=code).stdout)["comparisons"][0]


def test_it_counts_the_flips_and_the_shifts_and_publishes_nothing(changed):
    judgelib.calibrate(changed.config)
    before = changed.metrics()
    found = comparison(changed)
    assert (found["rows"], found["to_pass"], found["to_fail"]) == (200, 2, 20)
    raw = {"current": 0.8, "shadow": 0.71, "shift": -0.09, "ci_low": -0.135, "ci_high": -0.043}
    assert found["raw"] == pytest.approx(raw, abs=0.001)
    assert found["corrected"]["current"] == pytest.approx(0.85)
    assert found["corrected"]["shift"] == pytest.approx(-0.09 / 0.8)
    assert sorted(flip["shadow_label"] for flip in found["examples"]) == ["fail"] * 3 + ["pass"] * 2
    assert changed.metrics().equals(before)


def test_a_shift_that_the_labels_cannot_tell_from_chance_is_said_to_hold_zero(changed):
    judgelib.calibrate(changed.config)
    assert "That interval holds 0" in shadow(changed).stdout


def test_a_shift_beyond_its_interval_is_blamed_on_a_calibration(changed, server):
    odd_answer = re.compile(r"answer \S+[13579]\.")  # in the logs, and not among the labels
    server.judge = lambda r: verdict("fail") if odd_answer.search(r.trace) else marked_verdict(r)
    judgelib.calibrate(changed.config)
    assert comparison(changed)["corrected"]["ci_high"] < 0
    assert "one calibration is probably wrong" in shadow(changed).stdout


def test_each_judge_is_corrected_by_drawn_labels_as_its_own_figures_are(drawn, server):
    drawn.write_logs(drawn.rows(500, bad=150, day=FIRST), "first.parquet")
    drawn.run(day=FIRST)
    server.judge = lambda r: verdict("fail") if "7." in r.trace else marked_verdict(r)
    drawn.set(criteria__good__rubric="Stricter.")
    judgelib.calibrate(drawn.config)

    def published():
        return (drawn.overall(day=FIRST)["estimate"] + 2 * drawn.overall()["estimate"]) / 3

    before, found = published(), comparison(drawn)
    judgelib.backfill(drawn.config, FIRST, DAY)
    assert found["raw"]["ci_high"] < 0 < found["corrected"]["ci_high"]
    assert found["corrected"]["current"] == pytest.approx(before)
    assert found["corrected"]["shadow"] == pytest.approx(published())


def test_reasoning_is_printed_but_neither_logged_nor_kept_in_the_run_record(changed):
    result = shadow(changed, "--uncalibrated", code=4)
    assert "now fail: It quotes a SECRET." in result.stdout
    assert "\x1b" not in result.stdout
    assert "SECRET" not in result.stderr
    assert not any("SECRET" in path.read_text() for path in changed.store.glob("runs/*"))


def test_a_sampled_shadow_is_compared_on_its_own_rows(changed):
    changed.set(sample={"rows": 30})
    found = comparison(changed, "--uncalibrated", code=4)
    assert found["rows"] == 60
    assert found["corrected"] is None


def test_unpublished_and_changed_days_are_named(changed):
    (changed.store / f"metrics/dt={FIRST}/good.parquet").unlink()
    changed.write_logs(changed.rows(5, start=100), "late.parquet")
    found = comparison(changed, "--uncalibrated", code=4)
    assert (found["unpublished_days"], found["changed_days"]) == ([str(FIRST)], [str(DAY)])
    assert found["rows"] == 100


def test_publishing_after_a_shadow_makes_no_calls(changed):
    judgelib.calibrate(changed.config)
    shadow(changed)
    assert judgelib.backfill(changed.config, FIRST, DAY).calls == 0
    assert changed.overall()["raw_rate"] == 0.71
