import json
import shutil

import polars as pl
import pytest

import judgelib
from judgelib.testing import verdict
from tests.calibration.team import Team
from tests.conftest import DAY, day
from tests.metrics.test_classes import HARSH, as_told, calibrate, generated


def figures(rate):
    return rate.estimate, rate.ci_low, rate.ci_high, rate.status, rate.n_rows


def published(row):
    return tuple(row[name] for name in ("estimate", "ci_low", "ci_high", "status", "n_rows"))


def test_a_day_has_the_figures_that_it_was_published_with(drawn):
    [rate] = judgelib.rate(drawn.config, DAY)
    assert figures(rate) == published(drawn.overall())


def test_any_column_has_the_figures_that_it_would_have_as_a_segment(drawn, server):
    rates = judgelib.rate(drawn.config, DAY, by=["product"])
    assert server.calls == 0
    drawn.set(logs__segments=["product"])
    drawn.run()
    assert [rate.group for rate in rates] == [{"product": name} for name in "abc"]
    assert list(map(figures, rates)) == list(map(published, drawn.metrics()[1:].to_dicts()))
    assert judgelib.rate(drawn.config, DAY, by=["product"]) == rates


def test_a_period_is_corrected_as_one_and_weighs_each_day_by_its_rows(calibrated):
    for offset, rows, bad in (0, 100, 0), (1, 900, 450):
        logs = calibrated.rows(rows, bad=bad, day=day(offset))
        calibrated.write_logs(logs, f"{offset}.parquet")
    judgelib.backfill(calibrated.config, DAY, day(1))
    [rate] = judgelib.rate(calibrated.config, DAY, day(1))
    assert (rate.n_days, rate.raw_rate) == (2, 0.55)
    assert rate.estimate == pytest.approx((0.55 - 0.12) / 0.8)


def test_a_filter_keeps_its_rows(drawn):
    logs = pl.read_parquet(drawn.folder / "logs")
    [rate] = judgelib.rate(drawn.config, DAY, where="product <> 'a'")
    assert rate.n_rows == len(logs.filter(pl.col("product") != "a"))
    assert rate.ci_low < 0.8 < rate.ci_high


def publish(project, *offsets, rows=200):
    for offset in offsets:
        project.write_logs(project.rows(rows, day=day(offset)), f"{offset}.parquet")
    judgelib.backfill(project.config, day(min(offsets)), day(max(offsets)))


def as_segments(project, *segments):
    """The figures that the day is given once these are configured."""
    project.set(logs__segments=list(segments))
    project.run()
    return list(map(published, project.metrics()[1:].to_dicts()))


