"""Reading chosen columns and rows of the logs, in batches of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from judgelib.gathering import gather
from judgelib.logs.source import Fragment
from judgelib.threads import map_ahead

Positions = NDArray[np.int64]
BATCH_BYTES = 4 << 20


class Rows(NamedTuple):
    """Some rows of the logs, and where each lies among the fragments of a job."""

    positions: Positions
    table: pa.Table


def read_rows(
    fragments: Sequence[Fragment],
    columns: Sequence[str] | None,
    positions: Positions | None = None,
    batch_bytes: int = BATCH_BYTES // 2,
) -> Iterator[Rows]:
    """These columns (None for all) at these sorted positions (None for all), in order."""
    if positions is not None:
        starts = np.searchsorted(positions, [f.first for f in fragments])
        ends = np.searchsorted(positions, [f.first + f.rows for f in fragments])
        fragments = list(compress(fragments, ends > starts))
    by_file = (list(run) for _, run in groupby(fragments, key=lambda fragment: fragment.file))
    ahead = max((fragment.file.reads_at_once for fragment in fragments), default=1)
    batches = chain.from_iterable(map_ahead(partial(_start, columns, positions), by_file, ahead))
    for _, alike in groupby(batches, key=lambda batch: batch.table.schema):
        for group in gather(alike, lambda b: b.table.get_total_buffer_size(), batch_bytes):
            found, tables = zip(*group, strict=True)
            yield Rows(np.concatenate(found), pa.concat_tables(tables).combine_chunks())


def _start(
    columns: Sequence[str] | None, positions: Positions | None, fragments: list[Fragment]
) -> Iterable[Rows]:
    """A small file is read at once, so that the requests for many of them overlap."""
    batches = _read_file(fragments, columns, positions)
    is_small = sum(f.rows * f.bytes_per_row for f in fragments) < BATCH_BYTES // 4
    return list(batches) if is_small else batches


def _read_file(
    fragments: Sequence[Fragment], columns: Sequence[str] | None, positions: Positions | None
) -> Iterator[Rows]:
    ends = np.cumsum([fragment.rows for fragment in fragments])
    offsets = np.array([fragment.first + fragment.rows for fragment in fragments]) - ends
    done = 0
    for table in fragments[0].file.read(fragments, columns):
        found = np.arange(done, done := done + table.num_rows)
        found += offsets[0] if len(ends) == 1 else offsets[np.searchsorted(ends, found, "right")]
        if positions is None:
            yield Rows(found, table)
            continue
        low, high = np.searchsorted(positions, (found[0], found[-1] + 1))
        wanted = positions[low:high]
        if len(wanted) == len(found) == found[-1] - found[0] + 1:
            yield Rows(found, table)
        elif len(rows := np.flatnonzero(np.isin(found, wanted))):
            yield Rows(found[rows], table.take(rows))
        if high == len(positions):
            return
