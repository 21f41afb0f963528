"""A few rows of some logs, for which there is no config yet."""

from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa

from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.gathering import gather
from judgelib.logs.fields import json_column
from judgelib.logs.files import LogFile, is_named_json
from judgelib.logs.json.files import parse_blocks
from judgelib.logs.json.rows import Row, column_values
from judgelib.logs.listing import list_logs
from judgelib.logs.source import Fragment
from judgelib.logs.survey import survey
from judgelib.logs.tables.files import by_version, table_footers
from judgelib.logs.tables.source import read_snapshot

SPECIMEN_ROWS = 200
_MOST_FILES = 200


def specimen(path: str, rows: int = SPECIMEN_ROWS, *, consecutive: bool = False) -> pa.Table:
    """At most so many rows from the last files, which most likely have today's schema.

    They are spread out, unless they must be `consecutive`.
    """
    listing, logs = list_logs(path), Logs(path=path, id="?", time="?")
    if listing.is_json:
        table = _of_json(listing.files[::-1], rows)
    elif listing.table:
        snapshot = read_snapshot(listing.table, logs.time)
        newest = sorted(by_version(snapshot).items(), key=lambda pair: -pair[1].written)
        files = ([f for f, _ in table_footers(snapshot, *pair, logs.time)] for pair in newest)
        table = _of_parquet(filter(None, files), rows, consecutive)
    else:
        files = (survey([file], logs).fragments for file in reversed(listing.files))
        table = _of_parquet(filter(None, files), rows, consecutive)
    if not table:
        raise InputError(f"The files at {path} have no rows.")
    step = 1 if consecutive else -(-table.num_rows // rows)
    return table.take(list(range(0, table.num_rows, step)[:rows]))


def _of_parquet(files: Iterator[list[Fragment]], rows: int, consecutive: bool) -> pa.Table | None:
    """As far back as the files have one schema."""
    tables: list[pa.Table] = []
    for groups in islice(files, _MOST_FILES if consecutive else 1):
        batches = groups[0].file.read(groups[-1:] if groups[-1].rows >= rows else groups, None)
        table = pa.concat_tables(next(gather(batches, len, rows)))
        if tables and table.schema != tables[0].schema:
            break
        tables.append(table)
        if sum(map(len, tables)) >= rows:
            break
    return pa.concat_tables(tables) if tables else None


def _of_json(files: list[LogFile], rows: int) -> pa.Table | None:
    """Some tools write a file for each trace, so one file may say little."""
    named = islice((file for file in files if is_named_json(file.entry.path)), _MOST_FILES)
    blocks = (
        [file.folder_values | row for row in found]
        for file in named
        for _, _, found in parse_blocks(file)
    )
    enough: list[list[Row]] = next(gather(blocks, len, rows), [])
    some = list(chain.from_iterable(enough))
    names = dict.fromkeys(chain.from_iterable(some))
    columns = {
        name: [v if v != [] else None for v in column_values(some, name, {})] for name in names
    }
    return pa.table({name: json_column(values) for name, values in columns.items()})
