"""The sheets that judgelib writes. No cell of theirs can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from judgelib.errors import InputError
from judgelib.labels.records import Draw, Item

# Either column marks a sheet as ours: `trace` is then only for reading, and guards are removed.
ITEM_COLUMN = "judgelib_item"
AUDIT_COLUMN = "judgelib_audit"
TRACE_COLUMN = "trace"
# Of a vote: whether it is a ruling, whether it was given in sight of others', and the label before.
VOTE_COLUMNS = "judgelib_ruling", "judgelib_saw_others", "judgelib_first_label"
_CELL_UNITS = 32_000
_RISKY = re.compile(r"[\t\r\n']|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class ExportedItem(Item, frozen=True, omit_defaults=True):
    """An item as JSON in one cell, where a spreadsheet cannot retype its values."""

    verdict_seen: bool = False


def audit_cell(draw: Draw, place: int) -> str:
    """What ties a row of a sheet to its place in a draw, which counts from 0."""
    return f"{draw.id}/{place + 1}"


def guard(text: str) -> str:
    return f"'{text}" if _RISKY.match(text) and not re.fullmatch(r"-\d+", text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _RISKY.match(text, 1) else text


def write_sheet(
    path: Path, headers: Sequence[str], rows: Iterable[Sequence[str]], *, overwrite: bool
) -> None:
    """Write CSV, with the byte-order mark that makes Excel read it as UTF-8."""
    check_target(path, overwrite=overwrite)
    text = io.StringIO()
    write_rows(text, [headers, *rows])
    try:
        path.write_bytes(text.getvalue().encode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    # Quoted throughout, so that a spreadsheet that splits on semicolons finds no cell in a cell.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerows([guard(v) if isinstance(v, str) else v for v in row] for row in rows)


def check_target(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"The sheet is CSV, so give it a name that ends in .csv, not {path.name}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists, and may hold labels. Name another file, or add --force.")


def trace_cell(text: str | None, remedy: str = "`judgelib serve` shows all of it.") -> str:
    """A trace within the 32,767 UTF-16 units that Excel allows a cell."""
    units = (text or "").encode("utf-16-le")
    if len(units) <= 2 * _CELL_UNITS:
        return text or ""
    start = units[: 2 * _CELL_UNITS].decode("utf-16-le", errors="ignore")
    return f"{start}\n[Too long for a cell. {remedy}]"
