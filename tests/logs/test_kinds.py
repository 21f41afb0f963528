import gzip
import sqlite3
import zipfile
from compression import zstd
from contextlib import closing

import polars as pl
import pytest
from pyarrow import orc

ROWS = pl.DataFrame({"id": [1, 2], "text": ["Hi", "Bye"]})


def _zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.jsonl", "{}")


def _sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table logs (id)")


def _workbook(path):
    with path.open("wb") as file:
        ROWS.write_excel(file)


KINDS = {
    "CSV": ROWS.write_csv,
    "Avro": ROWS.write_avro,
    "ORC": lambda path: orc.write_table(ROWS.to_arrow(), path),
    "Arrow or Feather": ROWS.write_ipc,
    "an Excel workbook": _workbook,
    "a zip archive": _zip,
    "a SQLite database": _sqlite,
    "compressed with zstd": lambda path: path.write_bytes(zstd.compress(b"{}")),
    "UTF-16 text": lambda path: path.write_text('{"id": 1}', "utf-16"),
    "an HTML page": lambda path: path.write_text("<!DOCTYPE html>\n<h1>403</h1>"),
    "a Git LFS pointer": lambda path: path.write_text("version https://git-lfs.github.com/spec"),
}


def refusal(project, name, write):
    (project.folder / "logs").mkdir()
    write(project.folder / "logs" / name)
    return project.cli("plan", code=2).stderr


@pytest.mark.parametrize("name", ["export", "a.parquet", "a.jsonl"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_another_kind_is_named_whatever_it_is_called(project, kind, name):
    said = refusal(project, name, KINDS[kind])
    assert f"it is {kind}" in said
    assert "Repair" not in said


@pytest.mark.parametrize(
    ("name", "content", "fix"),
    [
        ("a.parquet", b'{"id": 1}', "Name it .jsonl"),
        ("spans.log", b'{"id": 1}', "Name it .jsonl"),
        ("a.gz", gzip.compress(b"{}"), "name it .jsonl.gz"),
        ("a.parquet", b"PAR1, cut,\nshort, and", "Repair it"),
    ],
    ids=range(4),
)
def test_the_fix_fits_the_file(project, name, content, fix):
    assert fix in refusal(project, name, lambda path: path.write_bytes(content))
