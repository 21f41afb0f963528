"""No figure is published, or replaced, against the evidence."""

import json
import re
import shutil
import time
from dataclasses import replace

import polars as pl
import pytest

import judgelib
from judgelib.testing import error
from tests.conftest import DAY, Project, day, marked_verdict
from tests.faults.judges import (
    actions,
    backfill,
    during,
    garbage,
    lenient,
    named,
    nightly,
    where,
    write_day,
)


@pytest.fixture
def known(calibrated, server):
    """With dev labels, which a drift check needs."""
    judgelib.import_labels(calibrated.config, calibrated.write_labels(18, 2, 18, 2, split="dev"))
    return calibrated


def mark(rows, count, text):
    """The last `count` rows get this text."""
    is_marked = pl.int_range(pl.len()) >= len(rows) - count
    return rows.with_columns(text=pl.when(is_marked).then(text).otherwise("text"))


@pytest.mark.parametrize(
    ("unjudged", "status", "code", "has_estimate"),
    [(5, "ok", 0, True), (6, "incomplete", 4, True), (97, "incomplete", 4, False)],
)
@pytest.mark.parametrize("text", [pl.lit("odd ") + pl.col("id"), pl.lit(None, pl.String)])
def test_over_a_twentieth_unjudged_is_never_ok(
    calibrated, server, text, unjudged, status, code, has_estimate
):
    server.judge = where("odd", garbage)
    calibrated.write_logs(
        mark(calibrated.rows(100, bad=1 if unjudged > 50 else 20), unjudged, text)
    )
    for _ in range(2):  # on a rerun too
        calibrated.run(code=code)
        row = calibrated.overall()
        assert (row["status"], row["estimate"] is not None) == (status, has_estimate)
        assert row["ci_high"] - row["ci_low"] >= unjudged / 100


def test_a_segment_that_is_mostly_unjudged_is_marked_on_a_sound_day(calibrated, server):
    server.judge = where("odd", garbage)
    rows = mark(calibrated.rows(500), 10, "odd " + pl.col("id"))
    calibrated.write_logs(rows.with_columns(product=pl.int_range(500) >= 460))
    calibrated.set(logs__segments=["product"])
    calibrated.run(code=4)
    statuses = dict(calibrated.metrics().select("segment", "status").rows())
    assert (statuses["all"], statuses["true"]) == ("ok", "incomplete")


def test_days_judged_after_the_judge_moved_are_marked_and_earlier_ones_stay(known, server):
    for offset in range(3):
        write_day(known, offset, 100)
    nightly(known, 0)
    server.judge = lambda r: (
        marked_verdict(r) if "-1." in r.trace or "-2." in r.trace else lenient(r)
    )
    known.run(day=day(1))
    known.cli("drift", code=4)
    assert [known.overall(day=day(n))["status"] for n in (0, 1)] == ["ok", "judge_moved"]
    known.run(day=day(2), code=4)
    assert known.overall(day=day(2))["status"] == "judge_moved"
    known.cli("explain", "--date", day(1))


def test_a_move_before_the_first_check_is_found(known, server):
    known.write_logs(100)
    server.judge = where("-1.", marked_verdict, lenient)
    nightly(known, code=4)
    assert known.overall()["status"] == "judge_moved"


def test_after_a_clean_check_the_moved_judges_verdicts_are_bought_again(known, server):
    write_day(known, 0, 100)
    write_day(known, 1, 100)
    nightly(known, 0)
    server.judge = where("-1.", marked_verdict, lenient)
    nightly(known, 1, code=4)
    known.cli("drift", "--max-items", 2, code=4)  # too few to show a return
    server.judge = marked_verdict
    assert nightly(known, 1)["calls"] == 100
    assert (known.overall(day=day(1))["status"], known.overall(day=day(1))["estimate"]) == (
        "ok",
        0.85,
    )


