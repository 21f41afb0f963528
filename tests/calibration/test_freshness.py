import polars as pl

import judgelib
from tests.calibration.team import day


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
    assert not team.run(2)["misfits"]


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
