import json
from datetime import UTC, date, datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import judgelib
from judgelib.config.logs import Logs
from judgelib.errors import LogsChanged
from judgelib.logs.index import as_names
from judgelib.logs.listing import list_logs
from judgelib.logs.reading import BATCH_BYTES, read_rows
from judgelib.logs.source import numbered
from judgelib.logs.survey import survey
from judgelib.logs.times import local_times

DAY = date(2027, 1, 1)
TOKYO = Logs(path="?", id="id", time="at", timezone="Asia/Tokyo")
# In Tokyo, the last second of 31 December, the first and last of 1 January, and the next.
EDGES = [
    datetime(2026, 12, 31, 15, tzinfo=UTC) + timedelta(seconds=s) for s in (-1, 0, 86_399, 86_400)
]


def planned_rows(project, day=DAY):
    return judgelib.plan(project.config, day).criteria[0].rows


@pytest.mark.parametrize(
    "stored",
    [
        pa.array(EDGES),
        pa.array(EDGES, pa.timestamp("ns", "America/New_York")),
        pa.array([t.replace(tzinfo=None) for t in EDGES], pa.timestamp("ms")),
        *(pa.array([int(t.timestamp()) * 10**power for t in EDGES]) for power in (0, 3, 6, 9)),
        pa.array([t.timestamp() for t in EDGES]),
        pa.array([str(int(t.timestamp())) for t in EDGES]),
        pa.array([f"{t:%Y-%m-%dT%H:%M:%S}.000Z" for t in EDGES]),
        pa.array([f" {t:%Y/%m/%d %H:%M:%S} " for t in EDGES]),
        pa.array([t.astimezone(ZoneInfo("America/St_Johns")).isoformat().encode() for t in EDGES]),
        pa.array([date(2026, 12, 31), DAY, DAY, date(2027, 1, 2)]),
        pa.array([20261231, 20270101, 20270101, 20270102]),
        pa.array(["2026-12-31", "2027-1-1", "2027-01-01", "2027-01-02"]).dictionary_encode(),
    ],
    ids=lambda array: f"{array.type}-{array[1]}",
)
@pytest.mark.parametrize("group_rows", [1, 4])
def test_the_day_is_cut_in_the_logs_timezone(project, stored, group_rows):
    (project.folder / "logs").mkdir()
    table = pa.table({"id": list("abcd"), "at": stored, "text": list("abcd")})
    pq.write_table(table, project.folder / "logs/a.parquet", row_group_size=group_rows)
    project.set(logs__timezone="Asia/Tokyo")
    project.run("--uncalibrated", code=4)
    assert sorted(project.verdicts()["id"]) == ["b", "c"]


def test_int96_times_and_the_zone_of_naive_times(project):
    (project.folder / "logs").mkdir()
    times = pa.array(
        [t.replace(tzinfo=None) for t in EDGES] + [datetime.fromisoformat("9999-12-31")]
    )
    table = pa.table({"id": list("abcde"), "at": times, "text": list("abcde")})
    pq.write_table(table, project.folder / "logs/a.parquet", use_deprecated_int96_timestamps=True)
    project.set(logs__timezone="Asia/Tokyo")
    project.run("--uncalibrated", code=4)
    assert sorted(project.verdicts()["id"]) == ["b", "c"]
    project.set(logs__naive_timezone="Asia/Tokyo")
    project.run("--uncalibrated", code=4)
    assert sorted(project.verdicts()["id"]) == ["c", "d"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(10**9, 4 * 10**9), st.sampled_from(["UTC", "Asia/Kathmandu", "America/Denver"]))
def test_any_iso_time_is_read_as_its_instant(seconds, zone):
    moment = datetime.fromtimestamp(seconds, ZoneInfo(zone))
    expected = moment.astimezone(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None)
    assert local_times(pl.Series([moment.isoformat()]), TOKYO)[0] == expected


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text() | st.from_regex(r"\d{1,4}-\d\d-\d\d \d\d:\d\d\+\d\d"), min_size=1))
def test_no_text_keeps_the_other_rows_from_being_dated(texts):
    assert local_times(pl.Series([*texts, "2027-01-01"]), TOKYO)[-1].date() == DAY


