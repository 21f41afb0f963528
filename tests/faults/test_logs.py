"""Logs that change, hide files, repeat ids, hold bad rows or come in unusual types."""

import io
import json
import os
import secrets
import threading
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from uuid import UUID

import boto3
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from moto.server import ThreadedMotoServer

import judgelib
from judgelib.cli import main
from tests.web.site import Labeller, serving

DAY = date(2027, 1, 1)
NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def write(project, name, content):
    """Text, or a dict of columns as Parquet."""
    path = project.folder / "logs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        pq.write_table(pa.table(content), path)
    return path


def planned_rows(project, day=DAY):
    return judgelib.plan(project.config, day).criteria[0].rows


def judge(project, day=DAY):
    """Each id's label."""
    project.run("--uncalibrated", day=day, code=4)
    return dict(project.verdicts(day).select("id", "label").rows())


def labelled_texts(project, ids):
    """The text that `labels import` finds in the logs for each id."""
    sheet, out = project.folder / "ids.csv", project.folder / "out.csv"
    pl.DataFrame({"id": ids}).with_columns(label=pl.lit("pass")).write_csv(sheet)
    project.cli("labels import", sheet)
    project.cli("labels export", out)
    return dict(pl.read_csv(out, infer_schema=False).select("id", "trace").rows())


# Files that change


def change_after_planning(project, change, engine="local"):
    """Change the logs between their keys and their calls, and run until the day is done."""
    pending = [change]
    options = judgelib.Options(placement=judgelib.Placement(engine=engine))
    with suppress(judgelib.Stopped):
        judgelib.backfill(
            project.config, DAY, DAY, options, confirm=lambda _: pending and pending.pop()()
        )
    project.run()


def assert_each_row_has_its_own_verdict(project, server, rows):
    expected = {id_: "BAD" not in text for id_, text in rows.select("id", "text").rows()}
    assert dict(project.verdicts().select("id", "passed").rows()) == expected
    assert server.calls == len(rows)


@pytest.mark.parametrize(
    ("how", "engine"),
    [
        *((how, "local") for how in ("rename", "in place", "disguised", "regroup", "merge")),
        pytest.param("rename", "ray", marks=pytest.mark.extra),
    ],
)
def test_a_file_that_changes_during_a_run_misleads_nothing(calibrated, server, how, engine):
    rows, path = calibrated.rows(60), calibrated.folder / "logs/part.parquet"
    options = {"compression": "uncompressed", "statistics": False, "row_group_size": 20}
    calibrated.write_logs(rows, **options)

    def change():
        before = path.stat()
        if how in ("rename", "merge"):
            calibrated.write_logs(rows.reverse(), "new.parquet", **options)
            new = path.with_name("new.parquet")
            new.replace(path) if how == "rename" else path.unlink()
        elif how == "disguised":  # the same inode, size and time
            content = path.read_bytes().replace(b"BAD answer", b"bad answer")
            path.write_bytes(content)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        else:
            with path.open("wb") as file:
                rows.reverse().write_parquet(file, **options if how == "in place" else {})

    change_after_planning(calibrated, change, engine)
    now = pl.read_parquet(calibrated.folder / "logs")
    assert_each_row_has_its_own_verdict(calibrated, server, now)
    if how == "disguised":  # no verdict on the new text was stored under the old text's key
        calibrated.write_logs(rows)
        calibrated.run()
        assert calibrated.overall()["n_passed"] == 48


def test_the_labelling_page_lists_the_logs_again(project):
    rows = project.write_logs(600)
    with serving(project.config) as url, Labeller(url, "a", criterion="good") as labeller:
        project.write_logs(rows.reverse()[:550], "merged.parquet")
        (project.folder / "logs/part.parquet").unlink()
        for id_ in rows["id"][50::25]:  # most are on pages that were not yet read
            assert labeller.look(item=id_) == id_
            assert f"answer {id_}." in labeller.page


# Table formats

