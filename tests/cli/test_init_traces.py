"""From `init` to a rate, on logs in which several rows make a trace."""

import json
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import judgelib
from judgelib.cli import main
from tests.conftest import DAY
from tests.judge import traces
from tests.judge.traces import ANSWER, SHAPES, TEXT

BAD = {"role": "assistant", "content": "A BAD answer."}
NOON = int(datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp()) * 10**9


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(path, server, *options):
    line = ["init", str(path), "--base-url", server.url, "--model", "simulated-judge", *options]
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def logs():
    return judgelib.load_config("judgelib.yaml").logs


def rate(day=DAY):
    """How many traces there are, and the share of them that passed."""
    judgelib.run(judgelib.load_config("judgelib.yaml"), day, judgelib.Options(uncalibrated=True))
    row = pl.read_parquet(f"store/metrics/dt={day}/quality.parquet").row(0, named=True)
    assert row["n_unjudged"] == 0
    return row["n_rows"], round(row["raw_rate"], 6)


def shown(server):
    texts = (request.trace for request in server.requests)
    return {text.removeprefix("<trace>\n").removesuffix("\n</trace>") for text in texts}


def four_traces(shape):
    return [row for n in range(4) for row in SHAPES[shape](f"t{n}", BAD if n == 0 else ANSWER)]


