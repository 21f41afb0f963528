"""A few rows of a large Parquet column, from only the pages that hold them.

Pyarrow reads a row group from its start, and one of a million traces is gigabytes. So the pages'
headers are followed here, and pyarrow is shown each wanted page as the first of its column.
"""

import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

LEAST_BYTES = 256 << 10  # of a column in a row group; a smaller one is as soon read whole
# Thrift's numbers for the fields of a page's header, and for its kinds of value.
_SIZE, _DATA, _DICTIONARY, _DATA_V2 = 3, 5, 7, 8
_ROWS, _ENCODING, _ENCODING_V2, _BY_DICTIONARY = 1, 2, 4, (2, 8)
_BOOLEANS, _BYTES, _STRUCT = (1, 2), 8, 12

RowNumbers = NDArray[np.int64]  # sorted, and counted from the start of a row group


class _Page(NamedTuple):
    start: int
    size: int  # with its header
    first: int  # row
    rows: int  # none in a dictionary
    is_coded: bool  # whether it holds places in the dictionary


class PagedFile(pq.ParquetFile):  # type: ignore[misc]
    """A Parquet file whose footer and pages come from one opening, so from one version."""

    def __init__(self, source: Any, **options: Any) -> None:
        super().__init__(source, **options)
        self._source = source

    def large_columns(self, group: int) -> dict[str, pq.ColumnChunkMetaData]:
        """Those whose pages can be read apart.

        The pages of a nested column do not say which rows they hold, and an object store would take
        a request for each header.
        """
        stored = self.metadata.row_group(group)
        chunks = list(map(stored.column, range(stored.num_columns)))
        flat = {field.name for field in self.schema_arrow if not field.type.num_fields}
        return {
            name: own
            for own in chunks
            if isinstance(self._source, pa.OSFile) and own.total_uncompressed_size > LEAST_BYTES
            if (name := own.path_in_schema) in flat and own.physical_type == "BYTE_ARRAY"
            # Pyarrow takes the name of a column `a.b` for the field b of a struct a too.
            if sum(f"{other.path_in_schema}.".startswith(f"{name}.") for other in chunks) == 1
        }

    def read_by_page(
        self, group: int, name: str, rows: RowNumbers, kind: pa.DataType
    ) -> Iterator[pa.Array]:
        """Some rows of one of the `large_columns`, a page's at a time."""
        source, stored, dictionary = self._source, self.large_columns(group)[name], b""
        start = min(filter(None, (stored.dictionary_page_offset, stored.data_page_offset)))
        with open(source.fileno(), "rb", buffering=512, closefd=False) as file:
            for page in _pages(file, start, rows[-1]):
                if page.start == start and not page.rows:
                    dictionary = source.read_at(page.size, page.start)
                elif len(own := among(rows, page.first, page.rows)):
                    content = dictionary * page.is_coded + source.read_at(page.size, page.start)
                    alone = pq.ParquetFile(
                        _PageAtOffset(content, start, source.size()),
                        metadata=self.metadata,
                        read_dictionary=[name] * page.is_coded,  # else each row would get its text
                        buffer_size=len(content),
                        pre_buffer=False,
                        page_checksum_verification=True,
                    )
                    batches = alone.iter_batches(page.rows, [group], [name], use_threads=False)
                    if (batch := next(batches, None)) is None or len(batch) != page.rows:
                        raise pa.ArrowInvalid("a page lacks some of its rows")
                    values = pa.concat_arrays([batch.column(0).slice(row, 1) for row in own])
                    yield values.cast(kind, safe=False)  # which lets bad UTF-8 through


def among(rows: RowNumbers, first: int, count: int) -> RowNumbers:
    """Those within so many from the `first`, counted from it."""
    return rows[slice(*np.searchsorted(rows, (first, first + count)))] - first


def _pages(file: IO[bytes], start: int, last_row: int) -> Iterator[_Page]:
    first = 0
    while first <= last_row:
        file.seek(start)
        header = _struct(file)
        if header.get(_SIZE, -1) < 0 or header.keys().isdisjoint((_DATA, _DATA_V2, _DICTIONARY)):
            raise pa.ArrowInvalid("a page's header is damaged")
        data = header.get(_DATA) or header.get(_DATA_V2) or {}
        rows, encoding = (
            data.get(_ROWS, 0),
            data.get(_ENCODING if _DATA in header else _ENCODING_V2),
        )
        size = file.tell() - start + header[_SIZE]
        yield _Page(start, size, first, rows, encoding in _BY_DICTIONARY)
        start, first = start + size, first + rows


def _struct(file: IO[bytes]) -> dict[int, Any]:
    """The numbers and structs of one in Thrift's compact protocol, by their fields."""
    fields, field = dict[int, Any](), 0
    while byte := _byte(file):
        step, kind = divmod(byte, 16)
        field = field + step if step else _varint(file) // 2
        if kind == _STRUCT:
            fields[field] = _struct(file)
        elif kind == _BYTES:
            file.seek(_varint(file), io.SEEK_CUR)
        elif kind not in _BOOLEANS:
            fields[field] = _varint(file) // 2  # the lowest bit is a sign
    return fields


def _varint(file: IO[bytes]) -> int:
    number = shift = 0
    while (byte := _byte(file)) >= 128:
        number, shift = number | (byte - 128) << shift, shift + 7
    return number | byte << shift


def _byte(file: IO[bytes]) -> int:
    if not (byte := file.read(1)):
        raise pa.ArrowInvalid("a page's header is cut short")
    return byte[0]


class _PageAtOffset(io.RawIOBase):
    """A file of some size, with nothing but some bytes at one place."""

    def __init__(self, content: bytes, start: int, size: int) -> None:
        self._content, self._start, self._size, self._at = content, start, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        return self._content[self._at - self._start :][:size]