TABLES = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-5f2b.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "path", ["", "t/data", f"t/data/dt={DAY}", "t/data/*/*.parquet", "*/data", "**/*.parquet"]
)
def test_a_path_inside_or_above_a_table_is_refused_with_the_fix(project, name, path):
    project.write_logs(3, f"t/data/dt={DAY}/part.parquet")
    write(project, f"t/{TABLES[name]}", "{}")
    project.set(logs__path=f"logs/{path}")
    said = project.cli("run", "--date", DAY, "--uncalibrated", code=2).stderr
    assert f"logs/t is a table in {name} format" in said
    assert ("export it" if name == "Hudi" else "Set logs.path to that folder") in said


@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_cannot_be_listed_is_never_read_as_plain_files(project, name):
    project.write_logs(3)
    write(project, TABLES[name], "{}")
    assert name in project.cli("run", "--date", DAY, "--uncalibrated", code=2).stderr


def test_logs_beside_a_table_or_a_folder_called_metadata_are_read(project):
    project.write_logs(3, "plain/export.parquet")
    project.write_logs(project.rows(2, start=5), "plain/metadata/export.parquet")
    project.write_logs(9, "t/part.parquet")
    write(project, f"t/{TABLES['Delta']}", "{}")
    project.set(logs__path="logs/**/export.parquet")
    assert planned_rows(project) == 5


# Files that are not read


@pytest.mark.parametrize(
    "name", ["a.parquet.zst", "a.2027.01", "a.json", "_a.parquet", ".a", "batch#1", "a\tb.parquet"]
)
def test_parquet_is_read_whatever_its_name(project, name):
    project.write_logs(3)
    project.write_logs(project.rows(2, start=5), name)
    assert planned_rows(project) == 5


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("b.jsonl", lambda path: path.write_text('{"id": 1}')),
        ("b.json.gz", lambda path: path.write_bytes(b"\x1f\x8b\x08\x00\x00")),
        ("README", lambda path: path.write_text("Logs.")),
        ("b.parquet", lambda path: path.touch()),
        ("b.parquet", lambda path: path.symlink_to("gone")),
        ("again", lambda path: path.symlink_to(".")),
        ("pipe", os.mkfifo),
        ("_late", lambda path: path.mkdir()),
        (".b.parquet.Xy12Zq", lambda path: path.write_text("PAR1 and no more")),
        ("dt=2027-01-09/b.parquet", lambda path: path.write_text("PAR1 and no more")),
        ("b", lambda path: path.with_name(os.fsdecode(b"b\xff.parquet")).write_text("PAR1")),
    ],
)
def test_whatever_is_not_read_is_named_every_night(calibrated, name, make):
    calibrated.write_logs(5)
    path = calibrated.folder / "logs" / name
    path.parent.mkdir(exist_ok=True)
    make(path)
    for _ in range(2):
        assert f"Not read: {path}" in calibrated.cli("run", "--date", DAY).stderr
        assert calibrated.overall()["n_rows"] == 5


def test_markers_and_work_in_progress_pass_in_silence(calibrated):
    calibrated.write_logs(5)
    for name in ("_metadata", "_temporary/0/a.parquet", "a.parquet.tmp", "a.parquet._COPYING_"):
        calibrated.write_logs(calibrated.rows(2, start=9), name)
    for name in ("_SUCCESS", ".part.parquet.crc", "_committed_17", "._part.parquet"):
        write(calibrated, name, "")
    assert "Not read" not in calibrated.cli("run", "--date", DAY).stderr
    assert calibrated.overall()["n_rows"] == 5


@pytest.mark.parametrize("name", ["_traces", ".staging"])
def test_a_hidden_folder_that_the_glob_names_is_read(project, name):
    project.write_logs(3, f"eu/{name}/a.parquet")
    project.set(logs__path=f"logs/*/{name}/*.parquet")
    assert planned_rows(project) == 3


def test_a_folder_with_no_parquet_is_refused(project):
    write(project, "a.csv", "id,at,text")
    assert "a.csv as Parquet" in project.cli("plan", code=2).stderr