_NUMBERS = st.builds(
    lambda start, rest, digits: int(f"{start}{rest:020}"[:digits]),
    st.sampled_from(["17988", "2027010", "2026123", "20", "0", "-1"]),
    st.integers(0, 10**20 - 1),
    st.sampled_from([2, 8, 10, 12, 13, 14, 16, 17, 19]),
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(_NUMBERS, min_size=1, max_size=3))
def test_a_footer_never_rules_out_the_day_of_one_of_its_rows(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("logs") / "a.parquet"
    pq.write_table(pa.table({"at": numbers}), path)
    [group] = survey(list_logs(str(path)).files, TOKYO).fragments
    assert all(map(group.may_hold, local_times(pl.Series(numbers), TOKYO).drop_nulls().dt.date()))


def test_a_local_file_has_the_tag_by_which_stored_days_know_it(project):
    project.write_logs(1)
    [file] = list_logs(project.config.logs.path).files
    assert file.entry.tag == file.bucket.stat(file.entry.path).tag


def test_no_batch_is_given_once_a_file_is_rewritten_in_place(project):
    rows = project.write_logs(20_000)
    logs = project.config.logs
    wide = rows.with_columns(pl.col("text").str.pad_end(1000, "x"))
    project.write_logs(wide)
    batches = read_rows(numbered(survey(list_logs(logs.path).files, logs).fragments), ["text"])
    next(batches)
    with (project.folder / "logs/part.parquet").open("r+b") as file:
        wide.reverse().write_parquet(file)
    with pytest.raises(LogsChanged):
        next(batches)


def results(project, first, last=DAY):
    record = judgelib.backfill(project.config, first, last, judgelib.Options(uncalibrated=True))
    return {result.date: result for result in record.days}


def test_ids_differ_by_what_is_judged_and_by_segment(project):
    rows = project.write_logs(project.rows(5).with_columns(unused=pl.lit(1)), "1.parquet")
    project.write_logs(rows.with_columns(unused=pl.lit(2)), "2.parquet")
    project.write_logs(rows[:2].with_columns(text=pl.lit("other")), "3.parquet")
    project.write_logs(rows[1:3].with_columns(product=pl.lit("z")), "4.parquet")
    project.set(logs__segments=["product"])
    result = results(project, DAY)[DAY]
    assert (result.duplicate_ids, result.differing_ids) == (9, 3)


def test_rows_without_a_time_are_counted_for_each_day_whatever_the_job(project):
    before = DAY - timedelta(1)
    rows = pl.concat([project.rows(10, day=before), project.rows(10)])
    at = pl.when(~pl.int_range(20).is_in([3, 4, 15])).then("at")
    project.write_logs(rows.with_columns(at=at), row_group_size=10)
    for first in before, DAY:
        project.set(store=f"store-{first}")
        found = results(project, first)
        assert [result.without_time for result in found.values()] == [2, 1][-len(found) :]
        assert found[DAY].left_out == [f"id '{DAY}-5' in {project.folder}/logs/part.parquet"]
        [record] = project.folder.glob(f"store-{first}/tallies/good/*/dt={DAY}/*.json")
        assert json.loads(record.read_text())["without_time_share"] == 0.1


def test_ids_read_the_same_from_any_type():
    assert {as_names(pl.Series([value]))[0] for value in (7, 7.0, " 7", b"7")} == {"7"}
    assert as_names(pl.Series([UUID(int=5).bytes]))[0] == str(UUID(int=5))


@pytest.mark.parametrize(
    ("path", "rows"),
    [
        ("logs", 7),
        ("logs/a [1].parquet", 1),
        ("logs/*.parquet", 1),
        ("logs/**/*.parquet", 3),
        ("logs/x*/", 6),
        ("logs/*/deep", 4),
    ],
)
def test_a_path_is_a_file_a_folder_or_a_glob(project, path, rows):
    for count, name in ((1, "a [1].parquet"), (2, "x y%20/b.parquet"), (4, "x y%20/deep/000_0")):
        project.write_logs(project.rows(count, start=10 * count), name)
    project.set(logs__path=path)
    assert planned_rows(project) == rows


def test_leftovers_and_empty_files_are_passed_over(project):
    rows = project.write_logs(3)
    project.write_logs(rows.clear().select("id"), "no_rows.parquet")
    project.write_logs(project.rows(5, start=9), "_temporary/0/part.parquet")
    for name, content in (("_SUCCESS", "x"), (".a.crc", "x"), ("notes.md", "x"), ("0.parquet", "")):
        (project.folder / "logs" / name).write_text(content)
    assert planned_rows(project) == 3


def test_folders_act_as_columns_and_rule_out_other_days(project):
    project.write_logs(project.rows(3).drop("at", "product"), "dt=2027-01-01/shop=a%2Fb/p.parquet")
    for other in ("2026-12-31", "2027-01-02"):
        (project.folder / f"logs/dt={other}").mkdir()
        (project.folder / f"logs/dt={other}/p.parquet").write_text("never opened")
    project.set(logs__time="dt", logs__segments=["shop"])
    project.run("--uncalibrated", code=4)
    assert project.metrics().select("segment", "n_rows").rows() == [("all", 3), ("a/b", 3)]


def test_a_late_row_in_a_later_folder_still_counts(project):
    project.write_logs(3, "dt=2027-01-01/p.parquet")
    project.write_logs(project.rows(2, start=9), "dt=2027-01-06/p.parquet")
    (project.folder / "logs/dt=2026-12-20").mkdir()
    (project.folder / "logs/dt=2026-12-20/p.parquet").write_text("never opened")
    assert planned_rows(project) == 5


def test_row_groups_of_other_days_are_not_read(project):
    days = [project.rows(10, day=DAY + timedelta(n)) for n in range(-2, 3)]
    project.write_logs(pl.concat(days), row_group_size=10)
    logs = project.config.logs
    assert [group.index for group in survey(list_logs(logs.path).files, logs, [DAY]).fragments] == [
        2
    ]


def test_one_huge_row_group_is_read_in_bounded_batches(project):
    rows = project.rows(4000).with_columns(pl.col("text").str.pad_end(10_000, "x"))
    project.write_logs(rows, row_group_size=4000)
    logs = project.config.logs
    batches = list(
        read_rows(numbered(survey(list_logs(logs.path).files, logs).fragments), ["text"])
    )
    assert sum(batch.table.num_rows for batch in batches) == 4000
    assert max(batch.table.nbytes for batch in batches) < 2 * BATCH_BYTES


def test_schemas_may_differ_between_files(project):
    old = project.rows(2).with_columns(id=pl.Series([1, 2]), text=pl.col("text").cast(pl.Binary))
    project.write_logs(old.drop("product"), "old.parquet")
    new = project.rows(1, start=5).with_columns(meta=pl.struct(shop=pl.lit("x")), hint=pl.lit("!"))
    project.write_logs(new, "new.parquet")
    template = "{{ text }}{{ hint | default('') }}"
    project.set(logs__segments=["meta.shop"], criteria__good__input=template)
    project.run("--uncalibrated", code=4)
    assert project.metrics().select("segment", "n_judged").rows() == [
        ("all", 3),
        ("(none)", 2),
        ("x", 1),
    ]


def test_a_file_without_the_text_column_is_refused(project):
    project.write_logs(2)
    project.write_logs(project.rows(2, start=5).rename({"text": "txt"}), "renamed.parquet")
    assert "renamed.parquet" in project.cli("plan", "--date", DAY, code=2).stderr


def test_each_public_parquet_file_is_read_as_pyarrow_counts_it(project, shared_data):
    project.set(logs__time="dt", logs__id="dt")
    for path in sorted((shared_data / "parquet_testing").glob("*.parquet")):
        link = project.folder / "logs/dt=2027-01-01/p.parquet"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.write_bytes(path.read_bytes())
        logs = project.config.logs
        batches = list(
            read_rows(numbered(survey(list_logs(logs.path).files, logs).fragments), None)
        )
        assert sum(b.table.num_rows for b in batches) == pq.read_metadata(path).num_rows
        columns = " ".join(f'{{{{ row["{name}"] }}}}' for name in pq.read_schema(path).names)
        project.set(criteria__good__input=columns)
        if path.name in ("int96_from_spark.parquet", "nested_structs.rust.parquet"):
            # All rows share an id here, so the one with a value out of range may be the only one.
            assert "out of range" in project.cli("plan", "--date", DAY, code=2).stderr
        else:
            assert planned_rows(project) == 1  # every row has the same id
