"""A file of JSON, perhaps gzipped, as blocks of whole lines that can be parsed by themselves."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import pyarrow as pa

from judgelib.cells.mixed import exact_column
from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.gathering import gather
from judgelib.logs.fields import json_column
from judgelib.logs.files import LogFile, is_named_json, open_bytes, reading
from judgelib.logs.index import series
from judgelib.logs.json.rows import BrokenLine, Row, column_values, parse_rows
from judgelib.logs.kinds import JSON
from judgelib.logs.reading import BATCH_BYTES
from judgelib.logs.source import Fragment
from judgelib.logs.survey import OtherKind
from judgelib.logs.times import local_times
from judgelib.store.bucket import OtherVersion
from judgelib.store.day_counts import Source
from judgelib.store.outlines import Block, Outline, Outlines
from judgelib.threads import stop_if_unwanted

BLOCK_BYTES = BATCH_BYTES
MOST_BYTES = 128 << 20  # of a line, or of a file that is not one value to a line
_GZIP_FRAGMENT_BYTES = 1 << 30  # to reach a fragment, a task unpacks all that comes before it
_FAULTS = BrokenLine, EOFError, zlib.error, RecursionError


@dataclass(frozen=True, eq=False)
class JsonFile:
    """A SourceFile. Each block is checked as it is read, so lines may be appended meanwhile."""

    listed: LogFile
    columns: tuple[str, ...]
    blocks: list[list[Block]]  # of each fragment

    @property
    def location(self) -> str:
        return self.listed.location

    @property
    def version(self) -> Source:
        return self.listed.version

    @property
    def reads_at_once(self) -> int:
        return self.listed.reads_at_once

    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        names, from_folders = columns or self.columns, self.listed.folder_values
        with _open_text(self.listed) as stream:
            for block in (block for f in fragments for block in self.blocks[f.index]):
                stream.seek(block.start)
                text = stream.read(block.size)
                if zlib.crc32(text) != block.checksum:
                    raise OtherVersion
                rows = parse_rows(text)
                keys, lacking = set(from_folders).union(*rows), pa.nulls(len(rows), pa.string())
                yield pa.table(
                    {
                        name: exact_column(column_values(rows, name, from_folders))
                        if name in keys or "." in name
                        else lacking
                        for name in names
                    }
                )


def _outline(file: LogFile, logs: Logs) -> Outline:
    """What a Parquet file's footer would say. It takes a pass over the whole file."""
    columns: dict[str, Any] = {}
    blocks = []
    for start, text, rows in parse_blocks(file):
        for row in rows:
            columns |= row
        days = _days(column_values(rows, logs.time, file.folder_values), logs)
        blocks.append(Block(start, len(text), zlib.crc32(text), len(rows), *days))
    return Outline(tuple(columns), blocks)


def outline_key(file: LogFile) -> tuple[Any, ...]:
    return *file.version, file.state.changed_ns if file.state else 0


def json_fragments(outlines: Outlines, logs: Logs, file: LogFile) -> list[Fragment]:
    if not is_named_json(file.entry.path):
        raise OtherKind(file.kind(), JSON)
    found = outlines.get(outline_key(file), lambda: _outline(file, logs))
    limit = _GZIP_FRAGMENT_BYTES if file.entry.path.lower().endswith(".gz") else 1
    groups = list(gather(found.blocks, lambda block: block.size, limit))
    columns = tuple(dict.fromkeys([*found.columns, *file.folder_values]))
    source, fragments = JsonFile(file, columns, groups), []
    for index, blocks in enumerate(groups):
        rows, size = sum(b.rows for b in blocks), sum(b.size for b in blocks)
        days = min(b.first_day for b in blocks), max(b.last_day for b in blocks)
        fragments.append(Fragment(source, columns, index, rows, max(1, size // rows), *days))
    return fragments


def parse_blocks(file: LogFile) -> Iterator[tuple[int, bytes, list[Row]]]:
    """Each block that has rows: where it starts, its text, and the rows."""
    with _open_text(file) as stream:
        start, lines, is_pretty = 0, 0, None
        # Lines that came after the listing are no part of this version.
        end = float("inf") if isinstance(stream, gzip.GzipFile) else file.entry.size
        while text := stream.read(min(BLOCK_BYTES, end - start)):
            stop_if_unwanted()
            text += stream.readline(min(MOST_BYTES + 1, end - start - len(text)))
            if is_pretty is None and (first_line := text.lstrip().partition(b"\n")[0].rstrip()):
                is_pretty = first_line.endswith((b"{", b"[", b","))
            if is_pretty:
                text += stream.read(min(MOST_BYTES + 1, end - start - len(text)))
            if len(text) - (0 if is_pretty else text.rfind(b"\n", 0, -1) + 1) > MOST_BYTES:
                raise InputError(
                    f"{file.location} has a line, or JSON over many lines, of more than "
                    f"{MOST_BYTES >> 20} MiB. Write it with one row on each line."
                )
            try:
                rows = parse_rows(text)
            except BrokenLine as error:
                line = lines + (error.line if is_pretty else error.first)
                raise BrokenLine(f"line {line:,} {error}") from None
            if rows:
                yield start, text, rows
            start, lines = start + len(text), lines + text.count(b"\n")
        if not file.is_in_place(or_longer=True):
            raise OtherVersion


@contextmanager
def _open_text(file: LogFile) -> Iterator[Any]:
    with reading(file, JSON.name, _FAULTS), open_bytes(file) as source:
        stream = io.BufferedReader(source, min(file.entry.size, 1 << 20))
        yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream


def _days(times: Sequence[Any], logs: Logs) -> tuple[date, date]:
    """Where no row has a usable time, nothing is ruled out, so that they are read and named."""
    try:
        days: Any = local_times(series(pa.table({"t": json_column(times)}), "t"), logs).dt.date()
    except InputError:
        return date.min, date.max
    return days.min() or date.min, days.max() or date.max
