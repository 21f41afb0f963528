import csv
import json
import zipfile
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judgelib.errors import InputError
from judgelib.labels.files import grid, sheets
from judgelib.labels.files.sheets import read_sheet
from judgelib.labels.files.writing import guard, trace_cell, unguard
from tests.conftest import fill_in

WANTED = ("id", "label")
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
cells = st.text(st.sampled_from("ab é中,;|\t\"'\n\r=+-@"), min_size=1).filter(str.strip)


def read(folder, content, name="labels.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(folder / name, WANTED)


def pairs(sheet):
    return [(row.cells[sheet.find("id")], row.cells[sheet.find("label")]) for row in sheet.rows]


def write_workbook(path, tabs):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as workbook:
        for rows in tabs:
            tab = workbook.add_worksheet()
            for number, row in enumerate(rows):
                tab.write_row(number, 0, row)


@pytest.mark.parametrize(
    "content",
    [
        "id,label\na,pass\nb,fail\n",
        "\ufeffid,label\r\na,pass\r\nb,fail",
        "id,label\ra,pass\rb,fail\r",
        "sep=;\nid;label\na;pass\nb;fail\n",
        "id\tlabel\na\tpass\nb\tfail\n",
        "Label\n\nJanuary, week 1\n ID , Label ,\n\na,pass,\n,,\nb,fail,\n",
        'id, label\na, "pass"\nb, fail\n',
        "id,label\na,pass\nid,label\nb,fail\n",
        '{"id": "a", "label": "pass"}\n\n{"Label": "fail", "ID": "b"}\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert pairs(read(tmp_path, content)) == [("a", "pass"), ("b", "fail")]


def test_parquet_and_json_keep_their_types(tmp_path):
    records = [{"id": 1, "label": "pass", "chat": [{"role": "user", "content": "hi"}]}]
    pl.DataFrame(records).write_parquet(tmp_path / "labels.parquet")
    assert read_sheet(tmp_path / "labels.parquet", WANTED).rows[0].cells == records[0]
    assert read(tmp_path, json.dumps(records, indent=2), "a.json").rows[0].cells == records[0]


def test_a_workbook_is_read_from_the_tab_and_row_that_hold_the_header(tmp_path):
    table = [[], ["Labels"], [], ["id", "label"], [1234567890123, 3], [], ["b", "fail"]]
    write_workbook(tmp_path / "a.xlsx", [[["Read me"]], [], table])
    sheet = read_sheet(tmp_path / "a.xlsx", WANTED)
    assert pairs(sheet) == [("1234567890123", "3"), ("b", "fail")]
    assert [row.number for row in sheet.rows] == [5, 7]


def test_two_tabs_of_labels_are_refused_rather_than_one_dropped(tmp_path):
    write_workbook(tmp_path / "a.xlsx", [[["id", "label"], ["a", "pass"]]] * 2)
    with pytest.raises(InputError, match="two tabs"):
        read_sheet(tmp_path / "a.xlsx", WANTED)


def test_a_tsv_that_never_quotes_keeps_its_quotation_marks(tmp_path):
    sheet = read(tmp_path, 'id\tlabel\ttext\na\tpass\t"Yes" she said\nb\tfail\t"No\n')
    assert [row.cells["text"] for row in sheet.rows] == ['"Yes" she said', '"No']


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("id,label\né,pass".encode("latin-1"), "a.csv", r"not UTF-8 text \(line 2\)"),
        ("id,label\na,pass".encode("utf-16-le"), "a.csv", "not UTF-8"),
        ('id,label\na,pass\n"b,fail\nc,pass\n', "a.csv", "row 3: a quotation mark"),
        ("id,label\na,b,pass\n", "a.csv", "row 2: 3 cells under 2 headers"),
        ("id,label,Label\na,pass,fail\n", "a.csv", "two columns named"),
        ("", "a.csv", "no rows"),
        ("id,label\n", "a.csv", "no rows"),
        ('{"id": "a"}\n{"id": \n', "a.jsonl", "line 3: not JSON"),
        ('{"id": "\\ud83d"}', "a.jsonl", "half a character"),
        ("[" * 100_000, "a.json", "too deep"),
        ("[1]", "a.json", "expected an object"),
        (b"PAR1 cut short", "a.parquet", "as Parquet"),
        (b"PK\x03\x04 cut short", "a.xlsx", "as a workbook"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_file_that_cannot_be_read_rightly_is_refused_with_its_cause(
    tmp_path, content, name, message
):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


def test_sizes_are_limited_before_and_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_BYTES", 5000)
    monkeypatch.setattr(grid, "MAX_UNPACKED_BYTES", 50_000)
    with pytest.raises(InputError, match="Split it"):
        read(tmp_path, "id,label\n" + "a,pass\n" * 1000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 100_000)
    with pytest.raises(InputError, match="Split it"):
        read_sheet(tmp_path / "a.xlsx", WANTED)


@seeded
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_cells_come_back_as_written(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([WANTED, *rows])
    assert pairs(read_sheet(path, WANTED)) == rows


@seeded
@given(
    st.sampled_from([b"", b"id,label\n", b"id\tlabel\n", b'{"id":', b"PAR1"]), cells | st.binary()
)
def test_any_bytes_give_whole_rows_or_an_input_error(tmp_path_factory, start, rest):
    content = start + (rest if isinstance(rest, bytes) else rest.encode())
    with suppress(InputError):
        sheet = read(tmp_path_factory.getbasetemp(), content)
        assert all(row.cells.keys() == set(sheet.headers) for row in sheet.rows)


@seeded
@given(cells)
def test_a_guarded_cell_is_no_formula_and_can_be_restored(text):
    assert not guard(text).lstrip().startswith(("=", "+", "-", "@"))
    assert unguard(guard(text)) == text


def test_a_long_trace_fits_a_cell_and_says_that_it_was_cut():
    cell = trace_cell("a" + "😀" * 40_000)
    assert len(cell.encode("utf-16-le")) // 2 < 32_767
    assert "Too long for a cell" in cell


@pytest.mark.parametrize("name", ["trace", "label", "note"])
@pytest.mark.parametrize("role", ["id", "segment", "criterion"])
def test_our_sheet_comes_back_whatever_else_is_named_as_its_columns(project, name, role):
    rows, sheet = project.rows(20), project.folder / "sheet.csv"
    if role == "criterion":
        project.set(criteria={name: project.settings["criteria"]["good"]})
    else:
        project.set(**{"logs__id": name} if role == "id" else {"logs__segments": [name]})
    project.write_logs(rows.rename({"id" if role == "id" else "product": name}))
    project.run("--uncalibrated", code=4)
    project.cli("labels sample", "--size", 5, "--out", sheet)
    fill_in(sheet)
    assert "5 labels added" in project.cli("labels import", sheet).output
