"""`why` from end to end, on generated logs with a simulated judge."""

import json
import shlex
from datetime import UTC, datetime, time
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

import judgelib
from judgelib.alerts import causes
from judgelib.errors import Interrupted
from judgelib.questions import search
from judgelib.testing import Response, verdict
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
    rows = rows.with_columns(text=mark.otherwise(pl.lit("fine")))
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
    assert "the same everywhere" in answer.notes[0]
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


def test_a_drop_alert_carries_its_cause_redacted_and_outlives_the_search(
    project, server, monkeypatch
):
    posts = []
    server.routes = lambda request: posts.append(request.json) or Response(b"{}")
    project.set(alerts={"webhook": f"{server.url}/hook"}, redact=["email"])
    project.calibrate()
    owner = "CASE WHEN plan = 'pro' AND region > 0 THEN '<!here> ann@example.com' END"
    write_day(project, -1)
    write_day(project, 0, where("owner IS NOT NULL", 0.9), owner=owner)  # a new column
    [alert] = project.run("--catch-up", 1, code=4)["alerts"]
    assert (alert["column"], alert["value"][:14]) == ("owner", "<!here> [email")
    assert "The leading cause is owner '&lt;!here&gt; [email" in posts[0]["text"]
    assert "ann@" not in str(posts)

    for error in pl.exceptions.PanicException("BAD row"), Interrupted(15):
        monkeypatch.setattr(causes, "Search", Mock(side_effect=error))
        result = project.cli("run", "--date", DAY, "--json", code=4)
        assert [(a["kind"], a["column"]) for a in json.loads(result.stdout)["alerts"]] == [
            ("drop", None)
        ]
        assert "BAD" not in result.output
    assert [post["alerts"] for post in posts] == [[alert]]


def test_a_scale_is_searched_by_its_upper_side_which_is_no_pass_rate(project, server):
    server.judge = lambda request: verdict("1" if "BAD" in request.trace else "3")
    project.set(criteria__good__labels=["1", "2", "3", "n/a"], criteria__good__ordered=True)
    project.set(criteria__good__not_applicable=["n/a"])
    write_day(project, -1)
    write_day(project, 0, where("plan = 'pro'"))
    publish(project)
    output = project.cli("why", "--date", DAY, code=4).stdout
    assert "the raw share of 3 changed by -" in output
    assert "1. plan 'pro'" in output