# Damaged files


def write_days(project, *offsets, late_by=0):
    """Ten rows in each of these days' folders, of which one is `late_by` days older."""
    for day in (DAY + timedelta(offset) for offset in offsets):
        rows = [project.rows(1, day=day - timedelta(late_by), start=50), project.rows(9, day=day)]
        project.write_logs(pl.concat(rows), f"dt={day}/a.parquet")


def half_write(project, offset):
    return write(project, f"dt={DAY + timedelta(offset)}/b.parquet", "PAR1 and no more")


@pytest.mark.parametrize("offset", [-1, 1])
@pytest.mark.parametrize("time_type", [pl.Datetime("us", "UTC"), pl.String])
def test_a_day_goes_on_beside_another_days_half_written_file(calibrated, offset, time_type):
    late = calibrated.rows(1, day=DAY - timedelta(1))
    rows = pl.concat([calibrated.rows(99), late]).cast({"at": time_type})
    calibrated.write_logs(rows, f"dt={DAY}/a.parquet")
    path = half_write(calibrated, offset)
    for _ in range(2):
        said = calibrated.cli("run", "--date", DAY, "--catch-up", 0).stderr
        assert f"Not read: {path}" in said
        assert calibrated.overall()["n_rows"] == 99
    assert "answer" in labelled_texts(calibrated, [f"{DAY}-50"])[f"{DAY}-50"]


def test_a_damaged_file_holds_its_catch_up_day_alone_until_it_is_repaired(calibrated, server):
    before = DAY - timedelta(1)
    write_days(calibrated, -2, -1, 0)
    path = half_write(calibrated, -1)
    days = calibrated.run("--catch-up", 2, code=4)["days"]
    assert [day["action"] for day in days] == ["published", "held", "published"]
    assert str(path) in days[1]["note"]
    for command in (("run", "--date", before), ("plan", "--date", before)):
        assert str(path) in calibrated.cli(*command, code=2).stderr
    calibrated.write_logs(calibrated.rows(5, day=before, start=20), f"dt={before}/b.parquet")
    calibrated.run("--catch-up", 2)
    assert (calibrated.overall(day=before)["n_rows"], server.calls) == (15, 35)


@pytest.mark.parametrize("offset", [-1, 1])
def test_a_day_needs_the_next_folder_where_folders_are_cut_at_another_hour(calibrated, offset):
    write_days(calibrated, 0, late_by=offset)
    path = half_write(calibrated, offset)
    assert str(path) in calibrated.cli("run", "--date", DAY, code=2).stderr
    assert not (calibrated.store / f"metrics/dt={DAY}").exists()


# Copies of an id


def write_copy(project, name, word, at=NOON, **columns):
    write(project, name, {"id": ["a"], "at": [at], "text": [word]} | columns)


def assert_the_fine_copy_counts(project):
    assert judge(project) == {"a": "pass"}
    assert labelled_texts(project, ["a"]) == {"a": "fine"}


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("part-9.parquet", "part-10.parquet"),
        ("part.parquet", "part-1.parquet"),
        ("part.parquet.bak", "part.parquet"),
        ("hour=9/z.parquet", "hour=10/a.parquet"),
    ],
)
def test_of_copies_with_one_time_the_later_file_counts(project, earlier, later):
    write_copy(project, later, "fine")
    write_copy(project, earlier, "BAD")
    assert_the_fine_copy_counts(project)


def test_in_one_file_the_later_time_counts_and_then_the_later_row(project):
    times = [NOON, NOON, NOON - timedelta(seconds=1), None]
    write(
        project, "a.parquet", {"id": ["a"] * 4, "at": times, "text": ["BAD", "fine", "BAD", "BAD"]}
    )
    assert_the_fine_copy_counts(project)


