"""Shares, means and `not_applicable`, from the logs to the published tables."""

import json
import re
from dataclasses import replace

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx

import judgelib
from judgelib.cli import main
from judgelib.dates import Period
from judgelib.metrics.classes import class_differences_of, class_figures
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY, latest_day_counts
from judgelib.testing import Simulator, verdict
from tests.conftest import DAY, Project, day

# For each true label, how many of ten rows get each verdict.
MUDDLED = {  # takes many rows that are not applicable for fails
    "pass": {"pass": 9, "fail": 1},
    "fail": {"fail": 9, "pass": 1},
    "n/a": {"n/a": 6, "fail": 4},
}
HARSH = {"1": {"1": 10}, "2": {"2": 7, "1": 3}, "3": {"3": 7, "2": 3}}


def as_told(request):
    """A simulated judge that gives the verdict written in the trace."""
    return verdict(re.search(r"says=(\S+)", request.trace)[1])


def generated(judge, tens, name, product="a", when=DAY):
    """`tens` gives the rows of each true label, in tens."""
    pairs = [
        (human, said)
        for human, count in tens.items()
        for said, n in judge[human].items()
        for _ in range(n * count)
    ]
    rows = [
        (f"{name}-{n}", f"{when}T12:00:00Z", f"{name} {n} says={said} .", product, human)
        for n, (human, said) in enumerate(pairs)
    ]
    return pl.DataFrame(rows, ["id", "at", "text", "product", "label"], orient="row")


def calibrate(project, judge):
    path = project.folder / "test.csv"
    rows = pl.concat(generated(judge, dict.fromkeys(judge, 4), f"test {p}", p) for p in "ab")
    rows.drop("at").with_columns(split=pl.lit("test")).write_csv(path)
    judgelib.import_labels(project.config, path)
    judgelib.calibrate(project.config)


def classes(project, when=DAY):
    return pl.read_parquet(project.store / f"classes/dt={when}/good.parquet")


def overall(project, when=DAY):
    rows = classes(project, when).filter(dimension="overall").iter_rows(named=True)
    return {row["label"] if row["measure"] == "share" else row["measure"]: row for row in rows}


def forbid_logs(monkeypatch):
    monkeypatch.delattr("judgelib.logs.files.LogFile.read")


@pytest.fixture
def server():
    with Simulator(as_told) as simulator:
        yield simulator


@pytest.fixture(scope="module")
def muddled(tmp_path_factory):
    """Of the applicable rows 80% pass, and then 60%: 80% in product a and 40% in b. Read only."""
    with Simulator(as_told) as server:
        project = Project(tmp_path_factory.mktemp("muddled"), server.url)
        project.set(
            criteria__good__labels=list(MUDDLED),
            criteria__good__not_applicable=["n/a"],
            logs__segments=["product"],
        )
        calibrate(project, MUDDLED)
        good, bad = {"pass": 8, "fail": 2, "n/a": 10}, {"pass": 4, "fail": 6, "n/a": 10}
        parts = ("a", day(-1), good), ("b", day(-1), good), ("a", DAY, good), ("b", DAY, bad)
        project.write_logs(
            pl.concat(generated(MUDDLED, tens, f"{p} {d}", p, d) for p, d, tens in parts)
        )
        project.record = project.run("--catch-up", 1)
    return project


@pytest.fixture
def scale(project):
    """A scale with no `passing`, whose true mean is 2.3."""
    project.set(criteria__good__labels=list(HARSH))
    project.write_logs(generated(HARSH, {"1": 4, "2": 6, "3": 10}, "row"))
    return project


def test_the_rate_is_of_the_rows_that_people_would_call_applicable(muddled):
    row = muddled.overall(day=day(-1))
    assert row["raw_rate"] == approx(148 / 280)
    assert row["estimate"] == approx(0.8, abs=0.04)
    assert row["raw_rate"] < row["ci_low"] < 0.8 < row["ci_high"]


def test_segments_and_changes_are_of_those_rows_too(muddled):
    whole, a, b = muddled.metrics().iter_rows(named=True)
    assert b["ci_low"] < 0.4 < b["ci_high"] and a["ci_low"] < 0.8 < a["ci_high"]
    assert whole["change_day_low"] < -0.2 < whole["change_day_high"]
    assert b["change_day_low"] < -0.4 < b["change_day_high"] < 0
    assert a["change_day"] == approx(0, abs=0.01)


def test_rows_that_are_not_applicable_are_judged_and_neither_pass_nor_fail(muddled):
    row, verdicts = muddled.overall(), muddled.verdicts()
    assert (row["n_judged"], row["n_unjudged"], row["n_effective"]) == (400, 0, 280)
    assert verdicts["passed"].is_null().equals(verdicts["label"] == "n/a")


