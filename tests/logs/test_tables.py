import json
import os
import pickle
import select
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import WriterProperties, write_deltalake
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import StringType

import judgelib
from judgelib.errors import InputError, LogsChanged
from judgelib.logs import few_rows
from judgelib.logs.files import read_batches
from judgelib.logs.opening import one_run, open_source
from judgelib.logs.reading import read_rows
from judgelib.logs.source import fingerprint, numbered
from judgelib.logs.specimen import specimen
from judgelib.logs.tables import source as table_logs
from judgelib.logs.tables.files import TableFile
from tests.conftest import DAY, day
from tests.deploy.rig import BUCKET
from tests.logs.lakes import Delta, Iceberg
from tests.store.test_s3 import ROOT, s3  # noqa: F401


@pytest.fixture(params=[Delta, Iceberg])
def lake(request, project):
    return request.param(project.folder / "logs")


@pytest.fixture
def delta(project):
    return Delta(project.folder / "logs")


@pytest.fixture
def iceberg(project):
    return Iceberg(project.folder / "logs")


def rows(*ids, on=DAY, **more):
    at = datetime(on.year, on.month, on.day, 12, tzinfo=UTC)
    return pa.Table.from_pylist([{"id": n, "at": at, "text": f"Answer {n}."} | more for n in ids])


def read(project, columns=None, days=()):
    batches = read_rows(numbered(open_source(project.config, days).fragments()), columns)
    found = [row for _, table in batches for row in table.to_pylist()]
    return sorted(found, key=lambda row: row.get("id", 0))


def ids(project, days=()):
    return [row["id"] for row in read(project, ["id"], days)]


def refusal(project):
    return project.cli("plan", "--date", DAY, code=2).stderr


def test_a_table_through_a_delete_a_compaction_and_an_overwrite(calibrated, server, lake):
    def night(*options):
        [result] = calibrated.run(*options)["days"]
        return result["action"], calibrated.overall()["n_rows"], server.calls

    lake.append(rows(*range(20)))
    lake.append(rows(*range(20, 40)))
    assert night() == ("published", 40, 40)
    lake.append(rows(99, on=day(1)))
    assert night() == ("unchanged", 40, 40)
    lake.delete("id = 3")
    assert night() == ("published", 39, 40)
    lake.compact()
    assert night() == ("published", 39, 40)
    lake.overwrite(rows(0, 50))
    assert night("--replace") == ("published", 2, 41)


def test_the_copy_of_the_later_commit_counts(project, lake):
    for number in range(6):
        lake.append(rows(1, text="fine" if number == 5 else "BAD"))
    project.run("--uncalibrated", code=4)
    assert project.verdicts()["label"].to_list() == ["pass"]


def test_a_file_that_statistics_rule_out_is_never_opened(project, lake):
    lake.append(rows(1, on=day(-1)))
    [other] = lake.folder.rglob("*.parquet")
    other.write_text("PAR1 and no more")
    lake.append(rows(2))
    assert ids(project, [DAY]) == [2]


def test_a_run_keeps_to_one_snapshot(project, lake):
    lake.append(rows(1, 2))
    with one_run():
        assert ids(project) == [1, 2]
        lake.overwrite(rows(3))
        assert ids(project) == [1, 2]
    assert ids(project) == [3]


def test_a_run_moves_on_from_a_snapshot_that_was_vacuumed(project, delta):
    delta.append(rows(1, 2))
    with one_run():
        fragments = open_source(project.config).fragments()
        delta.overwrite(rows(3))
        delta.table.vacuum(0, dry_run=False, enforce_retention_duration=False)
        with pytest.raises(LogsChanged):
            list(read_rows(fragments, ["id"]))
        assert ids(project) == [3]