def test_the_later_instant_counts_when_the_clocks_go_back(project):
    first = datetime(2026, 11, 1, 5, 50, tzinfo=UTC)  # 01:50 in New York, and then 01:10
    write_copy(project, "1.parquet", "fine", first + timedelta(minutes=20))
    write_copy(project, "2.parquet", "BAD", first)
    project.set(logs__timezone="America/New_York")
    assert judge(project, first.date()) == {"a": "pass"}


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ([9], [10]),
        ([2**62], [2**62 + 1]),
        ([9.5], ["10"]),
        ([-2], [Decimal("-1.5")]),
        ([None], [0]),
        (["v9"], ["v10"]),
        (["1.9"], ["1.10.1"]),
        ([NOON], [NOON + timedelta(microseconds=1)]),
        (["2027-01-01T13:00:00+02:00"], [NOON]),
    ],
    ids=str,
)
def test_the_version_outranks_the_time_and_the_file(project, older, newer):
    write_copy(project, "1.parquet", "fine", revision=newer)
    write_copy(project, "2.parquet", "BAD", NOON + timedelta(hours=1), revision=older)
    project.set(logs__version="revision")
    assert_the_fine_copy_counts(project)


def test_a_nanosecond_makes_a_copy_the_later_one(project):
    for n, word in enumerate(("fine", "BAD")):
        at = pa.array([1798804800 * 10**9 + 2 - n], pa.timestamp("ns", "+05:30"))
        write(project, f"{n}.parquet", {"id": ["a"], "at": at, "text": [word]})
    assert judge(project) == {"a": "pass"}


def test_a_misspelt_version_column_is_refused(project):
    write_copy(project, "1.parquet", "fine", revision=[1])
    project.set(logs__version="revison")
    assert "Did you mean 'revision'?" in project.cli("plan", "--date", DAY, code=2).stderr


def test_a_copy_on_another_day_counts_there_too(project):
    write_copy(project, "1.parquet", "BAD", NOON - timedelta(1))
    write_copy(project, "2.parquet", "fine")
    assert judge(project, DAY - timedelta(1)) == {"a": "fail"}
    assert_the_fine_copy_counts(project)


def test_an_audit_shows_the_copy_that_was_judged_and_not_a_later_one(calibrated):
    rows = calibrated.write_logs(20, "1.parquet")
    calibrated.run()
    calibrated.write_logs(rows.with_columns(text=pl.lit("edited since")), "2.parquet")
    sheet = calibrated.folder / "audit.csv"
    calibrated.cli("labels sample", "--date", DAY, "--size", 20, "--out", sheet)
    assert sorted(pl.read_csv(sheet)["trace"]) == sorted(rows["text"])


# Times


def write_times(project, times):
    ids = [f"row-{n}" for n in range(len(times))]
    write(project, "a.parquet", {"id": ids, "at": times, "text": ids})


@pytest.mark.parametrize(
    "times",
    [
        ["2027-01-01T12:00:00Z"] * 40 + [bad]
        for bad in ("01/02/2027", "2027-02-30T00:00:00Z", "0001-01-01T00:00:00Z", "N/A", None)
    ]
    + [[int(NOON.timestamp())] * 40 + [bad] for bad in (0, -1, 46388, 2**63 - 1, 20271399)]
    + [[NOON.timestamp()] * 40 + [bad] for bad in (float("nan"), float("inf"))]
    + [[NOON] * 40 + [datetime(year, 1, 1, tzinfo=UTC)] for year in (1, 1970, 9999)]
    + [pa.array([1798804800_000] * 40 + [2**63 - 1], pa.timestamp("ms", "Asia/Tokyo"))]
    + [[b"2027-01-01"] * 40 + [b"\xff"], pa.array([b"2027-01-01"] * 40 + [b"\xff"]).view("string")],
    ids=count(),
)
def test_a_row_that_cannot_be_dated_is_left_out_alone(calibrated, times):
    write_times(calibrated, times)
    [day] = calibrated.run()["days"]
    assert (day["n_rows"], day["without_time"]) == (40, 1)


@pytest.mark.parametrize("value", ["01/02/2027", "46388", 46388, 99990101120000])
def test_a_column_of_such_times_is_refused(calibrated, value):
    write_times(calibrated, [value] * 5)
    error = calibrated.cli("run", "--date", DAY, code=2).stderr
    assert str(value) in error and "a.parquet" in error