def write_lines(rows):
    Path("logs.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return "logs.jsonl"


def write_parquet(rows):
    names = dict.fromkeys(name for row in rows for name in row)
    attributes = pa.map_(pa.string(), pa.string())
    types = {"SpanAttributes": attributes, "Events.Attributes": pa.list_(attributes)}
    columns = {name: pa.array([row.get(name) for row in rows], types.get(name)) for name in names}
    pq.write_table(pa.table(columns), "logs.parquet")
    return "logs.parquet"


def sdk_spans(convention, environment, count):
    """Of which every fourth trace is bad, and each is followed by a request with no model call."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"deployment.environment.name": environment}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    start = provider.get_tracer("app").start_as_current_span
    for n in range(count):
        with start("POST /chat", attributes={"session.id": f"s{n // 2}"}, start_time=NOON):
            for at, step in enumerate(traces.steps(n, ANSWER if n % 4 else BAD)[1:], 1):
                with start(step[1], attributes=convention(*step)[0], start_time=NOON + at * 1000):
                    pass
        with start("GET /health", start_time=NOON):
            pass
    return exporter.get_finished_spans()


@pytest.mark.parametrize("convention", [traces.genai, traces.openinference])
@pytest.mark.parametrize("form", ["console", "otlp"])
def test_the_sdks_spans_give_the_rate_of_productions_traces(server, convention, form):
    spans = sdk_spans(convention, "production", 8) + sdk_spans(convention, "staging", 1)
    console = "\n".join(span.to_json() for span in spans)
    Path("spans.json").write_text(
        console if form == "console" else MessageToJson(encode_spans(spans))
    )
    said = init("spans.json", server)
    assert "Recognised Open" in said
    assert "production, staging" in said
    assert logs().cluster == "attributes.session.id"
    assert rate() == (8, 0.75)
    assert shown(server) == {TEXT, TEXT.replace(ANSWER["content"], BAD["content"])}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_recognised_and_a_second_export_of_a_span_does_not_count(server, shape):
    rows = four_traces(shape)[::-1]
    is_json = shape in ("GenAI, events", "GenAI, numbered", "OpenInference", "Langfuse traces")
    said = init((write_lines if is_json else write_parquet)(rows + rows[:3]), server)
    assert shape.partition(",")[0] in said
    assert rate() == (4, 0.75)
    assert TEXT in shown(server)


@pytest.mark.parametrize(
    ("shape", "changed"), [("Langfuse observations", "updatedAt"), ("LangSmith", "end_time")]
)
def test_a_span_that_was_updated_counts_as_it_ended(server, shape, changed):
    rows = SHAPES[shape]()
    unfinished = rows[-1] | {changed: None if shape == "LangSmith" else rows[0][changed]}
    unfinished |= {key: '"BAD so far"' for key in unfinished if key.startswith("output")}
    init(write_parquet([*rows, unfinished]), server)
    assert rate() == (1, 1)


def test_langsmiths_session_is_a_project_and_its_thread_is_the_cluster(server):
    init(write_parquet(four_traces("LangSmith")), server)
    assert logs().cluster == "extra.metadata.thread_id"


def test_environments_of_which_none_is_production_are_segments(server):
    rows = four_traces("Langfuse observations")
    rows = [row | {"environment": "default" if row["traceId"] < "t2" else "qa"} for row in rows]
    init(write_parquet(rows), server)
    assert (logs().where, logs().segments) == (None, ["environment"])


def test_an_environment_that_only_the_root_names_keeps_the_whole_trace(server):
    rows = four_traces("LangSmith")
    for n, root in enumerate(rows[:: len(rows) // 4]):
        root["extra"] = json.dumps({"metadata": {"env": "prod" if n else "dev"}})
    init(write_parquet(rows), server)
    assert rate() == (3, 1)
    assert shown(server) == {TEXT}


def test_spans_without_their_messages_are_refused_with_the_cause():
    rows = traces.sdk(lambda *_: ({"gen_ai.operation.name": "chat"}, []))
    with pytest.raises(judgelib.InputError, match="CAPTURE_MESSAGE_CONTENT"):
        judgelib.init(write_lines(rows))


def test_rows_that_are_messages_are_grouped_into_conversations(server):
    said = [("user", "Hi"), ("assistant", "Hello"), *[("user", "Help"), ("assistant", "How?")] * 5]
    rows = [
        {"conversation_id": chat, "turn": n, "sent_at": "2027-01-01", "role": role, "content": text}
        for chat in "ab"
        for n, (role, text) in enumerate(said)
    ]
    init(write_parquet(rows[::-1]), server)
    assert rate() == (2, 1)
    assert shown(server) == {"\n\n".join(f"{role}: {text}" for role, text in said)}


def test_requests_that_carry_a_tracers_ids_stay_rows(server):
    rows = [
        {"request_id": f"r{n}", "trace_id": f"t{n // 2}", "span_id": f"s{n}", "parent_id": f"p{n}"}
        | {"conversation_id": n // 4, "at": "2027-01-01", "role": ["user", "agent"][n % 2]}
        | {"message": f"Question {n}", "reply": f"Answer {n}", "gen_ai.request.model": "gpt"}
        for n in range(20)
    ]
    init(write_parquet(rows), server)
    assert (logs().id, logs().group, logs().cluster) == ("request_id", None, "conversation_id")


def test_the_environment_of_ordinary_logs_is_always_a_segment(server):
    rows = [
        {"id": n, "at": "2027-01-01", "answer": f"Answer {n}"}
        | dict.fromkeys(("a1", "plan", "region", "tier", "env"), "xy"[n % 2])
        for n in range(20)
    ]
    assert "several environments: x, y" in init(write_parquet(rows), server)
    assert logs().segments[-1] == "env"


def test_a_download_from_langfuse_gives_a_rate(server, shared_data):
    shutil.copy(next(shared_data.glob("langfuse/*.json")), "trace.json")
    assert "--date 2025-06-05" in init("trace.json", server)
    assert rate(date(2025, 6, 5)) == (1, 1)
    (text,) = shown(server)
    assert text.startswith("user: What is Langfuse?\n\nassistant: Langfuse is a tool")
    assert text.count("\n") == 2


def test_a_data_set_with_no_times_gives_a_rate_for_the_day_that_it_is_given(server, shared_data):
    init(shared_data / "tau_airline/tau_airline.parquet", server, "--date", str(DAY))
    assert rate() == (200, 1)
    assert any("[calls get_user_details(" in text for text in shown(server))