@pytest.mark.parametrize("how", ["delta", "positions", "vector"])
def test_rows_that_are_marked_deleted_are_gone_and_change_the_fingerprint(
    project, how, monkeypatch
):
    folder, some = project.folder / "logs", rows(*range(10), place="a b:%")
    if how == "delta":
        lake = Delta(
            folder,
            partition_by=["place"],
            configuration={"delta.enableDeletionVectors": "true"},
            writer_properties=WriterProperties(max_row_group_size=3),
        )
    else:
        lake = Iceberg(folder)
        lake.create(some.schema, **{"write.parquet.row-group-limit": "3"})
    lake.append(some)
    before = fingerprint(open_source(project.config).fragments(), DAY)
    assert open_source(project.config).is_unchanged(DAY, before)
    lake.mark_deleted([0, 3, 4, 5, 7], *[how] * (how != "delta"))
    assert ids(project) == [1, 2, 6, 8, 9]
    assert not open_source(project.config).is_unchanged(DAY, before)
    fragments = numbered(open_source(project.config).fragments())
    monkeypatch.setattr(few_rows, "_SPARSE", 1)
    wanted = pl.Series([1, 3, 4]).to_numpy()
    for some in fragments, few_rows.narrowed(fragments, wanted):
        [(_, found)] = read_rows(some, ["id"], wanted)
        assert found["id"].to_pylist() == [2, 8, 9]
    if how != "vector":  # the library's own reading
        own = pa.table(lake.table.scan()) if how == "delta" else lake.table.scan().to_arrow()
        assert sorted(own["id"].to_pylist()) == ids(project)


def test_equality_deletes_are_refused_where_they_apply(project, iceberg):
    iceberg.append(rows(1, 2))
    iceberg.mark_deleted([0], "equality")
    iceberg.append(rows(3, on=day(1)))
    assert "equality deletes" in refusal(project)
    assert ids(project, [day(1)]) == [3]


def test_files_outside_a_table_are_told_apart_by_their_folders(project, iceberg):
    paths = [project.folder / f"h={n}/data.parquet" for n in (1, 2)]
    for number, path in enumerate(paths, 1):
        path.parent.mkdir()
        pq.write_table(rows(number), path)
    table = iceberg.create(rows(1).schema)
    table.add_files([str(paths[0])])
    before = fingerprint(open_source(project.config).fragments(), DAY)
    table.delete("id = 1")
    table.add_files([str(paths[1])])
    assert not open_source(project.config).is_unchanged(DAY, before)
    table.add_files([str(paths[0])])
    assert ids(project) == [1, 2]


def test_delta_files_with_absolute_paths_are_told_apart(project, delta):
    delta.append(rows(0))
    [added] = delta.actions("add")
    for number in (1, 2):
        (path := project.folder / f"h={number}/data.parquet").parent.mkdir()
        pq.write_table(rows(number), path)
        delta.commit({"add": added | {"path": path.as_uri(), "size": path.stat().st_size}})
    assert ids(project) == [0, 1, 2]


def test_of_a_struct_only_the_field_in_use_is_read(project, lake, monkeypatch):
    def recording(parquet, fragments, columns, count):
        asked.extend(columns)
        return read_batches(parquet, fragments, columns, count)

    lake.append(rows(1, meta={"user": {"plan": "pro", "n": 1}, "attrs": '{"k": 2}', "big": "x"}))
    asked = []
    monkeypatch.setattr(TableFile.read, "__defaults__", (recording,))
    found = read(project, ["meta.user.plan", "meta.attrs.k"])
    assert found == [{"meta.user.plan": "pro", "meta.attrs.k": 2}]
    assert sorted(asked) == ["meta.attrs", "meta.user.plan"]


def test_a_task_reads_a_table_without_its_library(project, lake):
    lake.append(rows(1, 2))
    script = (
        "import pickle, sys; [f] = pickle.load(sys.stdin.buffer)\n"
        "print(len(next(f.file.read([f], None))), {'deltalake', 'pyiceberg'} & set(sys.modules))"
    )
    sent = pickle.dumps(open_source(project.config).fragments())
    assert subprocess.check_output([sys.executable, "-c", script], input=sent) == b"2 set()\n"


NESTED = {"meta": {"plan": "pro", "n": 1}, "turns": [{"role": "user", "content": "Hi"}]}