@pytest.mark.parametrize(
    ("layout", "kind"),
    [
        *((f"%Y%m%d{clock}", int) for clock in ("%H", "%H%M", "%H%M%S", "%H%M%S999")),
        ("%Y%m%d%H%M%S", str),
        ("%Y%m%d%H%M%S", float),
        ("%Y%m%d%H%M%S", Decimal),
        ("%Y%m%dT%H%M%SZ", str),
        ("%Y-%m-%d %H:%M:%S +0000 UTC", str),
    ],
)
def test_a_time_written_as_its_digits_is_read(project, layout, kind):
    first = datetime(2026, 12, 31, 15, tzinfo=UTC)  # midnight in Tokyo
    for n, seconds in enumerate((-1, 0, 86_399, 86_400)):
        at = kind((first + timedelta(seconds=seconds)).strftime(layout))
        write(project, f"{n}.parquet", {"id": [n], "at": [at], "text": [f"text {n}"]})
    project.set(logs__timezone="Asia/Tokyo")
    assert judge(project).keys() == {"1", "2"}


@pytest.mark.parametrize(
    "stored",
    [
        *(
            pa.array([NOON] * 2, pa.timestamp(unit, zone))
            for unit, zone in zip(
                ("s", "ms", "us", "ns"), ("+05:30", "-03:30", "UTC+05:45", "Z"), strict=True
            )
        ),
        pa.array([1798804800 * 10**9] * 2, pa.timestamp("ns")),
        pa.array([DAY] * 2, pa.date64()),
        pa.array([NOON.isoformat()] * 2, pa.string_view()),
        pa.array([NOON.isoformat().encode()] * 2, pa.binary_view()),
        pa.array([NOON] * 2).dictionary_encode(),
        pa.array([Decimal("1798804800.25")] * 2, pa.decimal128(20, 2)),
        pa.array([Decimal("1798804800.25")] * 2, pa.decimal256(50, 2)),
        pa.array([1798804800] * 2, pa.uint32()),
    ],
    ids=lambda array: str(array.type),
)
def test_a_time_of_any_type_and_zone_is_read(project, stored):
    write_times(project, stored)
    write(project, "b.parquet", {"id": ["x"], "at": stored[:1], "text": ["some words"]})
    assert planned_rows(project) == 3
    assert judgelib.init(project.folder / "logs", project.folder / "new.yaml").latest_day == DAY
    assert labelled_texts(project, ["row-1"]) == {"row-1": "row-1"}


# Types

WORDS = [f"word{n}" for n in range(8)]
VIEW = pa.string_view()
FLAT = [
    *(pa.array(WORDS, kind) for kind in (VIEW, pa.large_string(), pa.json_(), pa.json_(VIEW))),
    *(pa.array(WORDS, kind) for kind in (pa.binary_view(), pa.large_binary(), pa.binary(5))),
    pa.array(WORDS).dictionary_encode(),
    pa.array([word.encode() + b"\xff" * (word == "word3") for word in WORDS]).view("string"),
    *(
        pa.array(map(Decimal, range(8)), kind(9, 2))
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    ),
    pa.array(np.arange(8, dtype=np.float16)),
    pa.array([2**64 - 1 - n for n in range(8)], pa.uint64()),
    pa.array([UUID(int=n).bytes for n in range(8)], pa.uuid()),
    *(
        pa.array([n * 10**9 for n in range(8)], kind)
        for kind in (pa.duration("ns"), pa.time64("ns"), pa.timestamp("ns", "+05:30"))
    ),
]
NESTED = [
    *(
        pa.array([[word] for word in WORDS], kind(inner))
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
        for inner in (VIEW, pa.dictionary(pa.int8(), pa.string()))
    ),
    pa.array([[word] for word in WORDS], pa.list_(VIEW, 1)),
    pa.array([[("k", word)] for word in WORDS], pa.map_(VIEW, VIEW)),
    pa.array([{"k": [word]} for word in WORDS], pa.struct({"k": pa.list_view(VIEW)})),
    pa.StructArray.from_arrays([pa.array(WORDS, pa.json_(VIEW))], ["k"]),
]
TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(16.0).reshape(8, 2))


