import csv
import random

import polars as pl
import pytest

from judgelib.errors import InputError
from judgelib.forgetting.ids import read_ids


def read(project, content, name="ids.csv"):
    (path := project.folder / name).write_bytes(content.encode())
    return read_ids(project.config, path)


@pytest.mark.parametrize(
    "content",
    [
        "a|1\n7",
        '\ufeff"a|1"\r\n\r\n 7.0 \r\n',
        "a|1,\n7,\n",
        'ID\n"a|1"\n7\n',
        "To erase\n\nwho;id\nAnn;a|1\nBo;7,0\n;\n",
        '{"id": "a|1"}\n{"id": 7}\n',
    ],
)
def test_ids_are_read_as_people_save_them(project, content):
    found = read(project, content)
    assert len(found) == 2
    assert {"a|1", "7"} <= set().union(*found.values())


def test_a_workbook_needs_no_header(project):
    pl.DataFrame({"id": [7, 8]}).write_excel(
        path := project.folder / "a.xlsx", include_header=False
    )
    assert list(read_ids(project.config, path)) == ["7", "8"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "no ids"),
        ("id\n", "no rows"),
        ("user,trace\nann,7\n", "no column 'id'"),
        ('"a","b"\n', "line 1 is not one id"),
        ("id\n1.23457E+17\n", "rounded"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(project, content, message):
    with pytest.raises(InputError, match=message):
        read(project, content)


@pytest.mark.parametrize("header", [[], ["id"]])
def test_any_ids_that_a_csv_writer_quotes_come_back(project, header):
    rng, path = random.Random(0), project.folder / "ids.csv"
    for _ in range(30):
        ids = [f"x{''.join(rng.choices('ab,;|" é#', k=5))}y" for _ in range(3)]
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([id_] for id_ in [*header, *ids])
        assert list(read_ids(project.config, path)) == ids