@pytest.mark.parametrize("mode", ["none", "name", "id"])
def test_delta_columns_have_their_names_and_types(project, delta, mode):
    some = rows(1, 2, dt=DAY, shard=7, **NESTED)
    some = pa.concat_tables([some, some.schema.empty_table().from_pylist([{"id": 3}], some.schema)])
    tags = pa.array([[("k", {"v": 1})]] * 3, pa.map_(pa.string(), pa.struct({"v": pa.int64()})))
    some = some.append_column("tags", tags)
    configuration = {"delta.columnMapping.mode": mode} if mode != "none" else None
    write_deltalake(delta.folder, some, partition_by=["dt", "shard"], configuration=configuration)
    assert read(project) == some.to_pylist()
    assert read(project, ["id", "meta.plan"])[0] == {"id": 1, "meta.plan": "pro"}
    assert sorted(row["shard"] or 0 for row in read(project, ["shard"])) == [0, 7, 7]


def test_a_delta_partition_may_be_the_time(project, delta):
    write_deltalake(delta.folder, rows(1, dt=DAY), partition_by=["dt"])
    delta.append(rows(2, dt=day(1)))
    project.set(logs__time="dt")
    assert ids(project, [day(1)]) == [2]


def test_a_delta_timestamp_is_an_instant_though_spark_stores_no_zone(project, delta):
    delta.append(rows(1))
    [added] = delta.actions("add")
    path = delta.folder / "int96.parquet"
    pq.write_table(rows(1), path, use_deprecated_int96_timestamps=True, store_schema=False)
    delta.commit(
        {"remove": added}, {"add": added | {"path": path.name, "size": path.stat().st_size}}
    )
    assert read(project) == rows(1).to_pylist()


def test_an_unknown_delta_feature_is_refused_by_name(project, delta):
    delta.append(rows(1))
    features = {"readerFeatures": ["timeTravel9"], "writerFeatures": ["timeTravel9"]}
    delta.commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    assert "timeTravel9" in refusal(project)


def test_iceberg_columns_are_found_by_their_ids(project, iceberg):
    iceberg.append(rows(1, note="old", other="x", **NESTED))
    before = fingerprint(open_source(project.config).fragments(), DAY)
    with iceberg.table.update_schema() as schema:
        schema.delete_column("note").rename_column("text", "said").delete_column("meta.n")
        schema.rename_column("meta.plan", "tier").rename_column("turns.element.content", "words")
    with iceberg.table.update_schema() as schema:
        schema.add_column("note", StringType()).rename_column("other", "text")
    [row] = read(project, ["said", "text", "note", "meta", "turns"])
    assert row == {
        "said": "Answer 1.",
        "text": "x",
        "note": None,
        "meta": {"tier": "pro"},
        "turns": [{"role": "user", "words": "Hi"}],
    }
    assert read(project, ["meta.tier"]) == [{"meta.tier": "pro"}]
    assert not open_source(project.config).is_unchanged(DAY, before)


def test_a_file_added_to_iceberg_without_ids_is_read_by_the_name_mapping(project, iceberg):
    pq.write_table(rows(1, **NESTED), path := project.folder / "added.parquet")
    iceberg.create(rows(1, **NESTED).schema).add_files([str(path)])
    with iceberg.table.update_schema() as schema:
        schema.rename_column("text", "said")
    assert read(project, ["said", *NESTED]) == [{"said": "Answer 1."} | NESTED]


@pytest.mark.parametrize("version", ["1", "2"])
def test_hidden_partitions_are_no_columns(project, iceberg, version):
    table = iceberg.create(rows(1, env="a/b").schema, **{"format-version": version})
    iceberg.append(rows(1, env="a/b"))
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform()).add_field("id", BucketTransform(2)).add_identity("env")
    iceberg.append(pa.concat_tables([rows(2, 3, env="a/b"), rows(4, on=day(1), env="c")]))
    assert read(project, days=[DAY]) == rows(1, 2, 3, env="a/b").to_pylist()


def test_an_iceberg_metadata_file_gives_the_table_as_it_was(project, iceberg):
    iceberg.append(rows(1))
    project.set(logs__path=iceberg.table.metadata_location)
    iceberg.append(rows(2))
    assert ids(project) == [1]


def test_a_table_that_was_moved_is_read_where_it_is(project, lake):
    lake.append(rows(1))
    shutil.move(lake.folder, project.folder / "moved here")
    project.set(logs__path="moved here")
    assert ids(project) == [1]