def test_calibrating_a_judge_that_has_moved_measures_it_as_it_is(known, server):
    known.write_logs(100)
    known.cli("drift")
    server.judge = lambda r: lenient(r) if re.search(r"[0-4]\.", r.trace) else marked_verdict(r)
    nightly(known, code=4)
    before = known.overall()["tnr"]
    assert judgelib.calibrate(known.config).calls == 100
    record = json.loads(known.cli("nightly", "--date", DAY, "--json").stdout)
    assert record["calls"] == 100  # nothing shows that the judge had not moved again meanwhile
    assert known.overall()["tnr"] < before
    assert known.overall()["status"] == "weak_judge"


def test_a_reply_from_another_model_is_no_verdict_and_is_not_carried_forward(calibrated, server):
    for offset in (0, 7):
        rows = calibrated.rows(100, day=day(offset))
        calibrated.write_logs(mark(rows, 1, pl.lit("hello")), f"{offset}.parquet")
    server.judge = where("hello", named("fallback"))
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 99, "other_model": 1}
    assert calibrated.overall()["status"] == "ok"
    server.judge = marked_verdict
    assert calibrated.run(day=day(7))["calls"] == 100
    calibrated.run()
    assert calibrated.overall()["model"] == "simulated-judge"
    assert (calibrated.overall()["n_judged"], calibrated.overall()["estimate"]) == (100, 0.85)


def test_a_stray_model_is_left_out_of_calibration_and_drift(project, server):
    during(server, 7, 7, named("fallback"))
    assert project.calibrate().calls == 101
    judgelib.import_labels(project.config, project.write_labels(split="dev"))
    during(server, 150, 150, named("fallback"))
    project.cli("drift")
    project.write_logs(50)
    server.judge = named("fallback")
    project.run(code=4)
    assert project.overall()["status"] == "judge_changed"


def test_when_the_alias_moves_buying_stops_and_sound_figures_stay(known, server):
    for offset in range(3):
        write_day(known, offset, 100)
    nightly(known, 2)
    write_day(known, 3, 3000)
    for offset in range(3):
        write_day(known, offset, 1, f"late-{offset}.parquet", start=100)
    server.judge, before = named("successor"), server.calls
    nightly(known, 3, code=4)
    assert server.calls - before < 60
    rows = [known.overall(day=day(offset)) for offset in range(4)]
    assert [(r["status"], r["estimate"]) for r in rows] == [("ok", 0.85)] * 3 + [
        ("judge_changed", None)
    ]


def test_a_day_that_lost_rows_is_held_and_the_others_go_on(calibrated, server):
    write_day(calibrated, 0, 300)
    write_day(calibrated, 0, 30, "late.parquet", start=300, bad=30)
    calibrated.run()
    figures = calibrated.figures()
    (calibrated.folder / f"logs/{DAY}.parquet").unlink()
    write_day(calibrated, 1, 50)
    calibrated.set(alerts={})
    record = calibrated.run("--catch-up", 1, day=day(1), code=4)
    assert actions(record) == {str(DAY): "held", str(day(1)): "published"}
    assert "held" in [alert["kind"] for alert in record["alerts"]]
    assert "--replace" in backfill(calibrated, 0, 0, code=4)["days"][0]["note"]
    assert calibrated.figures().equals(figures)
    backfill(calibrated, 0, 0, "--replace")
    assert calibrated.overall()["n_rows"] == 30


def test_a_day_cannot_lose_its_rows_a_little_at_a_time(calibrated):
    for count, code in (100, 0), (92, 0), (85, 4):
        calibrated.write_logs(count)
        calibrated.run(code=code)
    assert calibrated.overall()["n_rows"] == 92


def test_an_emptied_or_unanswered_day_does_not_stop_the_others(calibrated, server):
    write_day(calibrated, 0, 20)
    calibrated.run()
    (calibrated.folder / f"logs/{DAY}.parquet").unlink()
    write_day(calibrated, -1, 20)
    assert actions(calibrated.run("--catch-up", 1, code=2))[str(day(-1))] == "published"
    write_day(calibrated, 2, 4)
    write_day(calibrated, 1, 40)
    server.judge = where(str(day(2)), error(429, "rate_limit_exceeded", "Request too large"))
    record = calibrated.run("--catch-up", 1, day=day(2), code=3)
    assert actions(record) == {str(day(1)): "published", str(day(2)): "held"}


