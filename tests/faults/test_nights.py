"""What can be derived again is, and small mistakes get a clear answer."""

import json
import os
from datetime import datetime

import polars as pl
import pytest

import judgelib
from benchmarks.batch_service import BatchService
from judgelib.testing import error
from tests.conftest import DAY, day
from tests.faults.judges import actions, during, write_day


@pytest.mark.parametrize("age", [1e9, None])
def test_a_damaged_lease_holds_nothing(calibrated, age):
    calibrated.write_logs(20)
    lease = calibrated.store / "leases/20200101T000000000000-aaaaaaaa.json"
    lease.parent.mkdir(exist_ok=True)
    lease.touch()
    os.utime(lease, age and (age, age))
    assert calibrated.run()["calls"] == 20


@pytest.mark.parametrize("damage", ["remove", "cut"])
@pytest.mark.parametrize(
    "pattern",
    [
        "tallies/**/*.json",
        "tallies/**/*.parquet",
        "verdicts/**/*.parquet",
        "metrics/**/*.parquet",
        "publications/**/*.json",
        "publications/**/*.parquet",
        "origins/*.json",
        "runs/*.json",
    ],
)
def test_a_file_that_can_be_derived_again_is(calibrated, pattern, damage):
    calibrated.write_logs(100)
    calibrated.run()
    figures, verdicts = calibrated.figures(), calibrated.verdicts().sort("id")
    (path,) = calibrated.store.glob(pattern)
    path.unlink() if damage == "remove" else path.write_bytes(path.read_bytes()[:40])
    calibrated.cli("plan", "--date", DAY)
    assert calibrated.run()["calls"] == 0
    assert calibrated.figures().equals(figures)
    assert calibrated.verdicts().sort("id").equals(verdicts)
    calibrated.cli("explain", "--date", DAY)


def test_a_token_in_the_address_is_refused_and_not_repeated(project, server):
    project.write_logs(5)
    project.set(endpoint__base_url=server.url.replace("//", "//sk-secret@"))
    output = project.cli("run", "--date", DAY, "--uncalibrated", code=2).output
    assert "api_key_env" in output
    assert "secret" not in output


def test_drift_checks_leave_no_replies_behind(calibrated, server):
    judgelib.import_labels(calibrated.config, calibrated.write_labels(split="dev"))
    calibrated.cli("drift")
    assert not list(calibrated.store.glob("cache/*/drift/**/*.parquet"))
    calibrated.set(endpoint__max_outage=0.2)
    during(server, server.calls + 50, 10**6, error(503, "down"))
    calibrated.cli("drift", code=3)
    assert list(calibrated.store.glob("cache/*/drift/**/*.parquet"))
    calibrated.cli("store prune", "--yes", "--idle-days", 0)
    assert not list(calibrated.store.glob("cache/*/drift/**/*.parquet"))


@pytest.mark.parametrize("day", ["2027-01-01", datetime.fromisoformat("2027-01-01T09:00")])
def test_the_functions_take_a_day_as_text_or_as_a_moment(calibrated, day):
    calibrated.write_logs(100)
    config = calibrated.config
    assert judgelib.plan(config, day, day).calls == 100
    assert judgelib.run(config, day).days[0].date == DAY
    assert judgelib.backfill(config, day, day).days[0].action == "unchanged"
    assert judgelib.read_metrics(config, day, day)["estimate"].to_list() == [0.85]
    assert judgelib.explain(config, day)[0].is_verified
    assert judgelib.write_report(config, calibrated.folder / "report.html", day, day).exists()
    assert judgelib.sample_audit(config, day, calibrated.folder / "audit.csv", size=4).day == DAY
    with pytest.raises(judgelib.InputError, match="not a date"):
        judgelib.run(config, "2027-W01")


