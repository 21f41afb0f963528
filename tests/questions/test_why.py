"""`why` from end to end, on generated logs with a simulated judge."""

import json
import re
import shlex
from datetime import UTC, datetime, time

import numpy as np
import polars as pl
import pytest

import judgelib
from judgelib.questions import columns, recount, search, wide_query
from judgelib.questions.column_values import sql_for
from judgelib.testing import completion, verdict
from tests.conftest import DAY, day

ROWS = 1000


def write_day(project, offset, bad=0.1, *, free=0.3, **columns):
    """`bad` is each row's chance of failing, and `columns` are further ones. Both may be SQL."""
    rng = np.random.default_rng(100 + offset)
    rows = pl.DataFrame(
        {
            "id": [f"{offset}/{n}" for n in range(ROWS)],
            "at": datetime.combine(day(offset), time(12), UTC),
            "plan": rng.choice(["free", "pro", "team"], ROWS, p=[free, 0.2, 0.8 - free]),
            "region": rng.integers(4, size=ROWS),
            "luck": rng.random(ROWS),
        }
    ).with_columns(**{name: pl.sql_expr(sql) for name, sql in columns.items()})
    mark = pl.when(pl.col("luck") < pl.sql_expr(str(bad))).then(pl.lit("BAD"))
    rows = rows if "text" in columns else rows.with_columns(text=mark.otherwise(pl.lit("fine")))
    project.write_logs(rows.drop("luck"), f"dt={day(offset)}/part.parquet")


def where(condition, bad=0.7):
    return f"CASE WHEN {condition} THEN {bad} ELSE 0.1 END"


def publish(project, first=-1):
    options = judgelib.Options(uncalibrated=True)
    judgelib.backfill(project.config, day(first), DAY, options)


def ask(project, first=-1):
    publish(project, first)
    [answer] = judgelib.why(project.config, DAY)
    return answer


def named(answer):
    return [(cause.column, cause.value, cause.kind) for cause in answer.causes]


@pytest.fixture
def broken(project):
    """The plan `pro` breaks. `tier` is the same split, and `paid` holds it."""
    columns = {"tier": "UPPER(plan)", "paid": "plan <> 'free'"}
    write_day(project, -1, **columns)
    write_day(project, 0, where("plan = 'pro'"), **columns)
    return project


def test_a_cause_is_named_with_its_twin_and_without_its_shadow(broken):
    broken.calibrate()
    [cause] = (answer := ask(broken)).causes
    names = {(own.column, own.value) for own in (cause, *cause.same_rows)}
    assert (names, cause.kind) == ({("plan", "pro"), ("tier", "PRO")}, "rate")
    assert cause.ci_low < -0.6 / 0.8 < cause.ci_high
    assert cause.contribution == pytest.approx(answer.change, abs=0.04)
    assert answer.change == broken.overall()["change_week"]

    shown = broken.cli("why", "--date", DAY).stdout.splitlines()
    command = shlex.split(next(line for line in shown if "--where" in line))
    broken.cli("failures", *command[3:-1], broken.folder / "out.csv")
    assert set(pl.read_csv(broken.folder / "out.csv")["plan"]) == {"pro"}


def test_rows_that_were_kept_give_what_a_second_reading_would(broken, monkeypatch):
    broken.set(sample={"fraction": 0.7})
    kept = ask(broken)
    monkeypatch.setattr(wide_query, "MOST_CELLS", 0)
    assert judgelib.why(broken.config, DAY) == [kept]
    assert kept.causes[0].same_rows


def test_with_no_labels_two_causes_are_given_in_raw_points(project):
    write_day(project, -1)
    write_day(project, 0, where("plan = 'pro' OR region = 3", 0.8))
    publish(project)
    [answer] = json.loads(project.cli("why", "--date", DAY, "--json", code=4).stdout)
    assert {(c["column"], c["value"]) for c in answer["causes"]} == {
        ("plan", "pro"),
        ("region", "3"),
    }
    assert (answer["status"], answer["is_corrected"]) == ("uncalibrated", False)
    for cause in answer["causes"]:
        [rate] = judgelib.rate(project.config, DAY, where=cause["where"])
        assert rate.raw_rate == cause["rate_after"]


def test_a_fall_everywhere_names_no_slice_but_points_to_a_new_release(project):
    for offset in -2, -1:
        write_day(project, offset, release="'1.9'", batch=f"'b{offset}'")
    write_day(project, 0, 0.4, release="'2.0'", batch="'b0'")
    answer = ask(project, -2)
    assert answer.causes == []
    assert "No slice of the searched columns" in answer.notes[0]
    assert answer.notes[1].endswith("traffic: release '2.0'.")


