"""The light columns of the logs: each row's id, day, segments and cluster, but not its text."""

from collections.abc import Iterator, Sequence
from itertools import chain
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa

from judgelib.cells.mixed import Mixed
from judgelib.cells.values import is_text
from judgelib.config.logs import CROSS, Logs
from judgelib.config.redact import Rules
from judgelib.errors import InputError
from judgelib.gathering import gather
from judgelib.logs.copies import padded
from judgelib.logs.fields import json_column
from judgelib.logs.reading import Positions, Rows, read_rows
from judgelib.logs.source import Fragment, require_column
from judgelib.logs.sql import sources_of
from judgelib.logs.times import local_times, within_calendar
from judgelib.redaction.redactor import Redactor, redactor_for, rule_names
from judgelib.store.forgotten import ForgottenIds

NO_SEGMENT = "(none)"
KEPT = "(logs.where)"  # the column of the traffic that holds that filter's answers
_FILTERED_ROWS = 500_000  # at a time
_BYTES_A_COLUMN = 3 << 20  # of a batch, since each column of each batch has a fixed cost
_ZERO_FRACTION = r"\.0+$"
_NUMBER = pl.Decimal(38, 9)  # holds 64-bit counters and nanosecond times exactly


def segment_columns(logs: Logs) -> dict[str, str]:
    """Each dimension's column in the index. Users' own names might clash with ours."""
    return {name: f"segment_{number}" for number, name in enumerate(logs.dimensions)}


def redactor_of(logs: Logs, redact: Rules) -> Redactor:
    """One that knows which columns each derived one is made of."""
    return redactor_for(rule_names(redact), sources_of(logs.derive))


def trace_filters(logs: Logs) -> dict[str, str]:
    """Each entry of `logs.group.where`, by the column of the traffic that holds its answers."""
    entries = logs.group.where if logs.group else []
    return {f"(logs.group.where {number})": sql for number, sql in enumerate(entries)}


def check_index_columns(fragments: Sequence[Fragment], logs: Logs) -> None:
    require_column(fragments, logs.id, "logs.id", everywhere=True)
    require_column(fragments, logs.time, "logs.time", everywhere=True)
    for name, use in _optional_columns(logs).items():
        require_column(fragments, name, use, everywhere=False)


def read_index(
    fragments: Sequence[Fragment], logs: Logs, redact: Rules, forgotten: ForgottenIds | None = None
) -> Iterator[pl.DataFrame]:
    """Batches of position, id, day, time, has_time, the segments, and perhaps cluster and version.

    The first is empty, so that there is always one. With `logs.group`, they are for `as_traces`.
    With `forgotten`, they have is_forgotten too.
    """
    columns = list(dict.fromkeys([logs.id, logs.time, *_optional_columns(logs)]))
    columns += trace_filters(logs)
    nothing = Rows(np.zeros(0, np.int64), pa.table({name: pa.nulls(0) for name in columns}))
    batches = _read_kept(fragments, columns) if logs.where else _read_light(fragments, columns)
    redactor = redactor_of(logs, redact)
    return (_index_batch(rows, logs, redactor, forgotten) for rows in chain([nothing], batches))


def with_segments(index: pl.DataFrame, logs: Logs) -> pl.DataFrame:
    """With each dimension's segment in place of its parts, and a cluster for every row."""
    parts = {
        name: pl.col(f"part_{number}").fill_null(NO_SEGMENT)
        for number, name in enumerate(logs.segment_columns)
    }
    columns = {}
    for column, names in zip(segment_columns(logs).values(), logs.dimensions.values(), strict=True):
        escaped = (
            parts[name].cast(pl.String).str.replace_all("|", r"\|", literal=True) for name in names
        )
        segment = pl.concat_str(escaped, separator=CROSS) if names[1:] else parts[names[0]]
        columns[column] = segment.cast(pl.Categorical)
    if logs.cluster:
        columns["cluster"] = pl.col("cluster").fill_null("row " + pl.col("id").fill_null(""))
    return index.with_columns(**columns).drop("^part_.*$") if columns else index


def _read_light(
    fragments: Sequence[Fragment], columns: Sequence[str], positions: Positions | None = None
) -> Iterator[Rows]:
    return read_rows(fragments, columns, positions, _BYTES_A_COLUMN * len(columns))


def _read_kept(fragments: Sequence[Fragment], columns: Sequence[str]) -> Iterator[Rows]:
    """The filter's columns first, so that no more is read of a fragment that it empties."""
    for some in gather(fragments, lambda fragment: fragment.rows, _FILTERED_ROWS):
        kept = [found[table[KEPT].to_numpy()] for found, table in read_rows(some, [KEPT])]
        yield from _read_light(some, columns, np.concatenate([np.zeros(0, np.int64), *kept]))


def _optional_columns(logs: Logs) -> dict[str, str]:
    """The config key of each column that some files may lack."""
    named = [(name, "logs.segments") for name in logs.segment_columns]
    named += [(logs.cluster or "", "logs.cluster"), (logs.version or "", "logs.version")]
    if group := logs.group:
        named += [(name, "logs.group.order_by") for name in group.order_by]
        named += [(group.row_id or "", "logs.group.row_id")]
    return {name: use for name, use in named if name}