def test_a_batch_deployment_is_the_same_judge(calibrated, server):
    service = server.routes = BatchService(server.judge)
    calibrated.write_logs(100)
    calibrated.set(endpoint__batch_model="judge-batches")
    calibrated.run("--batch")
    sent = {json.loads(line)["body"]["model"] for line in service.uploads[0].splitlines()}
    assert (sent, calibrated.overall()["estimate"]) == ({"judge-batches"}, 0.85)
    calibrated.write_logs(101)
    assert calibrated.run()["calls"] == 1
    assert server.requests[-1].json["model"] == "simulated-judge"


@pytest.mark.parametrize(
    "bad", ['{"answer": "cut of', '{"answer":' + "[" * 2000 + "]" * 2000 + "}"]
)
def test_a_row_that_cannot_be_rendered_costs_that_row_alone(project, bad):
    rows = project.rows(100).with_columns(text=pl.format('{{"answer": "{}"}}', "text"))
    rows[7, "text"] = bad
    project.write_logs(rows)
    project.set(criteria__good__input="{{ text.answer }}")
    (result,) = project.run("--uncalibrated", code=4)["days"]
    assert result["outcomes"] == {"judged": 99, "unreadable": 1}
    assert f"id '{DAY}-7'" in project.cli("run", "--date", DAY, "--uncalibrated", code=4).stdout


def test_a_template_that_fails_on_most_rows_of_a_day_stops_that_day_alone(project, server):
    for offset, key in (0, "other"), (1, "answer"):
        rows = project.rows(20, day=day(offset))
        text = pl.lit(f'{{"{key}": "') + pl.col("text") + '"}'
        project.write_logs(rows.with_columns(text=text), f"{offset}.parquet")
    project.set(criteria__good__input="{{ text.answer }}")
    for command in "plan", "run --uncalibrated":
        assert "fails on 20 of the 20" in project.cli(command, "--date", DAY, code=2).stderr
    assert server.calls == 0
    record = project.run("--uncalibrated", "--catch-up", 1, day=day(1), code=4)
    assert actions(record) == {str(DAY): "held", str(day(1)): "published"}


@pytest.mark.parametrize(("undated", "status", "code"), [(1, "ok", 0), (20, "incomplete", 4)])
def test_rows_that_cannot_be_dated_are_named_and_many_mark_the_day(
    calibrated, undated, status, code
):
    at = pl.when(pl.int_range(200) < 200 - undated).then(pl.lit(f"{DAY}T12:00Z"))
    calibrated.write_logs(calibrated.rows(200).with_columns(at=at.otherwise(pl.lit("2027-13-45"))))
    (result,) = calibrated.run(code=code)["days"]
    assert (result["without_time"], result["status"]) == (undated, status)
    assert f"{DAY}-{200 - undated}" in result["left_out"][0]


def test_the_record_says_what_was_not_read_and_that_copies_differ(calibrated):
    rows = calibrated.write_logs(50, "a.parquet")
    calibrated.write_logs(
        pl.concat([rows[:3].with_columns(text=pl.lit("fine")), rows[3:9]]), "b.parquet"
    )
    (calibrated.folder / "logs/more.jsonl").write_text("{}")
    record = calibrated.run()
    assert (record["days"][0]["duplicate_ids"], record["days"][0]["differing_ids"]) == (9, 3)
    assert ["more.jsonl" in skipped for skipped in record["skipped_files"]] == [True]
    assert "copies of 3 ids differ" in calibrated.cli("run", "--date", DAY).stdout


@pytest.mark.parametrize("fault", ["pages", "column"])
def test_an_earlier_day_that_cannot_be_read_does_not_stop_tonight(calibrated, fault):
    write_day(calibrated, 1, 100)
    rows, path = write_day(calibrated, 0, 100), calibrated.folder / f"logs/{DAY}.parquet"
    if fault == "pages":
        path.write_bytes(b"PAR1" + bytes(200) + path.read_bytes()[204:])
    else:
        rows.drop("id").write_parquet(path)
    record = calibrated.run("--catch-up", 1, day=day(1), code=4)
    assert actions(record) == {str(DAY): "held", str(day(1)): "published"}
    assert path.name in record["days"][0]["note"]