@pytest.mark.parametrize("values", FLAT, ids=lambda array: str(array.type))
def test_any_flat_type_is_an_id_a_segment_a_cluster_a_version_and_a_text(project, values):
    for name in "ab":
        write(project, f"{name}.parquet", {"id": values, "at": [NOON] * 8, "text": values})
    project.set(logs__segments=["text"], logs__cluster="text", logs__version="text")
    project.set(sample={"rows": 3})
    assert len(judge(project)) == 3
    assert project.metrics()["n_rows"].to_list() == [8] + [1] * 8
    project.set(sample="all")
    assert list(judge(project).values()) == ["pass"] * 8


@pytest.mark.parametrize("values", NESTED, ids=lambda array: str(array.type))
def test_any_nested_type_is_a_text(project, server, values):
    write(project, "a.parquet", {"id": WORDS, "at": [NOON] * 8, "text": values})
    project.set(sample={"rows": 3})
    ids = list(judge(project))
    shown = " ".join(request.trace for request in server.requests)
    assert sorted(ids) == [word for word in WORDS if word in shown]
    assert all(id_ in text for id_, text in labelled_texts(project, ids).items())
    project.set(logs__segments=["text"])
    assert "is nested" in project.cli("plan", "--date", DAY, code=2).stderr


@pytest.mark.parametrize("kind", [pa.list_view, pa.large_list_view])
def test_list_views_keep_their_nulls_and_lengths(project, kind):
    lists = [["first"], None, [], ["second", "BAD"], None, ["third"], None]
    text = pa.array(lists, kind(VIEW))
    write(project, "a.parquet", {"id": range(7), "at": [NOON] * 7, "text": text})
    labels = {id_: label for id_, label in judge(project).items() if id_ != "2" and label}
    assert labels == {"0": "pass", "3": "fail", "5": "pass"}


def test_init_copes_with_every_type_at_once(project):
    others = {f"c{n}": values for n, values in enumerate([*FLAT, *NESTED, TENSORS])}
    write(project, "a.parquet", {"id": WORDS, "at": [NOON] * 8, "answer": FLAT[0]} | others)
    found = judgelib.init(project.folder / "logs", project.folder / "new.yaml")
    assert (found.id, found.time, "answer" in found.text) == ("id", "at", True)


# Object stores, on loopback


