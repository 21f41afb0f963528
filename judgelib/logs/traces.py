"""`logs.group`: the one rule for which rows are one trace, and how a trace is read.

A trace begins on a day when its id has a row, and has had none for `group.days` days. It has the
rows of that day and of so many more. If the id goes on, each further day is a trace of its own.
So every row is in one trace, and no trace depends on which days are read together.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from judgelib.cells.values import UNCONVERTIBLE, plain_cells
from judgelib.config.logs import Logs
from judgelib.logs.copies import find_copies, fragment_ranks, without_superseded
from judgelib.logs.fields import ABSENT, find_value
from judgelib.logs.index import trace_filters, with_segments
from judgelib.logs.partitions import hive_values
from judgelib.logs.reading import Positions, Rows, read_rows
from judgelib.logs.source import Fragment, fragment_at

ROWS = "rows"  # the column in which a template finds a trace's rows
SPANS = "spans"  # the column of an index that has their positions, in order
PLACE_IN_LOGS = pl.selectors.by_name("position", SPANS, require_all=False)
MOST_SPANS = 10_000
OPEN_BYTES = 64 << 20  # of rows that wait for the rest of their trace
_ROW_BYTES = 200  # that Python takes to keep one
_pack, _unpack = msgspec.json.encode, msgspec.json.Decoder().decode

Fields = dict[str, Any]


def as_traces(index: pl.DataFrame, logs: Logs, ranks: pl.DataFrame) -> pl.DataFrame:
    """An index of traces, from one that has all the rows of its ids.

    A trace's position is the last of its rows', so traces end in order when rows are read in order.
    """
    assert logs.group
    index = index.drop_nulls("day")
    if logs.group.row_id:
        copies = find_copies(index.drop_nulls("row_id"), ["id", "row_id"], ranks)
        index = without_superseded(index, copies)
    longest, day = pl.duration(days=logs.group.days), pl.col("day")
    is_other_id = (pl.col("id") != pl.col("id").shift()).fill_null(True)
    began = pl.when(is_other_id | (day - day.shift() > longest)).then(day).forward_fill()
    first_day = pl.when(day - began <= longest).then(began).otherwise(day)
    index = index.sort("id", "day").with_columns(
        first_day=first_day, trace=(is_other_id | first_day.ne_missing(first_day.shift())).cum_sum()
    )
    rank = pl.lit(fragment_ranks(index["position"], ranks))
    ordered = index.sort("trace", pl.col("^order_.*$"), rank, "position", nulls_last=True)
    traces = ordered.group_by("trace", maintain_order=True).agg(
        pl.max("position"),
        pl.first("id"),
        pl.first("first_day").alias("day"),
        pl.min("time"),
        pl.col("^(part_.*|cluster|is_forgotten)$").drop_nulls().first(),
        pl.col("position").alias(SPANS),
        is_kept=pl.all_horizontal(True, *map(pl.any, trace_filters(logs))),
    )
    return with_segments(traces.filter("is_kept").drop("trace", "is_kept"), logs)


@dataclass(frozen=True)
class PlainTable:
    """Columns of plain values, since a trace's rows may come from files of different schemas."""

    columns: dict[str, list[Any]]
    num_rows: int

    @property
    def column_names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return self.num_rows

    def __getitem__(self, name: str) -> list[Any]:
        return self.columns[name]

    def take(self, rows: Positions) -> Self:
        columns = {name: [values[n] for n in rows] for name, values in self.columns.items()}
        return type(self)(columns, len(rows))


def read_items(
    fragments: Sequence[Fragment], columns: Sequence[str], index: pl.DataFrame
) -> Iterator[Rows]:
    """These columns of an index's rows or traces: each once, in the order of their positions."""
    if SPANS not in index.columns:
        yield from read_rows(fragments, columns, index["position"].unique().sort().to_numpy())
        return
    for positions, traces in read_traces(fragments, index, None if ROWS in columns else columns):
        values = {name: [trace_value(rows, name) for rows in traces] for name in columns}
        yield Rows(positions, PlainTable(values, len(traces)))


