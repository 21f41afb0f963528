"""The ids to forget: from a list, or from a table that has a column of them."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.labels.files.cells import cell_text
from judgelib.labels.files.grid import header_key
from judgelib.labels.files.sheets import decode, read_bytes, read_sheet
from judgelib.labels.files.writing import unguard

_TABLES = (".parquet", ".xlsx", ".xls", ".json", ".jsonl", ".ndjson")
_HEADER_LINES = 30
_FLOAT = re.compile(r"(-?\d+)[.,]0+")
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d+|\d[eE]\+\d+")


def read_ids(config: Config, given: Iterable[object] | str | Path) -> dict[str, set[str]]:
    """Each given id, with what it may have been before a spreadsheet had it. A string is a path."""
    cells = _read(Path(given), config.logs.id) if isinstance(given, str | Path) else given
    found = {}
    for id_ in filter(None, map(cell_text, cells)):
        if _ROUNDED.fullmatch(id_):
            raise InputError(
                f"A spreadsheet rounded an id to {id_}. Format that column as text, and paste the "
                "ids again."
            )
        whole = _FLOAT.fullmatch(id_)
        found[id_] = {id_, unguard(id_), whole[1] if whole else id_}
    if not found:
        raise InputError("There are no ids to forget. Give one on each line.")
    return found


def _read(path: Path, id_column: str) -> list[object]:
    headers = [id_column, "id"]
    if path.suffix.lower() not in _TABLES:
        text = decode(path, read_bytes(path))
        top = "\n".join(text.splitlines()[:_HEADER_LINES])
        words = set(map(header_key, re.split(r'[\n,;|\t"]', top)))
        if words.isdisjoint(map(header_key, headers)):
            return _read_list(path, text, id_column)
    sheet = read_sheet(path, headers)
    if column := sheet.find(*headers):
        return sheet.column(column)
    if len(sheet.headers) != 1:
        raise _no_column(path, id_column)
    [only] = sheet.headers
    return [*[only] * (path.suffix.lower() == ".xlsx"), *sheet.column(only)]  # it may be an id


def _read_list(path: Path, text: str, id_column: str) -> list[object]:
    ids: list[object] = []
    for number, line in enumerate(io.StringIO(text, None), 1):
        line = line.strip("\ufeff\n\t ,;")
        if re.search(r"[,;\t\0]", line) and not (line[0] == '"' or _FLOAT.fullmatch(line)):
            raise _no_column(path, id_column, f", and line {number} is not one id")
        try:
            [cell] = next(csv.reader([line], strict=True)) or [""]
        except csv.Error, ValueError:
            raise _no_column(path, id_column, f", and line {number} is not one id") from None
        ids.append(cell)
    return ids


def _no_column(path: Path, id_column: str, more: str = "") -> InputError:
    return InputError(
        f"{path} has no column {id_column!r}{more}. Give its ids that header, or put one on each "
        "line, in quotes if it holds a comma or a semicolon."
    )
