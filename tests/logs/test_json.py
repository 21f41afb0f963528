import gzip
import json
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import judgelib
from judgelib.errors import InputError, LogsChanged
from judgelib.judge.readable import readable
from judgelib.logs import listing
from judgelib.logs.folders import read_folder
from judgelib.logs.index import read_index
from judgelib.logs.json import files as json_files
from judgelib.logs.json.rows import BrokenLine, parse_rows
from judgelib.logs.opening import one_run, open_source
from judgelib.logs.reading import read_rows
from judgelib.logs.source import numbered
from judgelib.logs.specimen import specimen
from tests.conftest import DAY, day


def rows(count, on=DAY, **more):
    return [
        {"id": f"{on}-{n}", "at": f"{on}T12:00:00Z", "text": f"Answer {n} of {on}."} | more
        for n in range(count)
    ]


def lines(some):
    return "".join(f"{json.dumps(row)}\n" for row in some)


def write(project, name, text):
    path = project.folder / "logs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    content = text.encode() if isinstance(text, str) else text
    path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return path


def read(source, columns=None):
    batches = read_rows(numbered(source.fragments()), columns)
    return [row for _, table in batches for row in table.to_pylist()]


def refusal(project):
    return project.cli("plan", "--date", DAY, code=2).stderr


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 300)


SPELLINGS = {
    "a.jsonl": lines,
    "a.ndjson.gz": lines,
    "windows.JSONL": lambda some: "\ufeff\r\n" + lines(some).replace("\n", "\r\n \r\n"),
    "unended.json": lambda some: lines(some).strip(),
    "glued.json": lambda some: lines(some).replace("\n", ""),
    "array.json": json.dumps,
    "pretty.json.gz": lambda some: json.dumps(some, indent=2),
    "console.json": lambda some: "\n".join(json.dumps(row, indent=4) for row in some),
    "page.json": lambda some: json.dumps({"data": some, "meta": {"page": 1}}, indent=1),
    "pages.jsonl": lambda some: lines({"runs": [row], "cursors": {}} for row in some),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_of_json_gives_the_same_rows(project, small_blocks, name):
    write(project, name, SPELLINGS[name](rows(20)))
    assert read(open_source(project.config)) == rows(20)


def test_a_row_that_holds_a_list_called_data_is_no_page():
    row = {"id": 1, "data": [{"a": 1}]}
    assert parse_rows(json.dumps(row).encode()) == [row]


def test_json_shares_the_cache_with_parquet(project, server):
    turns = [{"role": "user", "content": 'Say "hi"\n'}, {"role": "assistant", "content": "Hé"}]
    some = rows(10, turns=turns, meta={"z": [1, 2], "a": {"b": 'C:\\ "d"'}}, tags=[], score=0.5)
    template = "{{ text }} {{ turns }} {{ meta }} {{ meta.a.b }} {{ tags }} {{ score * 2 }}"
    parquet = write(project, "a.parquet", "")
    pq.write_table(pa.Table.from_pylist(some), parquet)
    project.set(criteria__good__input=template)
    project.run("--uncalibrated", code=4)
    parquet.unlink()
    write(project, "a.jsonl", lines(some))
    [result] = project.run("--uncalibrated", code=4)["days"]
    assert (result["action"], server.calls) == ("published", 10)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*b'{}[]",: \n1\xff\\', 0]), max_size=12).map(bytes))
def test_any_bytes_give_rows_or_name_a_line(text):
    try:
        found = parse_rows(text)
    except BrokenLine as error:
        found = [{}] if 1 <= error.first <= error.line <= text.count(b"\n") + 1 else [None]
    assert all(isinstance(row, dict) for row in found)


def test_an_id_is_the_same_as_a_number_or_as_text(project):
    times = f"{DAY}T12:00Z", 1798804800, 1798804800.5, str(DAY)
    some = [{"id": id_, "at": at} for id_, at in zip((7, "7", 7.0, "b"), times, strict=True)]
    write(project, "a.jsonl", lines(some))
    _, index = read_index(
        numbered(open_source(project.config).fragments()), project.config.logs, []
    )
    assert index.select("id", "day").rows() == [("7", DAY)] * 3 + [("b", DAY)]