@pytest.mark.parametrize("flags", [(), ("--uncalibrated",)])
def test_a_new_judge_that_gives_no_sound_figure_replaces_none_unasked(calibrated, server, flags):
    calibrated.write_logs(100)
    calibrated.run()
    calibrated.set(criteria__good__rubric="Another.")
    if not flags:
        calibrated.cli("calibrate")
        server.judge = where("BAD", garbage)
    assert calibrated.run(*flags, code=4)["days"][0]["action"] == "held"
    assert (calibrated.overall()["status"], calibrated.overall()["estimate"]) == ("ok", 0.85)
    assert calibrated.run(*flags, "--replace", code=4)["calls"] == 0
    assert calibrated.overall()["status"] == ("uncalibrated" if flags else "incomplete")


def test_a_backfill_neither_blocks_tonight_nor_puts_its_older_counts_back(calibrated, server):
    write_day(calibrated, 0, 200)
    for offset in (1, 2):
        write_day(calibrated, offset, 50)
    server.judge = where(str(DAY), lambda r: replace(marked_verdict(r), delay=0.5))
    calibrated.set(endpoint__max_concurrency=2)
    days = "--from", DAY, "--to", day(2)
    slow = calibrated.spawn("backfill", *days, "--yes")
    try:
        while not (calibrated.store / f"metrics/dt={day(2)}").exists():
            assert slow.poll() is None
            time.sleep(0.05)
        write_day(calibrated, 2, 50, "late.parquet", start=50)
        write_day(calibrated, 3, 50)
        record = calibrated.run("--catch-up", 3, day=day(3))
        assert slow.poll() is None
        assert (actions(record)[str(DAY)], actions(record)[str(day(3))]) == ("held", "published")
        server.judge = marked_verdict
        assert slow.wait(120) == 0
    finally:
        slow.kill()
        slow.communicate()
    assert calibrated.overall(day=day(2))["n_rows"] == 100
    assert server.calls == 400


def test_baselines_are_published_days_with_like_settings(calibrated):
    write_day(calibrated, 0, 1000, bad=100)
    write_day(calibrated, 1, 1000, bad=300)
    calibrated.run()
    calibrated.set(sample={"rows": 30})
    backfill(calibrated, 0, 0, "--shadow")
    calibrated.run(day=day(1))
    assert calibrated.overall(day=day(1))["change_day"] is None
    calibrated.set(sample="all")
    calibrated.run(day=day(1))
    assert calibrated.overall(day=day(1))["change_day"] == pytest.approx(-0.2 / 0.8)


def test_other_logs_cannot_publish_over_a_criterion_unless_they_are_said_to_have_moved(
    calibrated, server
):
    calibrated.write_logs(100)
    calibrated.run()
    for offset in (0, 1):
        write_day(calibrated, offset, 200, f"../staging/{offset}.parquet", start=500)
    calibrated.set(logs__path="staging")
    for offset in (0, 1):
        assert "--logs-moved" in calibrated.cli("run", "--date", day(offset), code=2).stderr
    assert (server.calls, calibrated.overall()["n_rows"]) == (100, 100)
    calibrated.run("--logs-moved", day=day(1))
    calibrated.run("--replace")  # none of its ids is left
    calibrated.set(logs__path="logs")
    calibrated.cli("run", "--date", DAY, code=2)


def test_a_project_that_is_copied_whole_goes_on(calibrated, server, tmp_path_factory):
    calibrated.write_logs(100)
    calibrated.run()
    copy = shutil.copytree(calibrated.folder, tmp_path_factory.mktemp("elsewhere") / "project")
    assert Project(copy, server.url).run()["calls"] == 0


@pytest.mark.parametrize("answered", [0, 7])
@pytest.mark.parametrize("command", ["align", "calibrate", "drift"])
def test_a_partial_run_on_labels_stops_and_leaves_no_result(project, server, command, answered):
    for split in "dev", "test":
        judgelib.import_labels(project.config, project.write_labels(split=split))
    project.set(endpoint__max_outage=0.3)
    during(server, answered + 1, 10**6, error(503, "down"))
    assert "target" not in project.cli(command, code=3).output
    assert not {"alignments", "calibrations", "drift"} & {p.name for p in project.store.iterdir()}
    server.judge = marked_verdict
    project.cli(command)