def test_tpr_and_tnr_leave_out_labels_that_are_not_applicable(muddled):
    row = muddled.overall()
    assert (row["tpr"], row["tnr"], row["n_test_pass"], row["n_test_fail"]) == (0.9, 0.9, 80, 80)


def test_the_shares_are_corrected_and_sum_to_one(muddled):
    rows = overall(muddled)
    assert (rows["n/a"]["raw"], rows["n/a"]["n_verdicts"]) == (approx(0.3), 120)
    assert rows["not_applicable"]["estimate"] == approx(0.5, abs=0.04)
    shares = classes(muddled).filter(measure="share")
    assert shares.group_by("segment").agg(pl.sum("estimate"))["estimate"].to_list() == approx(
        [1] * 3
    )


def test_the_run_record_has_the_days_shares(muddled):
    found = next(own for own in muddled.record["days"] if own["date"] == str(DAY))["classes"]
    assert found["shares"]["fail"]["ci_low"] == overall(muddled)["fail"]["ci_low"]


def test_a_period_has_the_classes_of_its_days_together(muddled):
    basis = Query(muddled.config, "good", Slicing([["product"]])).basis(Period.of(day(-1), DAY))
    assert basis.counted.counts[0].classes.rows == (264, 296, 240)
    share = class_figures(basis)["product", "b"].shares["pass"]
    assert share.raw == approx(0.29) and share.ci_low < 0.3 < share.ci_high


def test_two_segments_differ_by_their_true_shares_and_rates(muddled):
    basis = Query(muddled.config, "good", Slicing([["product"]])).basis(Period.of(DAY, DAY))
    found = class_differences_of(basis, ("product", "a"), ("product", "b"))
    assert found.pass_rate.ci_low < -0.4 < found.pass_rate.ci_high
    assert found.shares["pass"].raw == approx(-0.16)
    assert found.not_applicable.ci_low < 0 < found.not_applicable.ci_high
    absent = class_differences_of(basis, ("product", "a"), ("product", "z"))
    assert {(own.status, own.estimate) for own in absent.figures} == {("no_data", None)}


def test_a_slice_that_is_counted_from_the_logs_has_classes_too(muddled):
    slicing = Slicing(where="product = 'b' AND id IS NOT NULL")
    basis = Query(muddled.config, "good", slicing).basis(Period.of(DAY, DAY))
    [counts] = (own for own in basis.counted.counts if own[:2] == slicing.part_of({}))
    assert (counts.classes.rows, counts.judged) == ((42, 98, 60), 140)


def test_explain_repeats_the_classes(muddled):
    [found] = judgelib.explain(muddled.config, DAY)
    assert found.is_verified
    assert found.classes == list(overall(muddled).values())


def test_the_table_loads_into_its_definition(muddled):
    database = duckdb.connect()
    database.execute(judgelib.table_definition("duckdb", table="classes"))
    files = f"read_parquet('{muddled.store}/classes/*/*.parquet', hive_partitioning = false)"
    database.execute(f"INSERT INTO judge_classes SELECT * FROM {files}")
    key = "(date, criterion, dimension, segment, measure, label)"
    loaded = database.sql(f"SELECT count(*), count(DISTINCT {key}) FROM judge_classes").fetchall()
    assert loaded == [(24, 24)]
    assert judgelib.read_metrics(muddled.config, DAY, table="classes").equals(classes(muddled))


def test_a_scale_needs_no_passing(scale):
    calibrate(scale, HARSH)
    [result] = scale.run()["days"]
    row, mean = scale.overall(), overall(scale)["mean"]
    assert (row["status"], row["n_judged"]) == ("no_passing", 200)
    assert row["n_passed"] is row["raw_rate"] is row["estimate"] is result["raw_rate"] is None
    assert scale.verdicts()["passed"].is_null().all()
    assert (mean["raw"], mean["estimate"]) == (approx(2.06), approx(2.3, abs=0.04))
    assert result["classes"]["mean"]["estimate"] == mean["estimate"]


def test_a_missing_share_needs_attention(scale):
    scale.run("--uncalibrated", code=4)
    mean = overall(scale)["mean"]
    assert (mean["status"], mean["estimate"], mean["raw"]) == ("uncalibrated", None, approx(2.06))


def test_drawn_labels_correct_a_mean_and_skipped_ones_widen_it(scale):
    truth = pl.read_parquet(scale.folder / "logs/part.parquet").select("id", "label")
    scale.run("--uncalibrated", code=4)
    sheet = scale.folder / "drawn.csv"
    judgelib.sample_audit(scale.config, DAY, sheet, size=100)
    rows = pl.read_csv(sheet).drop("label").join(truth, "id", maintain_order="left")
    is_skipped = pl.int_range(pl.len()) % 25 == 3
    rows.with_columns(label=pl.when(~is_skipped).then("label")).write_csv(sheet)
    judgelib.import_labels(scale.config, sheet)
    scale.run()
    basis = metrics.read_publication(Bucket(scale.config.store), DAY, "good").basis
    first = basis.test.class_readings[0]
    assert first.is_source and first.overall.has_drawn
    known = replace(basis, test=replace(basis.test, class_readings=[first]))
    narrow, wide = class_figures(known)[WHOLE_DAY].mean, overall(scale)["mean"]
    assert wide["ci_low"] < narrow.ci_low < 2.3 < narrow.ci_high < wide["ci_high"]
    assert scale.run()["days"][0]["action"] == "unchanged"