def test_what_python_writes_and_json_forbids_is_read():
    text = b'{"a": NaN, "b": "cut \\ud83d", "c": "\xff", "d": "\\ud83d\\ude00"}'
    assert parse_rows(text) == [{"a": None, "b": "cut ?", "c": "\ufffd", "d": "😀"}]


def test_a_large_file_is_split_and_a_late_key_is_in_every_fragment(project, small_blocks):
    write(project, "a.jsonl", lines([*rows(20, day(-1)), *rows(20), *rows(1, day(1), late=7)]))
    source = open_source(project.config, [DAY])
    assert len(source.fragments()) > 3
    assert all("late" in fragment.columns for fragment in source.fragments())
    assert 20 <= len(read(source, ["id", "late"])) < 30


def test_folders_and_dotted_names_give_columns(project):
    write(project, f"dt={DAY}/a.jsonl", lines([{"trace": {"id": 5, "at": f"{DAY}T01:00Z"}}]))
    project.set(logs__time="trace.at")
    source = open_source(project.config)
    assert read(source, ["trace.id", "dt"]) == [{"trace.id": 5, "dt": str(DAY)}]
    assert source.fragments()[0].last_day == DAY


def test_otlp_from_the_sdk_is_a_row_for_each_span(project):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    tracer = TracerProvider(resource=Resource({"service.name": "shop"})).get_tracer("agent")
    attributes = {"gen_ai.usage.input_tokens": 12, "reasons": ["stop"], "cached": False}
    start = tracer.start_as_current_span
    with start("turn") as turn, start("chat", attributes=attributes) as chat:
        chat.add_event("gen_ai.choice", {"content": "Hi"})
    batches = [MessageToDict(encode_spans([span])) for span in (chat, turn)]
    write(project, "a.json", lines([*batches, {"resourceMetrics": []}]))
    child, root = read(open_source(project.config))
    assert (child["parentSpanId"], root["parentSpanId"]) == (root["spanId"], None)
    assert child["attributes"] == attributes
    assert child["events"][0]["attributes"] == {"content": "Hi"}
    assert root["resource"] == {"service.name": "shop"}


def test_a_langfuse_export_is_one_row(shared_data):
    [row] = specimen(str(shared_data / "langfuse")).to_pylist()
    assert "What is Langfuse?" in readable(row["trace"])


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ('{"text": "secret', "is cut off"),
        ('{"text": "secret",', "is cut off"),
        ('"secret"', "holds a value that is not an object"),
        ('{"resourceSpans": ["secret"]}', "has resourceSpans that"),
        ('{"secret":' + "[" * 1_000_000, "is nested too deeply"),
    ],
    ids=range(5),
)
def test_a_broken_line_is_named_and_not_quoted(project, small_blocks, bad, fault):
    path = write(project, "a.jsonl", f"{lines(rows(20))}\n{bad}\n{lines(rows(3))}")
    said = refusal(project)
    assert f"{path} as JSON: line 22 {fault}" in said
    assert "secret" not in said.replace(str(path), "")


def test_a_fault_in_pretty_json_is_named_by_its_own_line(project):
    write(project, "a.json", '[\n{"id": 1},\n{"id": oops}\n]')
    assert "line 3 " in refusal(project)


@pytest.mark.parametrize("spell", [json.dumps, lambda some: json.dumps(some, indent=1)])
def test_json_past_the_limit_is_refused(project, small_blocks, monkeypatch, spell):
    monkeypatch.setattr(json_files, "MOST_BYTES", 1000)
    write(project, "a.json", spell(rows(100)))
    assert "one row on each line" in refusal(project)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_half_written_file_stops_only_its_own_day(project, name):
    write(project, f"dt={DAY}/{name}", lines(rows(5)))
    path = write(project, f"dt={day(1)}/{name}", lines(rows(5, day(1))))
    path.write_bytes(path.read_bytes()[:-9])
    assert f"Not read: {path}" in project.cli("plan", "--date", DAY).stderr
    assert f"{path} as JSON" in project.cli("plan", "--date", day(1), code=2).stderr


