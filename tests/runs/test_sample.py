import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("without_ray")


def sampled_ids(project, rule):
    project.set(sample=rule)
    project.run()
    return set(project.verdicts()["id"])


def test_a_larger_sample_contains_a_smaller_one_under_any_version(calibrated, server):
    calibrated.write_logs(2000)
    small = sampled_ids(calibrated, {"rows": 100})
    large = sampled_ids(calibrated, {"fraction": 0.2})
    assert len(small) == 100
    assert small < large
    assert server.calls == len(large) == pytest.approx(400, abs=60)
    assert calibrated.overall()["n_rows"] == 2000
    calibrated.set(criteria__good__rubric="Be strict.")
    calibrated.cli("calibrate")
    assert sampled_ids(calibrated, {"fraction": 0.2}) == large


def test_auto_oversamples_a_small_segment_and_weights_it_back(calibrated):
    rows = calibrated.rows(200_000, bad=0).with_row_index()
    is_rare, is_bad = pl.col("index") < 300, (pl.col("index") < 300) | (pl.col("index") % 10 == 0)
    calibrated.write_logs(
        rows.with_columns(
            product=pl.when(is_rare).then(pl.lit("rare")).otherwise("product"),
            text=pl.when(is_bad).then("BAD " + pl.col("id")).otherwise("text"),
        )
    )
    calibrated.set(sample="auto", logs__segments=["product"])
    assert calibrated.run("--engine", "local")["calls"] < 10_000
    overall, rare = calibrated.overall(), calibrated.metrics().row(-1, named=True)
    assert (rare["segment"], rare["n_rows"]) == ("rare", 300)
    assert rare["n_sampled"] / 300 > 5 * overall["n_sampled"] / 200_000
    assert overall["raw_rate"] == pytest.approx(0.9 - 0.00135, abs=0.015)
    assert overall["raw_rate"] > overall["n_passed"] / overall["n_judged"]


@pytest.mark.parametrize("rule", [{"fraction": 0.3}, {"rows": 3000}, "auto"])
def test_clusters_are_sampled_whole(calibrated, rule):
    rows = calibrated.rows(20_000).with_columns(chat=pl.int_range(pl.len()) // 2, text="product")
    calibrated.write_logs(rows.with_columns(text=pl.col("text").replace("a", "BAD")))
    calibrated.set(logs__cluster="chat", logs__segments=["product"])
    chosen = rows.filter(pl.col("id").is_in(sampled_ids(calibrated, rule)))
    assert 0 < chosen.height < 20_000
    assert chosen.height == 2 * chosen["chat"].n_unique()


def test_correlated_rows_widen_the_interval(calibrated):
    calibrated.write_logs(calibrated.rows(1000).with_columns(chat=pl.int_range(pl.len()) // 50))
    calibrated.run()
    independent = calibrated.overall()
    calibrated.set(logs__cluster="chat")
    assert calibrated.run()["calls"] == 0
    clustered = calibrated.overall()
    assert clustered["estimate"] == independent["estimate"]
    assert clustered["n_effective"] < 20
    assert clustered["ci_low"] < independent["ci_low"] - 0.1