def test_a_common_text_counts_by_its_own_label(scale):
    rows = generated(HARSH, {"1": 4, "2": 6, "3": 10}, "row")
    canned = rows.with_columns(id="c" + pl.col("id"), text=pl.lit("Canned says=1 ."))
    scale.write_logs(pl.concat([rows, canned]))
    calibrate(scale, HARSH)
    scale.run()
    assert overall(scale)["mean"]["ci_high"] > 2.5
    path = scale.folder / "canned.csv"
    path.write_text("id,text,label,split\ncanned,Canned says=1 .,3,train\n")
    judgelib.import_labels(scale.config, path)
    scale.run()
    rows = overall(scale)
    assert rows["mean"]["estimate"] == approx(2.65, abs=0.03) and rows["mean"]["ci_low"] > 2.5
    assert sum(rows[label]["estimate"] for label in HARSH) == approx(1)


def test_reading_the_labels_otherwise_needs_no_logs_and_no_calls(scale, server, monkeypatch):
    scale.set(criteria__good__passing=["3"], logs__cluster="id")
    calibrate(scale, HARSH)
    scale.run()
    before, calls = scale.figures(), server.calls
    forbid_logs(monkeypatch)
    scale.set(criteria__good__not_applicable=["1"], criteria__good__ordered=False)
    scale.run()
    assert scale.overall()["estimate"] == approx(10 / 16, abs=0.04)
    assert list(overall(scale)) == ["1", "2", "3", "not_applicable"]
    assert scale.verdicts()["passed"].null_count() == 58
    scale.cli("explain", "--date", DAY)
    scale.set(criteria__good__not_applicable=[], criteria__good__ordered=True)
    scale.run()
    assert scale.figures().equals(before) and server.calls == calls


def test_the_table_is_left_alone_mended_removed_and_rolled_back(scale, server):
    calibrate(scale, HARSH)
    scale.run()
    path, means = scale.store / f"classes/dt={DAY}/good.parquet", classes(scale)["estimate"]
    assert scale.run()["days"][0]["action"] == "unchanged"
    classes(scale).head(1).write_parquet(path)
    assert "classes/" in scale.cli("explain", "--date", DAY, code=2).output
    assert scale.run()["days"][0]["action"] == "published"
    scale.set(criteria__good__labels=["1", "2"], criteria__good__passing=["2"])
    scale.set(criteria__good__input="says=1 {{ id }}")
    scale.run("--uncalibrated", "--replace", code=4)
    assert not path.exists()
    scale.set(criteria__good={"rubric": "Pass a good answer.", "input": "{{ text }}"})
    scale.set(criteria__good__labels=list(HARSH))
    calls = server.calls
    scale.run()
    assert classes(scale)["estimate"].equals(means) and server.calls == calls


def test_a_day_counted_before_there_were_classes_gains_them(scale, monkeypatch):
    scale.set(criteria__good__passing=["3"])
    calibrate(scale, HARSH)
    with monkeypatch.context() as earlier:
        earlier.setattr("judgelib.store.classes.Classes.of", lambda _: None)
        scale.run()
    before = scale.figures()
    assert latest_day_counts(Bucket(scale.config.store), "good", before["judge_version"][0], DAY)
    assert not (scale.store / "classes").exists()
    (scale.folder / "logs/part.parquet").rename(scale.folder / "logs/.expired")
    scale.write_logs(generated(HARSH, {"1": 1}, "later", when=day(5)), "later.parquet")
    judgelib.run(scale.config, DAY)
    assert overall(scale)["mean"]["estimate"] == approx(2.3, abs=0.04)
    assert scale.figures().equals(before)


def test_too_many_labels_are_refused_before_any_call(scale, server):
    scale.set(criteria__good__labels=[str(n) for n in range(21)])
    assert "up to 20 labels" in scale.cli("run", "--date", DAY, "--uncalibrated", code=2).output
    assert server.calls == 0


def test_schema_prints_the_table_that_is_asked_for():
    def schema(table):
        return CliRunner().invoke(
            main, ["schema", "--dialect", "athena", "--table", table, "--json"]
        )

    sql = json.loads(schema("classes").stdout)["sql"]
    assert "judge_classes" in sql and "STORE/classes/" in sql and "`measure`" in sql
    assert schema("clases").exit_code == 2
