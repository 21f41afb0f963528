import json
import random
import subprocess
import sys
from datetime import date, timedelta
from statistics import fmean

import polars as pl
import pytest

import judgelib
from judgelib import InputError
from judgelib.demo import stand_in
from judgelib.demo.flow import BROKEN_DAY, DAYS, PAID_ROWS, demo_project
from judgelib.demo.traffic import generate, true_label
from judgelib.testing import Simulator


def demo(folder, *options):
    line = [sys.executable, "-m", "judgelib", "demo", *options]
    return subprocess.check_output(line, cwd=folder, text=True)


def improve_rubric(path):
    path.write_text(path.read_text().replace("states.", "states. Mind the unit, accept words."))


def test_the_demo_corrects_its_stand_in_with_drawn_labels(tmp_path):
    with demo_project(tmp_path / "judgelib-demo", rows=1500):
        pass
    result = json.loads(demo(tmp_path, "--json"))
    days, truth = result["run"]["days"], result["true_rates"]
    assert (result["first_run"]["engine"], result["run"]["calls"]) == ("ray", 0)
    assert all(day["ci_low"] < truth[day["date"]] < day["ci_high"] for day in days)
    raw, corrected = (
        fmean(abs(day[column] - truth[day["date"]]) for day in days)
        for column in ("raw_rate", "estimate")
    )
    assert corrected < raw / 2
    assert [alert["date"] for alert in result["run"]["alerts"]] == [days[BROKEN_DAY]["date"]]
    assert "svg" in (tmp_path / result["report_path"]).read_text()

    output = demo(tmp_path)
    assert "stand-in" in output
    assert "rates: 0 calls" in output
    assert "rests on 300 drawn labels" in output
    assert "1. product 'billing'" in output
    grown = [theme["name"] for theme in result["why"][0]["themes"] if theme["grew"]]
    assert {"template" in name or "placeholder" in name for name in grown} == {True}


def test_an_edited_rubric_keeps_the_labels_and_is_compared_on_dev(tmp_path):
    (before,) = judgelib.run_demo(tmp_path, rows=150).calibration.criteria
    improve_rubric(tmp_path / "judgelib.yaml")
    result = judgelib.run_demo(tmp_path)
    assert result.calibration.criteria[0].tpr > before.tpr
    assert {(d.labels.drawn, d.labels.without_source) for d in result.run.days} == {(300, 0)}
    config = judgelib.load_config(result.config_path)
    assert len(judgelib.alignment_report(config).prompt_versions) == 2
    assert list(judgelib.label_status(config)["correctness"].annotators) == ["generated"]


def test_a_folder_with_chosen_labels_gains_drawn_ones(tmp_path):
    """As the demo of release 0.1.0 left it."""
    with demo_project(tmp_path, rows=150) as config:
        last = date.fromisoformat(max(json.loads((tmp_path / "truth.json").read_text())))
        traces = generate(last - timedelta(DAYS), 200, random.Random(1), is_broken=True)
        rows = [t._asdict() | {"label": true_label(t.policy, t.answer)} for t in traces]
        pl.DataFrame(rows).write_csv(tmp_path / "labels.csv")
        judgelib.import_labels(config, tmp_path / "labels.csv")
        (chosen,) = judgelib.calibrate(config).criteria
        judgelib.run(config, last, catch_up=DAYS - 1)
    improve_rubric(tmp_path / "judgelib.yaml")
    used = judgelib.run_demo(tmp_path).run.days[-1].labels
    assert (used.drawn, used.imported) == (300, chosen.labels.imported)


def test_a_paid_model_judges_only_its_sample(tmp_path):
    with Simulator(stand_in.judge) as server:
        result = judgelib.run_demo(tmp_path, base_url=server.url, model="paid", rows=400)
    assert not result.is_stand_in
    assert server.calls == DAYS * PAID_ROWS
    assert {(day.status, day.labels.drawn) for day in result.run.days} == {("ok", 300)}


def test_one_row_a_day_is_enough_to_finish(tmp_path):
    with demo_project(tmp_path / "judgelib-demo", rows=1):
        pass
    assert "rests on 2 drawn labels" in demo(tmp_path)


def test_it_leaves_a_folder_with_other_files_alone(tmp_path):
    (tmp_path / "judgelib.yaml").write_text("mine")
    with pytest.raises(InputError, match="not a demo"), demo_project(tmp_path):
        pass
    assert (tmp_path / "judgelib.yaml").read_text() == "mine"
