import json

import polars as pl

import judgelib
from judgelib.testing import completion, error


def test_it_shows_totals_and_never_a_test_item(project):
    project.cli("labels import", project.write_labels())
    output = project.cli("calibrate").stdout
    assert "46 of 50 passes" in output
    assert "44 of 50 fails" in output
    assert "floating alias" in output
    assert "test-" not in output + project.cli("calibrate", "--json").stdout


def test_it_counts_the_versions_that_used_the_test_set(calibrated, server):
    assert judgelib.calibrate(calibrated.config).criteria[0].versions_tested == 1
    assert not server.calls
    for attempt in range(3):
        calibrated.set(criteria__good__rubric=f"Attempt {attempt}.")
        report = judgelib.calibrate(calibrated.config).criteria[0]
    assert report.versions_tested == 4
    assert any("fresh labels" in warning for warning in report.warnings)


def test_the_advice_follows_the_target_width(calibrated):
    def more_labels(width):
        calibrated.set(statistics__target_width=width)
        return judgelib.calibrate(calibrated.config).criteria[0].advice.more_pass_labels

    assert more_labels(0.05) > more_labels(0.1) > more_labels(0.5) == 0


def test_a_missing_class_is_refused_before_any_call(project, server):
    project.cli("labels import", project.write_labels(tn=0, fp=0))
    assert "0 failing" in project.cli("calibrate", code=2).stderr
    assert not server.calls


def test_items_without_a_reply_leave_it_uncalibrated_and_resumable(project, server):
    judge = server.judge
    server.judge = lambda r: error(408, "timeout") if "item 7." in r.trace else judge(r)
    project.cli("labels import", project.write_labels())
    assert "1 of 100 test items" in project.cli("calibrate", code=3).stderr
    server.judge = judge
    assert json.loads(project.cli("calibrate", "--json").stdout)["calls"] == 1


def test_gpt4s_recorded_replies_are_corrected_to_the_humans_rate(project, server, shared_data):
    items = pl.read_parquet(shared_data / "nq301/nq301.parquet")
    replies = {
        f"<trace>\n{id_}\n</trace>": raw for id_, raw in items["id", "judge_gpt4_raw"].rows()
    }
    server.judge = lambda request: completion(replies[request.trace])
    shuffled = items.sample(fraction=1, shuffle=True, seed=0)
    test = shuffled.group_by("human_pass", maintain_order=True).head(50)
    label = pl.col("human_pass").replace_strict({True: "yes", False: "no"})
    test.select("id", label=label, split=pl.lit("test")).write_csv(project.folder / "human.csv")
    traffic = items.join(test, on="id", how="anti")
    project.write_logs(traffic, "dt=2027-01-01/part.parquet")
    project.write_logs(test, "dt=2026-12-01/part.parquet")
    project.set(
        logs__time="dt", criteria__good__input="{{ id }}", criteria__good__labels=["yes", "no"]
    )
    project.cli("labels import", project.folder / "human.csv")
    project.cli("calibrate")
    project.run()
    row, verdicts = project.overall(), project.verdicts().join(traffic, on="id").drop_nulls("label")
    assert row["ci_low"] < traffic["human_pass"].mean() < row["ci_high"]
    # One reply opens with "No," and is a pass in the data set's own reading.
    assert (verdicts["passed"] != verdicts["judge_gpt4"]).sum() == 1
    assert row["n_unjudged"] <= 10  # the replies that open with no label


def test_recorded_tool_calling_chats_render_and_run(project, server, shared_data):
    chats = pl.read_parquet(shared_data / "tau_airline/tau_airline.parquet")
    project.write_logs(chats, "dt=2027-01-01/part.parquet")
    project.set(logs__time="dt", logs__cluster="task_id", criteria__good__input="{{ messages }}")
    project.run("--uncalibrated", code=4)
    assert project.overall()["n_judged"] == 200
    traces = "".join(request.trace for request in server.requests)
    assert "\n\nassistant: [calls get_user_details(" in traces
    assert ": None\n" not in traces