def test_appended_lines_wait_for_the_next_listing(project):
    path = write(project, "a.jsonl", lines(rows(3)))
    source = open_source(project.config)
    with path.open("a") as file:
        file.write('{"id": "half')
    assert read(source) == rows(3)


def test_a_rewritten_file_is_never_read_as_the_listed_one(project):
    write(project, "a.jsonl", lines(rows(3)))
    source = open_source(project.config)
    source.fragments()
    write(project, "a.jsonl", lines(rows(4)[::-1]))
    with pytest.raises(LogsChanged):
        read(source)


def test_a_night_parses_only_new_files(calibrated, monkeypatch):
    for offset in (-2, -1):
        write(calibrated, f"{day(offset)}.jsonl", lines(rows(5, day(offset))))
    with one_run():
        calibrated.run(day=day(-1))
    write(calibrated, f"{DAY}.jsonl", lines(rows(5)))
    parsed = []
    monkeypatch.setattr(json_files, "parse_rows", lambda t: parsed.append(t) or parse_rows(t))
    days = calibrated.run("--catch-up", 1)["days"]
    assert {own["action"] for own in days} == {"published", "unchanged"}
    assert set(parsed) == {lines(rows(5)).encode()}


def test_outlines_are_kept_for_as_long_as_their_files(project):
    def outline(offset):
        with one_run():
            open_source(project.config, [day(offset)]).fragments()
        [record] = (project.folder / "store/outlines").iterdir()
        return record.read_text().count('"text"')

    old = write(project, f"dt={day(-5)}/a.jsonl", lines(rows(1, day(-5))))
    assert outline(-5) == 1
    write(project, f"dt={DAY}/a.jsonl", lines(rows(1)))
    assert outline(0) == 2
    old.unlink()
    write(project, f"dt={day(1)}/a.jsonl", lines(rows(1, day(1))))
    assert outline(1) == 2


def test_each_folder_is_listed_once(project, monkeypatch):
    for offset in (-5, 0):
        write(project, f"dt={day(offset)}/a.jsonl", lines(rows(1, day(offset))))
    listed = []
    monkeypatch.setattr(listing, "read_folder", lambda b, p: listed.append(p) or read_folder(b, p))
    open_source(project.config, [DAY])
    assert sorted(listed) == ["", f"dt={day(-5)}", f"dt={DAY}"]


def test_stored_outlines_follow_the_time_zone(project):
    write(project, "a.jsonl", lines(rows(2)))
    with one_run():
        open_source(project.config).fragments()
    project.set(logs__timezone="Pacific/Kiritimati")
    assert open_source(project.config).fragments()[0].first_day == DAY + timedelta(1)


def test_json_beside_parquet_is_no_rows_whichever_day_is_asked_for(project):
    project.write_logs(project.rows(3, day=day(-9)), f"dt={day(-9)}/a.parquet")
    write(project, f"dt={DAY}/raw.jsonl", lines(rows(5)))
    said = project.cli("plan", "--date", DAY)
    assert "raw.jsonl (it is JSON, not Parquet)" in said.stderr
    assert judgelib.plan(project.config, DAY).criteria[0].rows == 0
    project.set(logs__path="logs/**/*.jsonl")
    assert judgelib.plan(project.config, DAY).criteria[0].rows == 5


def test_parquet_that_is_only_named_json_stays_parquet(project):
    project.write_logs(3, "a.json")
    assert len(read(open_source(project.config))) == 3


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_specimen_is_spread_or_consecutive(project, suffix):
    frame = pl.DataFrame({"n": range(100)})
    path = write(project, f"a.{suffix}", "")
    frame.write_ndjson(path) if suffix == "jsonl" else frame.write_parquet(path)
    assert specimen(str(path), 4)["n"].to_pylist() == [0, 25, 50, 75]
    assert specimen(str(path), 4, consecutive=True)["n"].to_pylist() == [0, 1, 2, 3]


def test_files_with_no_rows_give_no_specimen(project):
    with pytest.raises(InputError, match="no rows"):
        specimen(str(write(project, "a.json", "[]")))