@pytest.mark.parametrize(("wrongly_failed", "causes"), [(0, [("plan", "free", "mix")]), (50, [])])
def test_a_slice_that_grew_is_a_cause_unless_labels_blame_the_judge(
    project, wrongly_failed, causes
):
    cells = [("fine", "pass", plan) for plan in ("free", "pro", "team") for _ in range(50)]
    cells += [("BAD", "fail", plan) for plan in ("free", "pro", "team") for _ in range(15)]
    cells += [("BAD", "pass", "free")] * wrongly_failed
    rows = [(f"t{n}", f"{cell[0]} item {n}", *cell[1:], "test") for n, cell in enumerate(cells)]
    pl.DataFrame(rows, ["id", "text", "label", "plan", "split"], orient="row").write_csv(
        path := project.folder / "labels.csv"
    )
    judgelib.import_labels(project.config, path)
    judgelib.calibrate(project.config)
    write_day(project, -1, where("plan = 'free'", 0.55), free=0.2)
    write_day(project, 0, where("plan = 'free'", 0.55), free=0.6)
    answer = ask(project)
    assert named(answer) == causes
    assert any("down to the judge" in note for note in answer.notes) == (not causes)


def test_expired_logs_leave_the_stored_segments(broken):
    broken.set(logs__segments=["plan", "paid"])
    publish(broken)
    (broken.folder / f"logs/dt={day(-1)}/part.parquet").unlink()
    [answer] = judgelib.why(broken.config, DAY)
    assert (named(answer), answer.columns) == ([("plan", "pro", "rate")], ["plan", "paid"])
    assert "Only the stored segments" in " ".join(answer.notes)


def test_of_a_large_week_an_ordinary_day_is_read(project, monkeypatch):
    monkeypatch.setattr(search, "BASELINE_ROWS", ROWS)
    for offset in range(-3, 1):
        write_day(project, offset, where("plan = 'pro'") if offset >= -1 else 0.1)
    answer = ask(project, -3)
    assert named(answer) == [("plan", "pro", "rate")]
    assert answer.notes[-1].endswith("alone.")


def test_a_day_with_no_like_day_before_it_is_refused(project):
    write_day(project, -1)
    write_day(project, 0)
    publish(project)
    assert "none of them is published" in project.cli("why", "--date", day(-1), code=2).stderr
    project.set(criteria__good__rubric="Pass a kind answer.")
    publish(project, 0)
    assert "they were judged by v_" in project.cli("why", "--date", DAY, code=2).stderr


def test_a_scale_is_searched_by_its_mean(project, server):
    """Only `team` changes, from 5 to 4, so the upper half's share stays as it was."""
    server.judge = lambda request: verdict(request.trace.split()[1])
    project.set(criteria__good__labels=list("12345"), criteria__good__ordered=True)
    project.set(criteria__good__passing=[], alerts={"drop": True})
    items = pl.DataFrame({"label": list("12345") * 20, "split": "test"}).with_row_index("id")
    items.with_columns(text=pl.format("{} {}", "label", "id")).write_csv(project.folder / "l.csv")
    judgelib.import_labels(project.config, project.folder / "l.csv")
    judgelib.calibrate(project.config)
    for offset, best in (-1, "'5 x'"), (0, "CASE WHEN plan = 'team' THEN '4 x' ELSE '5 x' END"):
        text = f"CASE WHEN luck < 0.1 THEN '1 x' ELSE {best} END || CAST(ROUND(luck, 2) AS TEXT)"
        write_day(project, offset, text=text)
    [alert] = project.run("--catch-up", 1, code=4)["alerts"]
    assert (alert["column"], alert["value"]) == ("plan", "team")
    [answer] = judgelib.why(project.config, DAY)
    [cause] = answer.causes
    assert (answer.is_mean, answer.is_corrected) == (True, True)
    assert cause.ci_low < -0.9 < cause.ci_high
    assert (cause.rate_before, cause.rate_after) == pytest.approx((4.6, 3.7), abs=0.15)
    assert (answer.change, cause.contribution) == pytest.approx((-0.45, -0.45), abs=0.12)