@pytest.fixture
def bucket(monkeypatch):
    """A new name, since a process keeps the client of each bucket."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return f"b{secrets.token_hex(6)}"


def use_s3(monkeypatch, url):
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")


@pytest.fixture
def s3(bucket, monkeypatch):
    """A function that stores rows or bytes in a simulated S3."""
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    use_s3(monkeypatch, f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
    client = boto3.Session(region_name="us-east-1").client("s3")
    client.create_bucket(Bucket=bucket)

    def put(key, content):
        if isinstance(content, pl.DataFrame):
            content.write_parquet(file := io.BytesIO())
            content = file.getvalue()
        client.put_object(Bucket=bucket, Key=key, Body=content)

    yield put
    moto.stop()


def test_an_object_that_changes_during_a_run_misleads_nothing(calibrated, server, bucket, s3):
    rows = calibrated.rows(60)
    s3("logs/a.parquet", rows)
    calibrated.set(logs__path=f"s3://{bucket}/logs")
    change_after_planning(calibrated, lambda: s3("logs/a.parquet", rows.reverse()))
    assert_each_row_has_its_own_verdict(calibrated, server, rows)


def test_objects_are_read_by_content_and_the_rest_are_named(calibrated, bucket, s3):
    for key in ("logs/", "logs/eu/", "logs/eu_$folder$", "logs/_SUCCESS"):
        s3(key, b"")
    s3("logs/eu/a #1%20.bin", calibrated.rows(5))
    s3("logs/b.csv", b"id,at,text")
    calibrated.set(logs__path=f"s3://{bucket}/logs")
    said = calibrated.cli("run", "--date", DAY).stderr
    assert f"Not read: s3://{bucket}/logs/b.csv (it is CSV, not Parquet)." in said
    assert calibrated.overall()["n_rows"] == 5


@pytest.mark.parametrize("name", TABLES)
def test_a_partition_of_a_table_on_s3_is_refused(project, bucket, s3, name):
    s3(f"t/data/dt={DAY}/a.parquet", project.rows(5))
    s3(f"t/{TABLES[name]}", b"{}")
    project.set(logs__path=f"s3://{bucket}/t/data/dt={DAY}")
    assert name in project.cli("plan", "--date", DAY, code=2).stderr


def test_aws_profile_gives_the_keys_and_the_endpoint(project, bucket, s3, monkeypatch):
    s3("logs/a.parquet", project.rows(5))
    settings = f"endpoint_url={os.environ['AWS_ENDPOINT_URL']}\nregion=us-east-1\n"
    keys = "aws_access_key_id=key\naws_secret_access_key=secret\n"
    (project.folder / "aws").write_text(f"[profile nightly]\n{settings}{keys}")
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(project.folder / "aws"))
    monkeypatch.setenv("AWS_PROFILE", "misspelt")
    project.set(logs__path=f"s3://{bucket}/logs")
    assert "AWS_PROFILE=misspelt" in project.cli("plan", code=2).stderr
    monkeypatch.setenv("AWS_PROFILE", "nightly")
    assert planned_rows(project) == 5


@pytest.mark.parametrize("key", ["logs__path", "store"])
@pytest.mark.parametrize(
    ("status", "reason", "code"),
    [
        (301, "PermanentRedirect", 2),
        (400, "AuthorizationHeaderMalformed", 2),
        (400, "RequestTimeout", 3),
    ],
)
def test_a_wrong_region_is_not_retried(project, bucket, monkeypatch, key, status, reason, code):
    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"<Error>\n<Code>{reason}</Code></Error>".encode())

        do_HEAD = do_PUT = do_GET

    project.write_logs(5)
    project.set(**{key: f"s3://{bucket}"})
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusal) as refusing:
        threading.Thread(target=refusing.serve_forever, args=(0.01,), daemon=True).start()
        use_s3(monkeypatch, f"http://127.0.0.1:{refusing.server_port}")
        said = project.cli("plan", "--date", DAY, code=code).stderr
        refusing.shutdown()
    assert ("AWS_REGION" in said) == (code == 2)


@pytest.mark.parametrize(
    ("scheme", "variables"),
    [
        ("az", {}),
        ("gs", {"GOOGLE_SERVICE_ACCOUNT": "absent.json"}),
        ("gs", {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps("hunter2")}),
    ],
)
def test_an_unusable_account_is_not_retried(project, bucket, monkeypatch, scheme, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    project.set(store=f"{scheme}://{bucket}/store")
    said = project.cli("run", "--uncalibrated", code=2).stderr
    assert bucket in said and "hunter2" not in said


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/logs",
        "s3://key:hunter2/more@bucket/logs",
        "s3://hunter2@bucket/logs",
        "az://container/logs?sv=2026&sig=hunter2",
        "https://user:hunter2@127.0.0.1/logs",
    ],
)
def test_a_secret_in_a_location_is_never_repeated(project, bucket, url):
    project.write_logs(5)
    out = str(project.folder / "new.yaml")
    results = [CliRunner().invoke(main, ["init", url, "--out", out])]
    for change in ({"logs__path": url}, {"logs__path": "logs", "store": url}):
        project.set(**change)
        results += [project.cli(command, code=2) for command in ("run", "plan", "labels status")]
    assert all(r.exit_code == 2 and "hunter2" not in r.output for r in results)
    assert not project.stored_files()
