import polars as pl

import judgelib
from judgelib.testing import Response
from tests.conftest import day
from tests.report.reader import Reader


def test_drawn_labels_that_refute_imported_ones_correct_the_days_that_rested_on_them(team):
    team.project.set(alerts={"drop": False})
    team.choose(team.log(0, tpr=0.98), 150)
    for number in 1, 2:
        team.log(number, tpr=0.7)
        team.run(number)
    assert team.overall(1)["ci_high"] < team.truth[1]
    team.draw(2, 200)
    (team.project.folder / "logs/1.parquet").unlink()
    record = team.run(2, code=4)
    assert [(d["date"], d["action"]) for d in record["days"]] == [
        (str(day(number)), "published") for number in (2, 1)
    ]
    assert "200 drawn labels refute the 300 imported" in record["alerts"][0]["message"]
    assert max(team.width(1), team.width(2)) < 0.25
    row = team.overall(2)
    assert (row["n_test_pass"], row["calibration_fit"] < 0.01) == (0, True)
    assert row["change_day_low"] < 0 < row["change_day_high"]
    assert not team.run(2, code=4)["misfits"]  # the alert stays with its date
    team.log(3, tpr=0.7)
    team.run(3)


def test_after_a_change_of_the_judge_each_day_rests_on_its_own_side(team):
    team.start(0, tpr=0.98)
    team.draw(0, 200)
    team.run(0)
    for number, tpr in (1, 0.98), (2, 0.65), (3, 0.65):
        team.log(number, tpr=tpr)
        team.run(number)
    team.draw(3, 200)
    shown = team.project.cli("run", "--date", day(3), code=4).stdout
    assert "it changed after 2027-01-01 and by 2027-01-04" in shown
    assert [team.overall(number)["n_audit"] for number in range(4)] == [200] * 4
    assert max(team.width(0), team.width(3)) < 0.17
    for number in 1, 2:  # their raw rates suggest a side, and their intervals allow for the other
        assert abs(team.overall(number)["estimate"] - team.truth[number]) < 0.12
        assert team.width(number) > 0.2
    assert team.overall(2)["change_day"] is None


def test_mending_the_labels_mends_the_days(team):
    team.choose(team.log(0), 100)
    team.log(1)
    team.run(1, "--catch-up", 1)
    team.draw(1, 100)
    sheet = team.project.folder / "sheet.csv"
    right = pl.read_csv(sheet)
    right.with_columns(label=pl.lit("fail")).write_csv(sheet)
    judgelib.import_labels(team.project.config, sheet)
    team.run(1, code=4)
    assert team.overall(0)["n_test_pass"] == 0
    right.write_csv(sheet)
    judgelib.import_labels(team.project.config, sheet)
    team.run(1)
    assert team.overall(0)["n_test_pass"] == 100


def test_labels_age_by_their_rows_and_the_nearest_are_used_and_marked(team):
    team.choose(team.log(-200, tpr=0.99), 60)
    team.choose(team.log(-100), 50)
    team.log(0)
    [result] = team.run(0, code=4)["days"]
    assert (result["status"], result["labels"]["imported"]) == ("stale_labels", 100)
    assert set(team.project.metrics()["status"]) == {"stale_labels"}
    team.draw(0, 100)
    [result] = team.run(0)["days"]
    assert (result["labels"]["drawn"], result["labels"]["imported"]) == (100, 0)


def test_retiring_labels_corrects_the_later_days_at_the_next_run(team):
    team.start(0)
    team.draw(0, 60)
    for number in 1, 2:
        team.log(number)
    team.run(2, "--catch-up", 2)
    team.draw(1, 100)
    judgelib.retire_labels(team.project.config, day(1))
    team.run(2)
    assert [team.overall(number)["n_audit"] for number in range(3)] == [60, 100, 100]


def test_imported_labels_that_were_right_in_their_time_keep_their_own_days(team):
    team.choose(team.log(0, tpr=0.98), 200)
    team.run(0)
    before = team.overall(0)["estimate"]
    team.log(30, tpr=0.75)
    team.run(30)
    team.draw(30, 200)
    team.run(30, code=4)
    assert team.overall(0)["estimate"] == before
    assert team.width(30) < 0.17


def test_a_clear_change_is_cut_once_at_its_day_and_is_not_corrected_again(team):
    team.start(-200)
    for number in range(8):
        team.start(number, rows=600, tpr=0.98 if number < 4 else 0.6)
    for number in range(8):
        team.draw(number, 60)
    record = team.run(7, code=4)
    [misfit] = record["misfits"]["good"]
    assert (misfit["after"], misfit["by"], misfit["older"]) == (str(day(3)), str(day(4)), 240)
    assert len(record["days"]) == 8
    team.log(8, 600, tpr=0.6)
    team.run(8)
    team.draw(8, 20)
    assert len(team.run(8)["days"]) == 1


def test_a_misfit_that_a_backfill_finds_is_posted_by_the_next_run_until_it_arrives(team, server):
    posts, statuses = [], iter([503, 200])
    server.routes = lambda request: posts.append(request.json) or Response(b"{}", next(statuses))
    team.project.set(alerts={"drop": False, "webhook": f"{server.url}/hook"})
    team.choose(team.log(0, tpr=0.98), 150)
    team.log(1, tpr=0.7)
    team.run(1)
    team.draw(1, 200)
    team.project.cli("backfill", "--from", day(1), "--to", day(1), "--yes", code=4)
    for _ in range(3):
        team.run(1, code=4)
    assert [post["alerts"][0]["kind"] for post in posts] == ["misfit"] * 2
    assert Reader(team.project).alerts() == [["misfit"], []]


def test_a_days_own_draw_is_not_outvoted_by_one_from_before_its_late_rows(team):
    team.start(0)
    team.draw(0, 200)
    late = team.project.rows(450, bad=0, start=1500).with_columns(pl.col("text") + " wrong")
    team.project.write_logs(late, "late.parquet")
    team.truth[0] *= 1500 / 1950
    team.run(0)
    team.draw(0, 100)
    team.run(0)
    assert team.width(0) < 0.45