def _index_batch(
    batch: Rows, logs: Logs, redactor: Redactor, forgotten: ForgottenIds | None
) -> pl.DataFrame:
    def names(column: str) -> pl.Series:
        return as_names(series(batch.table, column))

    def stored_names(column: str) -> pl.Series:
        return redactor.names(names(column), column)

    stored, raw_ids = series(batch.table, logs.time), names(logs.id)
    times = local_times(stored, logs)
    columns = {
        "position": pl.Series(batch.positions),
        "id": redactor.names(raw_ids, logs.id),
        "day": times.dt.date(),
        "time": _nanoseconds(stored, logs, times if logs.timezone == "UTC" else None),
        "has_time": pl.Series(batch.table[logs.time].is_valid(), dtype=pl.Boolean),
    }
    columns |= {
        f"part_{number}": _as_segments(batch.table, name, redactor)
        for number, name in enumerate(logs.segment_columns)
    }
    if forgotten is not None:  # by either spelling, since the rules may have changed
        ids = pl.DataFrame({"raw": raw_ids, "id": columns["id"]})
        is_barred = forgotten.has("raw") | (forgotten.has("id") if redactor.rules else False)
        columns["is_forgotten"] = ids.with_columns(is_barred=is_barred)["is_barred"]
    if logs.cluster:
        columns["cluster"] = stored_names(logs.cluster)
    if logs.version:
        columns["version"] = names(logs.version)
        columns["version_number"] = _as_numbers(series(batch.table, logs.version), logs)
    if not (group := logs.group):
        return with_segments(pl.DataFrame(columns), logs)
    for number, name in enumerate(group.order_by):
        numbers = _as_numbers(series(batch.table, name), logs)
        words = pl.select(pl.when(numbers.is_null()).then(padded(pl.lit(names(name)))))
        columns |= {f"order_{number}": numbers, f"order_{number}_words": words.to_series()}
    if group.row_id:
        columns["row_id"] = names(group.row_id)
    for name in trace_filters(logs):
        columns[name] = pl.Series(batch.table[name], dtype=pl.Boolean)
    return pl.DataFrame(columns)


def _as_segments(table: pa.Table, column: str, redactor: Redactor) -> pl.Series:
    """Each value is named once, however many rows have it."""
    values, codes = table[column], None
    if is_text(values.type) or pa.types.is_integer(values.type):
        encoded = values.combine_chunks().dictionary_encode()
        table, codes = pa.table({column: encoded.dictionary}), pl.Series(encoded.indices)
    names = redactor.names(as_names(series(table, column)), column).cast(pl.Categorical)
    return names if codes is None else names.gather(codes)


def _as_numbers(values: pl.Series, logs: Logs) -> pl.Series:
    """Numbers and times by their value, also where they are stored as text. Else null."""
    if values.dtype in (pl.Date, pl.Datetime):
        return _nanoseconds(values, logs).cast(_NUMBER) / 10**9
    text = as_names(values)
    numbers = text.cast(_NUMBER, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return numbers.fill_null(_nanoseconds(text, logs).cast(_NUMBER) / 10**9)


def _nanoseconds(values: pl.Series, logs: Logs, in_utc: pl.Series | None = None) -> pl.Series:
    """Instants, since a wall clock repeats an hour when summer time ends."""
    if in_utc is None:
        in_utc = local_times(values, logs.model_copy(update={"timezone": "UTC"}))
    instants = in_utc.dt.epoch("us") * 1000
    is_finer = isinstance(values.dtype, pl.Datetime) and values.dtype.time_unit == "ns"
    return instants + values.to_physical() % 1000 if is_finer else instants


def series(table: pa.Table, name: str) -> pl.Series:
    """A column that `read_rows` gave, in a type that polars has."""
    column, kind = table[name], table[name].type
    if isinstance(kind, Mixed):
        column = json_column(column.to_pylist())
    elif isinstance(kind, pa.BaseExtensionType):
        column = column.cast(kind.storage_type)
    elif kind.num_fields:  # only its being nested matters
        return pl.Series(name, [None] * len(column), pl.List(pl.Null))
    elif pa.types.is_duration(kind):
        column = column.cast(pa.int64())
    elif pa.types.is_decimal256(kind):
        return pl.Series(name, column.cast(pa.string())).str.replace(_ZERO_FRACTION, "")
    elif is_text(kind) and not _is_utf8(column):
        stored = column.cast(pa.large_binary()).to_pylist()
        texts = [None if v is None else v.decode(errors="backslashreplace") for v in stored]
        return pl.Series(name, texts, pl.String)
    try:
        return pl.Series(name, column)
    except pl.exceptions.ComputeError:  # a zone that polars lacks, such as +05:30
        return pl.Series(name, column.cast(pa.timestamp(kind.unit, "UTC")))


def _is_utf8(column: pa.ChunkedArray) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def as_names(values: pl.Series) -> pl.Series:
    """Ids or segment values as text that is the same whichever type stored them. Blank is null."""
    if values.dtype.is_nested():
        raise InputError(
            f"Column {values.name!r} is nested, so it cannot be an id, a segment or a cluster. "
            "Name a field of a struct as column.field."
        )
    if values.dtype == pl.Binary:
        values = _bytes_as_names(values)
    elif values.dtype.is_float() or values.dtype.is_decimal():
        values = values.fill_nan(None) if values.dtype.is_float() else values
        values = values.cast(pl.String).str.replace(_ZERO_FRACTION, "")
    return within_calendar(values).cast(pl.String).str.strip_chars().replace("", None)


def _bytes_as_names(values: pl.Series) -> pl.Series:
    """Text where the bytes are text; else hex, with sixteen bytes written as a UUID."""

    def name(value: bytes) -> str:
        text = value.decode(errors="replace")
        return text if text.isprintable() and "\ufffd" not in text else _hex(value)

    return pl.Series([None if value is None else name(value) for value in values], dtype=pl.String)


def _hex(value: bytes) -> str:
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
