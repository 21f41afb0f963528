import json
from datetime import date

import polars as pl
import pytest

import judgelib


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_it_proposes_columns_and_writes_a_config_that_runs(folder, server):
    numbers = range(60)
    pl.DataFrame(
        {
            "latency_time": list(numbers),
            "Trace ID": [f"t{n}" for n in numbers],
            "created.at": [f"2027-01-01T10:{n:02}:00Z" for n in numbers],
            "session_id": [n // 3 for n in numbers],
            "plan: tier": ["free", "paid"] * 30,
            "user {{input}}": [f"Question {n}" for n in numbers],
            "output": [json.dumps([{"role": "assistant", "content": f"A{n}"}]) for n in numbers],
            "human_label": ["pass", "fail"] * 30,
        }
    ).write_parquet("my logs.parquet")
    judgelib.init("my logs.parquet", base_url=server.url, model="simulated-judge")
    config = judgelib.load_config("judgelib.yaml")
    logs = config.logs
    assert (logs.id, logs.time, logs.cluster) == ("Trace ID", "created.at", "session_id")
    assert logs.segments == ["plan: tier"]
    assert config.budget.max_calls
    assert config.redact == ["secret"]
    record = judgelib.run(config, date(2027, 1, 1), judgelib.Options(uncalibrated=True))
    assert record.calls == 60
    shown = "<trace>\nUser input: Question 0\nOutput: assistant: A0\n</trace>"
    assert shown in [request.trace for request in server.requests]


def test_it_never_overwrites_a_config(project):
    project.write_logs(30)
    before = project.path.read_text()
    with pytest.raises(judgelib.InputError, match="--out"):
        judgelib.init(project.folder / "logs", project.path)
    assert project.path.read_text() == before


def test_logs_without_a_time_are_told_how_to_get_one(folder):
    pl.DataFrame({"id": [1], "text": ["Hi"]}).write_parquet("logs.parquet")
    with pytest.raises(judgelib.InputError, match=r"dt=2027-01-31.*--date"):
        judgelib.init("logs.parquet")


def test_a_langfuse_trace_reads_as_plain_text(folder, shared_data):
    trace = json.loads(next(shared_data.glob("langfuse/*.json")).read_text())["trace"]
    pl.DataFrame([trace]).write_parquet("traces.parquet")
    found = judgelib.init("traces.parquet")
    plan = judgelib.plan(judgelib.load_config("judgelib.yaml"), found.latest_day)
    assert "user: What is Langfuse?\n\nassistant: Langfuse is a" in plan.criteria[0].user_prompt


def test_each_public_parquet_file_gets_a_config_that_plans_or_a_cause(folder, shared_data):
    (folder / "dt=2027-01-01").mkdir()
    planned = 0
    for path in sorted(shared_data.glob("parquet_testing/*.parquet")):
        (folder / "dt=2027-01-01/part.parquet").write_bytes(path.read_bytes())
        try:
            found = judgelib.init("dt=2027-01-01", f"{path.stem}.yaml")
        except judgelib.InputError as error:
            assert "None of the columns" in str(error)
            continue
        plan = judgelib.plan(judgelib.load_config(f"{path.stem}.yaml"), found.latest_day)
        planned += plan.calls > 0
    assert planned >= 5