@pytest.mark.parametrize(
    "settings",
    [
        {"sample": {"fraction": 0.5}},
        {"logs__cluster": "chat"},
        {"logs__group": {"order_by": "at"}, "logs__id": "chat"},
        {"redact": [{"pattern": r"01-1\d\b"}]},
    ],
    ids=["sampled", "clustered", "traces", "redacted ids"],
)
def test_rows_are_chosen_and_weighted_as_a_run_does_it(project, settings):
    project.set(**settings)
    project.calibrate()
    rows = project.rows(400).with_columns(chat=pl.int_range(400) // 3)
    project.write_logs(rows)
    project.write_logs(rows[:30].with_columns(product=pl.lit("later copy")), "part-2.parquet")
    project.run()
    rates = judgelib.rate(project.config, DAY, by=["product"])
    assert list(map(figures, rates)) == as_segments(project, "product")


@pytest.mark.parametrize("has_own_reply", [True, False])
def test_a_common_text_counts_in_the_slices_that_have_it(calibrated, server, has_own_reply):
    if has_own_reply:
        server.judge = lambda r: verdict("fail" if "BAD" in r.trace else "pass", reasoning=r.trace)
    is_canned = (pl.col("product") == "a") & (pl.int_range(600) % 2 == 0)
    canned = pl.when(is_canned).then(pl.lit("fine answer 2027-01-01-xxx.")).otherwise("text")
    calibrated.write_logs(calibrated.rows(600).with_columns(text=canned))
    calibrated.run()
    rates = judgelib.rate(calibrated.config, DAY, by=["product"])
    assert rates[0].ci_low < rates[1].ci_low - 0.2
    assert list(map(figures, rates)) == as_segments(calibrated, "product")


def test_rows_that_came_after_the_run_are_not_counted(drawn):
    before = judgelib.rate(drawn.config, DAY, by=["product"])
    drawn.write_logs(drawn.rows(50, start=1000), "late.parquet")
    assert judgelib.rate(drawn.config, DAY, by=["product"]) == before
    pl.read_parquet(drawn.folder / "logs").write_parquet(drawn.folder / "logs/part.parquet")
    after = judgelib.rate(drawn.config, DAY, by=["product"])
    assert list(map(figures, after)) == list(map(figures, before))
    assert "2027-01-01 is in files that changed" in after[0].notes[0]


def test_a_draw_from_the_period_serves_it_even_if_the_judge_is_at_chance(project):
    team = Team(project)
    for number in 0, 1:
        team.start(number, rows=400, tpr=0.5, tnr=0.5)
    team.draw(0, 150, last=1)
    [rate] = judgelib.rate(project.config, DAY, day(1))
    assert rate.ci_low < (team.truth[0] + team.truth[1]) / 2 < rate.ci_high < rate.ci_low + 0.16


def test_weeks_begin_on_monday_and_one_with_no_days_says_so(calibrated):
    publish(calibrated, 1, 2, 3)
    result = calibrated.cli(
        "rate", "--from", DAY, "--to", day(12), "--per", "week", "--json", code=4
    )
    weeks = json.loads(result.stdout)
    assert [(w["first"], w["last"], w["n_rows"], w["status"]) for w in weeks] == [
        ("2027-01-01", "2027-01-03", 400, "ok"),
        ("2027-01-04", "2027-01-10", 200, "ok"),
        ("2027-01-11", "2027-01-13", 0, "no_data"),
    ]
    assert weeks[0]["notes"] == ["Left out: 2027-01-01 is not published."]


def test_a_column_that_only_later_days_have_is_null_before(calibrated):
    calibrated.write_logs(calibrated.rows(100, day=day(1)).with_columns(tier=1), "new.parquet")
    calibrated.write_logs(60)
    judgelib.backfill(calibrated.config, DAY, day(1))
    rates = judgelib.rate(calibrated.config, DAY, day(1), by="tier")
    assert [(r.group["tier"], r.n_rows) for r in rates] == [("(none)", 60), ("1", 100)]
    assert judgelib.rate(calibrated.config, DAY, day(1), where="tier = 1")[0].n_rows == 100


def test_stored_segments_stand_in_for_expired_logs(calibrated):
    calibrated.set(logs__segments=[["product", "tier"]])
    calibrated.write_logs(calibrated.rows(300).with_columns(tier=pl.int_range(300) % 2))
    calibrated.run()
    question = {"by": ["product"], "where": "tier = 1"}
    before = judgelib.rate(calibrated.config, DAY, **question)
    calibrated.write_logs(calibrated.rows(9, day=day(40)).with_columns(tier=0))
    after = judgelib.rate(calibrated.config, DAY, **question)
    assert list(map(figures, after)) == list(map(figures, before))
    assert after[0].notes[0].startswith("From the stored segments")
    assert after[0].notes[1:] == before[0].notes
    with pytest.raises(judgelib.InputError, match=r"only by its stored segments: product \| tier"):
        judgelib.rate(calibrated.config, DAY, by=["text"])


def test_logs_that_have_lost_rows_are_no_sample_of_the_day(drawn):
    drawn.write_logs(drawn.rows(1000)[100:])
    with pytest.raises(judgelib.InputError, match="lost 100 judged rows of 2027-01-01"):
        judgelib.rate(drawn.config, DAY, by=["product"])


def test_each_question_without_an_answer_names_the_cause(calibrated):
    publish(calibrated, 0, 1)
    for options, message in [
        (["--by", "prodcut"], "no column 'prodcut'. Did you mean 'product'?"),
        (["--where", "product = 'z'"], "None of the 200 rows of 2027-01-01 is one where product"),
        (["--where", "product = z"], "--where: the logs have no column 'z'"),
        (["--where", "1 = 1) OR (2"], "--where: a bracket is closed"),
        (["--where", "product"], "--where"),
        (["--criterion", "god"], "Did you mean 'good'?"),
        (["--from", day(9)], "'good' is not published for 2027-01-10"),
    ]:
        assert message in calibrated.cli("rate", "--from", DAY, *options, code=2).output


def test_a_period_of_two_judges_is_refused_and_each_part_has_its_own(calibrated):
    publish(calibrated, 0, 1)
    old = calibrated.overall()
    calibrated.set(criteria__good__rubric="Pass a very good answer.")
    judgelib.calibrate(calibrated.config)
    calibrated.run(day=day(1))
    with pytest.raises(judgelib.InputError, match=f"{old['judge_version']} for 2027-01-01; v_"):
        judgelib.rate(calibrated.config, DAY, day(1))
    first, second = judgelib.rate(calibrated.config, DAY, day(1), per="day")
    assert figures(first) == published(old)
    assert first.judge_version != second.judge_version


def test_another_passing_applies_to_days_that_were_counted_before_it(calibrated):
    publish(calibrated, 0)
    calibrated.set(criteria__good__passing=["fail"])
    assert judgelib.rate(calibrated.config, DAY)[0].raw_rate == 0.2


def test_a_scale_has_its_shares_and_mean_for_any_slice_and_in_the_periods(project, server):
    server.judge = as_told
    project.set(criteria__good__labels=[1, 2, 3])
    calibrate(project, HARSH)
    tens = {"a": {"1": 2, "2": 2, "3": 26}, "b": {"1": 20, "2": 5, "3": 5}}
    project.write_logs(pl.concat(generated(HARSH, own, p, p) for p, own in tens.items()))
    project.run()
    rates = judgelib.rate(project.config, DAY, by="product")
    assert [r.classes.mean.estimate for r in rates] == pytest.approx([2.8, 1.5], abs=0.08)
    assert sum(s.estimate for s in rates[0].classes.shares.values()) == pytest.approx(1)
    assert [(r.status, r.estimate, r.raw_rate) for r in rates] == [("no_passing", None, None)] * 2
    shown = project.cli("rate", "--from", DAY).output
    assert ("mean" in shown, "share of 3" in shown, "pass" in shown) == (True, True, False)
    week = pl.read_parquet(project.store / "periods/*/good.week.parquet")
    assert week["mean"].item() == judgelib.rate(project.config, DAY)[0].classes.mean.estimate


def test_the_same_clusters_sampled_every_day_are_one_sample(calibrated):
    calibrated.set(logs__cluster="user", sample={"fraction": 0.2})
    for offset in range(4):
        rows = calibrated.rows(100, day=day(offset), bad=50).with_columns(user=pl.int_range(100))
        calibrated.write_logs(rows, f"{offset}.parquet")
    judgelib.backfill(calibrated.config, DAY, day(3))
    [one], [four] = (judgelib.rate(calibrated.config, DAY, last) for last in (DAY, day(3)))
    assert (four.ci_low, four.ci_high) == pytest.approx((one.ci_low, one.ci_high))


def test_days_of_other_labels_get_no_figure_by_todays(calibrated):
    publish(calibrated, 0)
    calibrated.set(criteria__good__labels=["good", "bad"], criteria__good__passing=["good"])
    with pytest.raises(judgelib.InputError, match="gave other labels than the config has: pass"):
        judgelib.rate(calibrated.config, DAY)


def test_days_of_different_filters_are_not_pooled(calibrated):
    publish(calibrated, 0)
    calibrated.set(logs__where="product = 'a'")
    publish(calibrated, 1)
    with pytest.raises(judgelib.InputError, match=r"From 2027-01-02, 'good' counts other traffic"):
        judgelib.rate(calibrated.config, DAY, day(1))
    with pytest.raises(judgelib.InputError, match=r"logs\.where or logs\.group has changed"):
        judgelib.rate(calibrated.config, DAY, by="product")
    assert set(pl.read_parquet(calibrated.store / "periods/*/*")["status"]) == {"other_config"}


def test_a_stored_segment_that_other_sql_made_is_counted_again(calibrated):
    calibrated.set(logs__derive={"tier": "product = 'a'"}, logs__segments=["tier"])
    publish(calibrated, 0)
    calibrated.set(logs__derive={"tier": "upper(product)"})
    assert [r.group["tier"] for r in judgelib.rate(calibrated.config, DAY, by="tier")] == [*"ABC"]


def test_a_column_that_the_labels_lack_is_named_and_costs_nothing_if_it_keeps_all(calibrated):
    calibrated.write_logs(calibrated.rows(200).with_columns(tier=pl.int_range(200) % 2))
    calibrated.run()
    [every], [half] = (judgelib.rate(calibrated.config, DAY, where=f"tier < {n}") for n in (2, 1))
    assert (figures(every), every.notes) == (published(calibrated.overall()), [])
    assert half.notes[0].startswith("Most labels lack")


def test_late_rows_do_not_swell_the_slices_of_a_sampled_day(calibrated):
    calibrated.set(sample={"rows": 150})
    publish(calibrated, 0, rows=300)
    calibrated.write_logs(900, "0.parquet")
    rates = judgelib.rate(calibrated.config, DAY, by="product")
    assert sum(rate.n_rows for rate in rates) == pytest.approx(300, rel=0.15)


def test_labels_are_in_the_slice_of_their_row_whatever_its_type(project):
    team = Team(project)
    rows = team.log(0, 400)
    heat = pl.when(pl.col("product") == "a").then(0.7).otherwise(0.2).cast(pl.Float32)
    project.write_logs(rows.with_columns(heat=heat), "0.parquet")
    team.run(0, "--uncalibrated", code=4)
    team.draw(0, 80)
    [by_text], [by_number] = (
        judgelib.rate(project.config, DAY, where=sql) for sql in ("product <> 'a'", "heat < 0.7")
    )
    assert figures(by_number) == figures(by_text)


def test_a_wider_filter_adds_no_rows_to_a_sampled_day(calibrated):
    calibrated.set(sample={"rows": 50}, logs__where="product = 'a'")
    publish(calibrated, 0, rows=300)
    calibrated.set(logs__where=None)
    [only] = judgelib.rate(calibrated.config, DAY, by="product")
    assert only.group == {"product": "a"}


@pytest.mark.parametrize(("where", "rows"), [("n = 9.0", 30), ("n = 7", 30), ("v <> 'x'", None)])
def test_stored_segments_answer_a_filter_only_where_they_decide_it(calibrated, where, rows):
    calibrated.set(logs__segments=["n", "v"])
    columns = {"n": pl.Series([7, 9] * 30), "v": pl.Series(["x", "y", ""] * 20)}
    calibrated.write_logs(calibrated.rows(60).with_columns(**columns))
    calibrated.run()
    shutil.rmtree(calibrated.folder / "logs")
    result = calibrated.cli(
        "rate", "--from", DAY, "--where", where, "--json", code=0 if rows else 2
    )
    assert (
        json.loads(result.stdout)[0]["n_rows"] == rows if rows else "only by its" in result.output
    )