def test_a_judge_that_leaves_many_labelled_items_unjudged_is_not_rated(project, server):
    for split in "dev", "test":
        judgelib.import_labels(project.config, project.write_labels(50, 0, 50, 0, split=split))
    server.judge = where("0.", garbage)
    result = json.loads(project.cli("align", "--json", code=4).stdout)["per_schema"]["good"]
    assert (result["tpr"], result["rating"], result["next_step"]) == (1, None, "incomplete")
    project.cli("calibrate", code=4)


@pytest.mark.parametrize("is_found_first", [True, False])
def test_aligning_with_a_moved_judge_hides_no_move(known, server, is_found_first):
    known.write_logs(100)
    server.judge = where("-1.", marked_verdict, lenient)
    if is_found_first:
        nightly(known, code=4)
    known.cli("align")
    nightly(known, code=4)
    assert known.overall()["status"] == "judge_moved"


def test_logs_that_are_only_out_of_reach_have_not_moved(calibrated):
    calibrated.write_logs(100)
    calibrated.run()
    write_day(calibrated, 0, 200, "../staging/day.parquet", start=500)
    shutil.rmtree(calibrated.folder / "logs")
    calibrated.set(logs__path="staging")
    assert "--logs-moved" in calibrated.cli("run", "--date", DAY, code=2).stderr


def test_an_incomplete_estimate_is_not_replaced_by_none_unasked(calibrated, server):
    server.judge = where("0.", garbage)
    calibrated.write_logs(100)
    calibrated.run(code=4)
    calibrated.set(criteria__good__rubric="Another.")
    assert calibrated.run("--uncalibrated", code=4)["days"][0]["action"] == "held"


def test_calibrating_after_the_judge_is_back_keeps_none_of_the_moved_verdicts(known, server):
    known.write_logs(100)
    server.judge = where("-1.", marked_verdict, lenient)
    nightly(known, code=4)
    server.judge = marked_verdict
    known.cli("calibrate")
    nightly(known)
    assert (known.overall()["status"], known.overall()["estimate"]) == ("ok", 0.85)


@pytest.mark.parametrize("trouble", ["budget", "errors"])
def test_a_check_that_is_cut_short_still_shows_a_move(calibrated, server, trouble):
    judgelib.import_labels(calibrated.config, calibrated.write_labels(split="dev"))
    calibrated.cli("drift")
    calibrated.write_logs(20)
    server.judge = where("-1.", marked_verdict, lenient)
    if trouble == "budget":
        calibrated.set(endpoint__price={"input": 0, "output": 50}, budget__max_usd=0.32)
    else:
        too_large = error(429, "rate_limit_exceeded", "Request too large")
        server.judge = where("item 1", too_large, server.judge)
    nightly(calibrated, code=4)
    assert calibrated.overall()["status"] == "judge_moved"


def test_a_mark_outlives_a_damaged_check(known, server):
    known.write_logs(100)
    server.judge = where("-1.", marked_verdict, lenient)
    nightly(known, code=4)
    for path in known.store.glob("drift/**/*.json"):
        path.write_text("")
    known.run(code=4)
    assert known.overall()["status"] == "judge_moved"


@pytest.mark.parametrize("loss", ["metrics too", "text", "hidden by late rows"])
def test_other_losses_of_a_days_rows_are_held(calibrated, loss):
    rows = calibrated.write_logs(100)
    calibrated.run()
    if loss == "text":
        calibrated.write_logs(rows.with_columns(text=pl.lit(None, pl.String)))
    elif loss == "hidden by late rows":
        (calibrated.folder / "logs/part.parquet").unlink()
        write_day(calibrated, 0, 100, start=100, bad=90)
    else:
        shutil.rmtree(calibrated.store / "metrics")
        calibrated.write_logs(rows[:10])
    calibrated.run(code=4)
    assert (calibrated.overall()["n_judged"], calibrated.overall()["estimate"]) == (100, 0.85)
