"""A few rows of a large file are read by the page, and are what a whole reading gives."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import judgelib
from judgelib.logs import few_rows, reading
from judgelib.logs.source import numbered
from judgelib.logs.traces import records
from judgelib.logs.traffic import open_logs
from judgelib.store import parquet_pages
from judgelib.store.bucket import Bucket
from judgelib.store.verdicts import reasoning_at

ROWS, WANTED = 3000, np.array([0, 1, 1023, 1024, 1700, 2999])


@pytest.fixture
def rows(project, monkeypatch):
    monkeypatch.setattr(parquet_pages, "LEAST_BYTES", 100)
    monkeypatch.setattr(few_rows, "_SPARSE", 100)
    (project.folder / "logs").mkdir()
    project.set(logs__derive={"loud": "upper(text)"})
    sometimes = pl.when(pl.int_range(ROWS) % 3 > 0).then("text")
    return project.rows(ROWS).with_columns(
        note=sometimes, chat=pl.concat_list(pl.struct("text")), user=pl.struct(name="id")
    )


def read(project, columns, positions=None):
    fragments = numbered(open_logs(project.config).fragments())
    fragments = fragments if positions is None else few_rows.narrowed(fragments, positions)
    batches = list(reading.read_rows(fragments, columns, positions))
    found = np.concatenate([batch.positions for batch in batches])
    return dict(zip(found, (row for _, table in batches for row in records(table)), strict=True))


def assert_read_alike(project):
    for columns in None, ["note"], ["loud", "user.name", "at"], ["lacking"]:
        whole = read(project, columns)
        assert read(project, columns, WANTED) == {n: whole[n] for n in WANTED}


@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False, "row_group_size": 1024, "write_page_checksum": True},
        {"dictionary_pagesize_limit": 9000, "data_page_version": "2.0", "compression": "zstd"},
    ],
)
def test_pages_that_pyarrow_wrote(project, rows, options, monkeypatch):
    table = rows.to_arrow()
    table = table.append_column("view", table["note"].cast(pa.string_view()))
    table = table.append_column("json", table["id"].cast(pa.string()).cast(pa.json_()))
    table = table.append_column("kind", table["text"].dictionary_encode())
    small = {"data_page_size": 2000, "write_batch_size": 64}
    pq.write_table(table, project.folder / "logs/a.parquet", **small | options)
    assert_read_alike(project)
    project.set(logs__derive={})
    monkeypatch.setattr(few_rows, "read_batches", None)
    assert read(project, ["text"], WANTED)[1700] == {"text": rows["text"][1700]}


def test_pages_that_polars_wrote(project, rows):
    project.write_logs(rows, data_page_size=2000)
    assert_read_alike(project)


@pytest.mark.parametrize("inner", [pl.col("note"), pl.struct(c="note")])
def test_a_column_that_is_named_as_a_field_of_a_struct(project, rows, inner):
    project.write_logs(rows.with_columns(pl.col("text").alias("a.b"), a=pl.struct(b=inner)))
    for columns in None, ["a.b"]:
        assert read(project, columns, WANTED)[1700]["a.b"] == rows["text"][1700]


def test_reasoning_in_pages_with_a_dictionary(project, rows):
    table = (
        rows.select(reasoning="note").to_arrow().replace_schema_metadata({"judgelib.format": "4"})
    )
    pq.write_table(table, project.folder / "verdicts.parquet", row_group_size=2000)
    found = reasoning_at(Bucket(str(project.folder)), "verdicts.parquet", pl.Series([2999, 0, 7]))
    assert found.to_list() == rows["note"].gather([2999, 0, 7]).to_list()


def test_a_damaged_header_is_an_error_that_names_the_file(project, rows):
    pq.write_table(rows.to_arrow(), path := project.folder / "logs/a.parquet", use_dictionary=False)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(2).data_page_offset)
        file.write(bytes(20))
    with pytest.raises(judgelib.InputError, match=r"a\.parquet as Parquet: a page's header"):
        read(project, ["text"], WANTED)
