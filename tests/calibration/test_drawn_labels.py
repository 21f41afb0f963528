import json
import shutil

import polars as pl
import pytest

import judgelib
from judgelib.testing import verdict
from tests.conftest import day


@pytest.fixture
def labelled(team):
    team.start(0)
    team.draw(0, 200)
    return team


def test_drawn_labels_alone_correct_their_day_with_no_call(labelled, server):
    calls = server.calls
    [result] = labelled.run(0)["days"]
    assert server.calls == calls
    assert labelled.width(0) < 0.13
    assert (result["labels"]["drawn"], result["labels"]["last_day"]) == (200, str(day(0)))
    assert labelled.run(0)["days"][0]["action"] == "unchanged"


def test_they_inform_other_days_their_segments_and_their_changes(labelled):
    labelled.log(1, rate=0.6)
    labelled.run(1, "--catch-up", 1)
    assert labelled.width(1) < 0.18
    rows = labelled.project.metrics(day=day(1))
    assert rows["n_audit"].to_list() == [200, None, None, None]
    assert (rows["ci_high"] - rows["ci_low"]).max() < 0.3
    assert rows["change_day_high"].max() < 0
    row = labelled.overall(1)
    assert row["change_day"] == pytest.approx(row["estimate"] - labelled.overall(0)["estimate"])
    by_hand = (row["raw_rate"] + row["tnr"] - 1) / (row["tpr"] + row["tnr"] - 1)
    assert row["estimate"] == pytest.approx(by_hand)
    assert judgelib.explain(labelled.project.config, day(1))[0].is_verified


def test_the_same_store_gives_the_same_bits_in_another_process(labelled):
    labelled.run(0)
    before = labelled.project.figures()
    for folder in "metrics", "publications":
        shutil.rmtree(labelled.project.store / folder)
    assert labelled.project.spawn("run", "--date", day(0)).wait() == 0
    assert labelled.project.figures().equals(before)


def test_a_run_says_what_it_rests_on_and_names_its_weakest_segments(labelled):
    shown = labelled.project.cli("run", "--date", day(0)).stdout
    assert "rests on 200 drawn labels of 2027-01-01." in shown
    lowest = labelled.project.metrics().slice(1).sort("ci_high")["segment"][0]
    assert shown.split("least certain segments")[1].splitlines()[1].startswith(f"product: {lowest}")


def test_a_draw_counts_before_it_is_finished(team):
    team.start(0)
    team.draw(0, 300, blank=pl.int_range(pl.len()) >= 100)
    used = team.run(0)["days"][0]["labels"]
    assert (used["drawn"], used["unknown"]) == (100, 0)
    assert team.width(0) < 0.2


def test_skipping_the_judges_mistakes_widens_the_interval_and_keeps_the_truth_in_it(team):
    team.start(0, tpr=0.8)
    team.draw(0, 300, blank=pl.col("trace").str.contains("BAD right"))
    assert team.run(0)["days"][0]["labels"]["unknown"] > 30
    assert team.overall(0)["estimate"] < team.truth[0] - 0.1
    assert team.width(0) > 0.2


def test_imported_and_drawn_labels_together_are_narrower_than_either(team):
    team.choose(team.log(0), 150)
    team.log(1)
    team.run(1)
    imported = team.width(1)
    team.draw(1, 100)
    assert team.run(1)["days"][0]["labels"]["imported"] == 300
    assert team.width(1) < 0.85 * imported


def test_drawn_labels_outlive_a_change_of_judge(labelled, server):
    def stricter(request):
        is_failed = "BAD" in request.trace or "7" in request.trace.split("-")[1][-3:]
        return verdict("fail" if is_failed and "fine wrong" not in request.trace else "pass")

    server.judge = stricter
    labelled.project.set(criteria__good__rubric="Be stricter.")
    labelled.log(1)
    assert "judgelib calibrate" in labelled.project.cli("run", "--date", day(1), code=2).stderr
    assert judgelib.calibrate(labelled.project.config).calls == 200
    assert labelled.run(1)["days"][0]["labels"]["without_source"] == 200
    weighted = labelled.width(1)
    assert labelled.run(1, "--catch-up", 1)["days"][1]["labels"]["without_source"] == 0
    assert labelled.width(1) < weighted


