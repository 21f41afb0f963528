"""Tables as people save them: CSV, TSV, xlsx, JSON, JSONL and Parquet."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from judgelib.cells.values import plain
from judgelib.errors import InputError, cause_of
from judgelib.labels.files.grid import (
    Grid,
    Sheet,
    as_cell,
    check_size,
    from_grid,
    from_records,
    from_table,
    header_key,
)

MAX_BYTES = 256 << 20
_HEADER_SEARCH_ROWS = 30
_DELIMITERS = ",\t;|"


def read_sheet(path: str | Path, wanted_headers: Collection[str]) -> Sheet:
    """Read a table. Its header is the row, near the top, that has most of the wanted headers."""
    path, wanted = Path(path), set(map(header_key, wanted_headers))
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        sheet = _read_parquet(path, content)
    elif content.startswith(b"PK\x03\x04"):
        sheet = _read_workbook(path, content, wanted)
    elif content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or locked Excel file. Save it as .xlsx or CSV UTF-8.")
    else:
        text = decode(path, content)
        is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.startswith('{"')
        sheet = _read_json(path, text) if is_json else _read_delimited(path, text, wanted)
    keys = [header_key(header) for header in sheet.headers]
    for header, key in zip(sheet.headers, keys, strict=True):
        if key in wanted and keys.count(key) > 1:
            raise InputError(f"{path} has two columns named {header!r}. Rename or remove one.")
    if not sheet.numbers:
        raise InputError(f"{path} has no rows.")
    return sheet


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB. Split it, or drop unused columns.")
    return content


def decode(path: Path, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not UTF-8 text (line {line}). Save it as CSV UTF-8, or as .xlsx."
        ) from None


def json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: one for JSON, many for JSONL."""
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    position, line, counted = 0, 1, 0
    while (found := gap.match(text, position)) and (start := found.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
            json.dumps(value, ensure_ascii=False).encode()  # half an emoji cannot be stored
            value = plain(value)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from None
        except ValueError, RecursionError:
            raise InputError(
                f"{path}, line {line}: a value is too deep, too long, or half a character."
            ) from None
        yield line, value


def _read_json(path: Path, text: str) -> Sheet:
    values = list(json_values(path, text))
    if len(values) == 1 and isinstance(values[0][1], list):
        values = list(enumerate(values[0][1], 1))
    check_size(path, rows=len(values))
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(f'{path}, row {number}: expected an object, as {{"id": "a1"}} is.')
    return from_records(path, values)


def _read_parquet(path: Path, content: bytes) -> Sheet:
    try:
        parquet = pq.ParquetFile(io.BytesIO(content))
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        check_size(path, rows=parquet.metadata.num_rows, unpacked=unpacked)
        table = parquet.read()
    except (pa.ArrowException, OSError) as error:
        cause = cause_of(error)
        raise InputError(f"Cannot read {path} as Parquet: {cause}.") from None
    return from_table(path, table)


def _read_workbook(path: Path, content: bytes, wanted: set[str]) -> Sheet:
    import fastexcel

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(path, unpacked=sum(member.file_size for member in archive.infolist()))
        workbook = fastexcel.read_excel(content)
        grids = {}
        for name in workbook.sheet_names:
            tab = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if tab.visible == "visible" and tab.width:
                grids[name] = list(enumerate(tab.to_polars().rows(), 1))
    except zipfile.BadZipFile, fastexcel.FastExcelError:
        raise InputError(f"Cannot read {path} as a workbook. Save it as .xlsx or CSV.") from None
    found = {name: _find_header(grid, wanted) for name, grid in grids.items()}
    most = max((header.matches for header in found.values()), default=0)
    best = [name for name, header in found.items() if header.matches == most]
    if not best:
        raise InputError(f"{path} has no rows.")
    if most and len(best) > 1:
        raise InputError(
            f"{path} has two tabs that could hold the table, {best[0]!r} and {best[1]!r}. "
            "Save each as a file of its own."
        )
    header = found[best[0]]
    return from_grid(path, header.cells, grids[best[0]][header.number :])


class _Header(NamedTuple):
    matches: int
    width: int
    number: int
    cells: Sequence[Any]


def _find_header(grid: Grid, wanted: set[str]) -> _Header:
    filled = ((number, cells) for number, cells in grid if any(map(as_cell, cells)))
    candidates = []
    for number, cells in islice(filled, _HEADER_SEARCH_ROWS):
        keys = {header_key(cell) for cell in cells if as_cell(cell) and len(cell) < 200}
        candidates.append(_Header(len(keys & wanted), len(keys), number, cells))
    # A title may be one wanted word, but it is narrower than the header.
    return max(candidates, key=lambda h: (h.matches, h.width > 1), default=_Header(0, 0, 0, ()))


def _read_delimited(path: Path, text: str, wanted: set[str]) -> Sheet:
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.")
    csv.field_size_limit(MAX_BYTES)

    def grid(source: str, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
        number = 0
        try:
            for number, cells in enumerate(csv.reader(io.StringIO(source, ""), **dialect), 1):
                yield number, cells
        except csv.Error:
            raise _BadQuotes(
                f"{path}, row {number + 1}: a quotation mark is not closed, or text follows it. "
                'Put the whole cell in quotes, and double each " inside it.'
            ) from None

    found = {d: _find_header(grid(text[: 1 << 20], delimiter=d), wanted) for d in _DELIMITERS}
    delimiter = max(found, key=lambda d: found[d][:2])
    header = found[delimiter]
    is_spaced = len(header.cells) > 1 and all(cell[:1] == " " for cell in header.cells[1:])

    def read(**dialect: Any) -> Sheet:
        rows = grid(text, delimiter=delimiter, skipinitialspace=is_spaced, **dialect)
        _, headers = next(islice(rows, max(header.number - 1, 0), None), (0, []))
        return from_grid(path, headers, rows)

    try:
        sheet = read(strict=True)
    except _BadQuotes:
        if delimiter != "\t":
            raise
        return read(quoting=csv.QUOTE_NONE)  # many TSV writers never quote
    if delimiter == "\t" and len(sheet.places) > 2 and '"' in text:
        # There, two stray marks would make one row of all the whole rows between them.
        with suppress(InputError):
            lines = read(quoting=csv.QUOTE_NONE)
            if len(lines.numbers) > len(sheet.numbers) and set(lines.widths) == {len(lines.places)}:
                return lines
    return sheet


class _BadQuotes(InputError):
    """The quotation marks of a text table do not pair up."""