def trace_value(rows: list[Fields], name: str) -> Any:
    """A column of a trace: its first value that is neither null nor blank."""
    if name == ROWS:
        return rows or None
    for row in rows:
        value = find_value(row, name)
        if value not in (None, ABSENT) and not (isinstance(value, str) and not value.strip()):
            return value
    return None


def read_traces(
    fragments: Sequence[Fragment], index: pl.DataFrame, columns: Sequence[str] | None = None
) -> Iterator[tuple[Positions, list[list[Fields]]]]:
    """Batches of traces with their positions. One of over MOST_SPANS rows is given none."""
    traces = index.select("position", SPANS).unique("position").sort("position")
    is_huge = pl.col(SPANS).list.len() > MOST_SPANS
    traces = traces.with_columns(pl.when(~is_huge).then(SPANS))
    done, most = 0, len(traces)
    while done < len(traces):
        wanted = done + min(most, len(traces) - done)
        for positions, found in _read_once(fragments, traces[done:wanted], columns):
            done += len(positions)
            yield positions, found
        # Where rows lie far apart, fewer traces can be read at a time.
        most = max(1, (wanted - done) // 2) if done < wanted else most + 1 + most // 16


class _Waiting(NamedTuple):
    file: str
    packed: bytes  # far smaller than as Python's objects


def _read_once(
    fragments: Sequence[Fragment], traces: pl.DataFrame, columns: Sequence[str] | None
) -> Iterator[tuple[Positions, list[list[Fields]]]]:
    """The traces in one pass over the logs, or the first of them if too many rows wait."""
    ends, spans = traces["position"].to_numpy(), traces[SPANS]
    wanted = np.union1d(ends, spans.explode().drop_nulls().to_numpy())
    firsts, files = [f.first for f in fragments], [f.file.version.path for f in fragments]
    waiting: dict[int, _Waiting] = {}
    done = size = 0
    for positions, table in read_rows(fragments, columns, wanted):
        numbers = fragment_at(pl.Series(positions), firsts)
        for position, number, row in zip(positions.tolist(), numbers, records(table), strict=True):
            packed = _pack(filled(row))
            waiting[position] = _Waiting(files[number], packed)
            size += len(packed) + _ROW_BYTES
        start, done = done, int(np.searchsorted(ends, positions[-1], "right"))
        found = []
        for own in spans[start:done].to_list():
            taken = [waiting.pop(position) for position in own or ()]
            size -= sum(len(row.packed) + _ROW_BYTES for row in taken)
            found.append(_without_repeats(taken))
        if found:
            yield ends[start:done], found
        if size > OPEN_BYTES and len(traces) > 1:
            return


def _without_repeats(rows: list[_Waiting]) -> list[Fields]:
    """An export that was repeated leaves alike rows in another file. Within one, they were said."""
    if len({row.file for row in rows}) == 1:
        return [_unpack(row.packed) for row in rows]
    seen, kept = Counter[tuple[str, bytes]](), dict[tuple[bytes, int], Fields]()
    for file, packed in rows:
        fields, folders = _unpack(packed), hive_values(file.rpartition("/")[0])
        content = _pack({name: value for name, value in fields.items() if name not in folders})
        seen[file, content] += 1
        kept.setdefault((content, seen[file, content]), fields)
    return list(kept.values())


def filled(row: Fields) -> Fields:
    """As a trace has it. Which columns are null or lacking, and their order, depend on its file."""
    return {name: row[name] for name in sorted(row) if row[name] is not None}


def records(table: pa.Table) -> list[Fields]:
    """Each row as plain values, less any that Python cannot hold."""
    names, cells = table.column_names, map(plain_cells, table.columns)
    return [
        {name: value for name, value in zip(names, row, strict=True) if value is not UNCONVERTIBLE}
        for row in zip(*cells, strict=True)
    ]