def test_a_slice_that_stops_applying_is_said_to(project, server):
    grades = {"BAD": "1", "fine": "3", "none": "n/a"}
    server.judge = lambda request: verdict(grades[request.trace.split()[1]])
    project.set(criteria__good__labels=["1", "2", "3", "n/a"], criteria__good__ordered=True)
    project.set(criteria__good__not_applicable=["n/a"])
    write_day(project, -1)
    fine = "CASE WHEN plan = 'team' AND luck > 0.2 THEN 'none' ELSE 'fine' END"
    write_day(project, 0, text=f"CASE WHEN luck < 0.1 THEN 'BAD' ELSE {fine} END")
    publish(project)
    output = project.cli("why", "--date", DAY, code=4).stdout
    assert "the raw mean changed by -0." in output
    assert "1. plan 'team'" in output
    assert re.search(r"[78]\d\.\d% of its rows are not applicable \(was 0.0%\)", output)


def test_each_printed_command_gives_its_rows_however_a_value_is_spelt(project):
    plan = "CASE WHEN region = 0 THEN plan || ' ' ELSE plan END"
    blank = "CASE WHEN region < 3 THEN 'x' WHEN plan = 'free' THEN '(none)' END"
    write_day(project, -1, plan=plan, zone=blank, region="0")
    bad = where("TRIM(plan) = 'pro' OR COALESCE(zone, '') <> 'x'", 0.8)
    write_day(project, 0, bad, plan=plan, zone=blank, region="0")
    causes = ask(project).causes
    assert {(c.column, c.value) for c in causes} == {("plan", "pro"), ("zone", "(none)")}
    for cause in causes:
        [rate] = judgelib.rate(project.config, DAY, where=cause.where)
        assert rate.n_rows == round(cause.share_after * ROWS)
    shown = project.cli("why", "--date", DAY, code=4).stdout
    assert len(set(re.findall(r"--out (\S+)", shown))) == shown.count("--out") > 1


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Binary])
def test_the_sql_for_a_slice_fits_any_type_of_text(project, kind):
    project.write_logs(project.rows(10).with_columns(plan=pl.lit("pro ").cast(kind)))
    publish(project, 0)
    assert judgelib.rate(project.config, DAY, where=sql_for("plan", "pro"))[0].n_rows == 10


def test_columns_that_come_or_go_are_told_as_that(project):
    write_day(project, -1, plan="NULL", old="region")
    write_day(project, 0, where("plan = 'pro'"))
    answer = ask(project)
    assert named(answer) == [("plan", "pro", "new")]
    assert "so they can show no cause: old." in " ".join(answer.notes)


def test_rows_with_no_verdict_are_located(project, server):
    server.judge = lambda request: completion("?") if "BAD" in request.trace else verdict("pass")
    write_day(project, -1, 0)
    write_day(project, 0, "CASE WHEN plan = 'pro' THEN 0.5 ELSE 0 END")
    assert "100% of the rows with no verdict are in plan 'pro'." in ask(project).notes


@pytest.mark.parametrize(
    ("first", "second", "in_row"),
    [
        ("'router'", "plan", "any"),
        ("plan", "CASE WHEN region > 0 THEN 'pro' ELSE 'free' END", None),
    ],
)
def test_a_cause_may_lie_in_any_row_of_a_trace(project, first, second, in_row):
    project.set(logs__group={"order_by": "step"})
    for offset in -1, 0:
        write_day(project, offset, where("plan = 'pro'") if offset == 0 else 0.1)
        rows = pl.read_parquet(path := project.folder / f"logs/dt={day(offset)}/part.parquet")
        spans = (
            rows.with_columns(step=n, tool=pl.sql_expr(sql))
            for n, sql in enumerate((first, second))
        )
        pl.concat(spans).drop("plan").write_parquet(path)
    cause = ask(project).causes[0]
    assert (cause.column, cause.value, cause.in_row) == ("tool", "pro", in_row)
    assert cause.where == ("TRIM(CAST(tool AS TEXT)) = 'pro'" if in_row else None)


@pytest.mark.parametrize("most_slices", [50_000, 100])
def test_what_a_sample_misses_is_put_right(project, monkeypatch, most_slices):
    monkeypatch.setattr(columns, "KEYED_ROWS", 0)
    monkeypatch.setattr(columns, "_ROWS_OF_EACH", 1)
    monkeypatch.setattr(columns, "_SAMPLED_OF_EACH", 1)
    monkeypatch.setattr(recount, "MOST_SLICES", most_slices)
    later = "CASE WHEN id NOT LIKE '%/0' AND {} THEN {} END".format
    more = {"session": later(True, "id"), "note": later(True, f"'{'x' * 99}'")}
    more |= {"code": later("plan = 'pro' AND region > 0", "'E1'"), "empty": "NULL"}
    write_day(project, -1, **more)
    write_day(project, 0, where("code = 'E1'", 0.9), **more)
    answer = ask(project)
    assert set(answer.columns) == {"plan", "region", "code"}
    assert named(answer) == [("code", "E1", "rate")]