def test_iceberg_metadata_that_may_have_lost_a_race_is_not_taken(project, iceberg):
    iceberg.append(rows(1))
    current = Path(iceberg.table.metadata_location)
    shutil.copy(current, current.with_name("00001-loser.metadata.json"))
    assert "only the catalog knows" in refusal(project)
    iceberg.append(rows(2))
    assert ids(project) == [1, 2]


def test_a_dropped_iceberg_table_is_not_taken_for_its_successor(project, iceberg):
    iceberg.append(rows(1))
    iceberg.append(rows(2))
    iceberg.catalog.drop_table("logs.traces")
    iceberg.create(rows(3).schema).append(rows(3))
    assert "only the catalog knows" in refusal(project)


def test_a_later_iceberg_format_is_refused(project, iceberg):
    iceberg.append(rows(1))
    current = Path(iceberg.table.metadata_location)
    current.write_text(json.dumps(json.loads(current.read_text()) | {"format-version": 9}))
    assert "format version 9" in refusal(project)


def test_damaged_metadata_is_bad_input(project, lake):
    lake.append(rows(1))
    for path in [*lake.folder.glob("_delta_log/*.json"), *lake.folder.glob("metadata/*.avro")]:
        path.write_bytes(path.read_bytes()[:-40])
    assert f"Cannot read the {type(lake).__name__} table" in refusal(project)


def test_an_empty_table_has_no_rows(project, lake):
    lake.append(rows(1))
    lake.delete("id = 1")
    assert ids(project) == []
    with pytest.raises(InputError, match="no rows"):
        specimen(str(lake.folder))


def test_a_missing_extra_is_named_with_its_command(project, lake, monkeypatch):
    lake.append(rows(1))
    monkeypatch.setattr(table_logs, "find_spec", lambda _: None)
    assert f"pip install '.[{type(lake).__name__.lower()}]'" in refusal(project)


def test_init_reads_a_table(project, lake):
    lake.append(project.rows(30).to_arrow(compat_level=pl.CompatLevel.oldest()))
    judgelib.init(lake.folder, project.folder / "new.yaml")
    logs = judgelib.load_config(project.folder / "new.yaml").logs
    assert (logs.id, logs.time) == ("id", "at")


def upload(client, folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        client.upload_file(path, BUCKET, str(path.relative_to(folder.parent)))
    shutil.rmtree(folder)


def test_every_format_on_s3_gives_the_same_rows(project, s3):  # noqa: F811
    some = rows(1, 2, 3, place="a b:%")
    delta = Delta(
        project.folder / "delta",
        partition_by=["place"],
        configuration={"delta.enableDeletionVectors": "true"},
    )
    for lake in (delta, Iceberg(project.folder / "iceberg")):
        lake.append(some)
        lake.mark_deleted([0])
    (project.folder / "json").mkdir()
    pl.from_arrow(some[1:]).write_ndjson(project.folder / "json/a.jsonl.gz", compression="gzip")
    for name in ("delta", "iceberg", "json"):
        upload(s3, project.folder / name)
        project.set(logs__path=f"{ROOT}/{name}")
        assert read(project, ["id", "place"]) == some.select(["id", "place"]).to_pylist()[1:]


@pytest.mark.parametrize("keys", ["variables", "profile"])
def test_deltalake_has_our_keys_and_asks_for_no_others(project, delta, s3, monkeypatch, keys):  # noqa: F811
    delta.append(rows(1))
    upload(s3, delta.folder)
    project.set(logs__path=f"{ROOT}/logs")
    if keys == "profile":
        names = "aws_access_key_id", "aws_secret_access_key", "aws_endpoint_url"
        lines = [f"{name} = {os.environ[name.upper()]}" for name in names]
        (path := project.folder / "aws").write_text(
            "\n".join(["[profile lake]", *lines]).replace("aws_end", "end")
        )
        for name in names:
            monkeypatch.delenv(name.upper())
        monkeypatch.setenv("AWS_CONFIG_FILE", str(path))
        monkeypatch.setenv("AWS_PROFILE", "lake")
    with socket.create_server(("127.0.0.1", 0)) as stand_in:
        for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{stand_in.getsockname()[1]}")
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        monkeypatch.delenv("AWS_REGION")
        assert ids(project) == [1]
        assert not select.select([stand_in], [], [], 0)[0]