def test_their_first_use_pins_the_model(labelled, server):
    labelled.run(0)
    server.judge = lambda request: verdict("pass", model="another")
    labelled.log(1, 200)
    labelled.run(1, code=4)
    assert labelled.overall(1)["status"] == "judge_changed"


def test_late_rows_leave_a_draw_standing_for_the_rows_that_it_was_drawn_from(labelled):
    late = labelled.project.rows(1500, bad=1500, start=1500)
    labelled.project.write_logs(late.with_columns(pl.col("text") + " wrong"), "late.parquet")
    labelled.truth[0] /= 2
    assert labelled.run(0)["days"][0]["labels"]["without_source"] == 0
    assert labelled.width(0) < 0.25


def test_a_plan_writes_nothing(labelled):
    files = labelled.project.stored_files()
    plan = json.loads(labelled.project.cli("plan", "--date", day(0), "--json").stdout)
    assert plan["criteria"][0]["is_calibrated"]
    assert labelled.project.stored_files() == files


def test_a_common_text_widens_the_interval_until_it_has_a_label_of_its_own(labelled):
    labelled.log(1, canned=300)
    assert labelled.run(1, "--catch-up", 1)["days"][1]["unlabelled_texts"] == 0.2
    assert labelled.width(1) > 0.25
    labelled.draw(1, 4)
    assert labelled.run(1)["days"][0]["unlabelled_texts"] == 0
    assert labelled.width(1) < 0.13
    row = labelled.overall(1)
    assert (
        row["change_day_low"] < labelled.truth[1] - labelled.truth[0] < row["change_day_high"] < 0
    )


def test_skipping_all_the_judges_mistakes_leaves_the_change_in_its_interval(team):
    team.start(0)
    team.draw(0, 400, blank=pl.col("trace").str.contains("BAD right|fine wrong"))
    team.log(1, rate=0.4)
    team.run(1, "--catch-up", 1)
    row = team.overall(1)
    assert row["change_day_low"] < team.truth[1] - team.truth[0] < row["change_day_high"]


def test_a_drawn_row_keeps_the_verdict_of_its_own_day(team, server):
    rows = team.log(0, 100)
    team.run(0, "--uncalibrated", code=4)
    team.project.write_logs(rows.with_columns(pl.col("at").dt.offset_by("200d")), "again.parquet")
    server.judge = lambda request: verdict("pass" if "right" in request.trace else "fail")
    team.run(200, "--uncalibrated", code=4)
    team.draw(0, 100)
    team.run(0)
    judgelib.sample_audit(team.project.config, day(200), team.project.folder / "no rows.csv")
    team.run(200)
    assert team.overall(0)["tpr"] < 1
    assert (team.overall(200)["tpr"], team.overall(200)["tnr"]) == (1, 1)


def test_labels_that_another_model_judged_wait_for_the_newest_one(team, server):
    team.start(0)
    server.judge = lambda r: verdict("pass" if "fine right" in r.trace else "fail", model="newer")
    team.start(1)
    for number in 0, 1:
        team.draw(number, 100)
    record = team.run(1)
    assert (record["days"][0]["labels"]["drawn"], record["waiting_labels"]) == (100, {"good": 100})
    assert judgelib.calibrate(team.project.config).calls == 100


def test_a_row_that_several_draws_chose_counts_once_though_ids_recur(team):
    for number in range(2):
        rows = team.log(number, 60, tpr=1, tnr=1).with_columns(id=pl.int_range(60))
        team.project.write_logs(rows, f"{number}.parquet")
        team.run(number, "--uncalibrated", code=4)
    for size in 80, 81:
        team.draw(0, size, last=1)
    team.run(1)
    assert sum(judgelib.explain(team.project.config, day(1))[0].audit.values()) == 120


def test_a_drawn_sheet_that_lost_its_column_still_counts_in_its_draw(team):
    team.start(0)
    team.draw(0, 100, columns=["id", "label"])
    used = team.run(0)["days"][0]["labels"]
    assert (used["drawn"], used["imported"]) == (100, 0)


def test_a_balanced_file_that_is_declared_random_counts_as_chosen_labels(team):
    team.choose(team.log(0), 100, random=True)
    assert team.run(0)["days"][0]["labels"]["not_random"] == 200
    assert team.width(0) < 0.25
