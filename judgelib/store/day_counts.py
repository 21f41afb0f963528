"""One day under one judge version, as counts and as row-level verdicts, under `tallies/`.

Counts need no calibration, so new labels republish a day without reading its logs.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from judgelib.config.logs import OVERALL
from judgelib.stats.counts import Observed
from judgelib.store.bucket import Bucket
from judgelib.store.cache import VERDICT_FIELDS
from judgelib.store.classes import ClassCounts, Classes
from judgelib.store.formats import (
    DamagedFile,
    open_table,
    read_if_sound,
    table_writer,
    write_record,
)

Part = tuple[str, str]  # a dimension and a segment
WHOLE_DAY: Part = OVERALL, "all"
COUNTER_VERSION = 3  # raise it when rows or replies are read otherwise: days are then recounted
_ROW_GROUP_ROWS = 100_000
VERDICT_SCHEMA = pa.schema(
    [
        ("date", pa.date32()),
        ("criterion", pa.string()),
        ("judge_version", pa.string()),
        ("id", pa.string()),
        ("passed", pa.bool_()),
        *VERDICT_FIELDS,
        ("weight", pa.float64()),  # how many of the day's rows this one stands for
    ]
)


class Source(NamedTuple):
    """One version of a log file."""

    path: str
    size: int
    tag: str


class LabelCounts(NamedTuple):
    """How many independent units of a segment, clusters or single rows, have the same verdicts."""

    dimension: str
    segment: str
    weight: float
    labels: dict[str, int]  # one unit's rows with each
    unjudged: int  # and with none
    units: int


class Counts(NamedTuple):
    """The rows of a whole day or of one segment, once `passing` is applied."""

    dimension: str
    segment: str
    n_rows: int
    n_judged: int
    n_passed: int  # without `passing`, those of the upper side, which is no pass rate
    n_unjudged: int
    # The same as effective counts, which allow for sampling weights and clusters.
    passed: float
    judged: float  # less those that are not applicable
    unjudged: float
    classes: ClassCounts | None = None  # where there are more than two labels

    @property
    def applicable_rows(self) -> float:
        """`n_rows`, less those that the judge would call not applicable."""
        return self.n_rows * self.classes.applicable_share if self.classes else self.n_rows

    @property
    def observed(self) -> Observed:
        return Observed(self.passed, self.judged, self.unjudged)


class CommonText(NamedTuple):
    """A text that many of a day's rows share, so that one verdict decides them all."""

    key: str  # in hex, as `content_key` gives it
    id: str  # the least of its rows'
    label: str  # the judge's
    shares: list[tuple[str, str, float]]  # of the judged traffic, by dimension and segment


@dataclass(frozen=True)
class DayCounts:
    """What one judge version made of one day, and which logs that was."""

    name: str
    day: date
    criterion: str
    version: str
    passing: list[str]
    settings: str  # a digest of the config keys that choose and group the rows
    logs_path: str
    sources: list[Source]
    counts: list[Counts]  # the whole day comes first
    outcomes: dict[str, int]
    models: list[str]  # as the replies name them
    duplicate_ids: int
    without_time: int
    listed_at: datetime  # when its run listed the logs
    bought_until: datetime  # when its newest verdict was bought
    counter_version: int = 1
    to_retry: int = 0  # rows that have no final answer yet
    differing_ids: int = 0  # sampled ids whose copies differ
    without_time_share: float = 0.0  # of the rows that were read for this day
    left_out: list[str] = field(default_factory=list)  # the first few rows that could not be read
    by_label: list[LabelCounts] = field(default_factory=list)  # a publication leaves them out
    common_texts: list[CommonText] = field(default_factory=list)  # the commonest first
    # Digests of the SQL that chose its rows, and of that behind each derived segment column.
    sql: dict[str, str] = field(default_factory=dict)
    rows_around: tuple[int, int] = 0, 0  # of the days before and after it that its traces may reach
    classes: Classes | None = None

    @property
    def not_applicable(self) -> tuple[str, ...]:
        return self.classes.not_applicable if self.classes else ()

    @property
    def upper_side(self) -> list[str]:
        """The labels that its counts take as passed."""
        return self.passing or list(self.classes.upper_side if self.classes else ())

    @property
    def passed(self) -> pl.Expr:
        """Of a verdict's `label`. Null where the row is no part of a pass rate."""
        label = pl.col("label")
        counts = ~label.is_in(self.not_applicable) & bool(self.passing)
        return pl.when(counts).then(label.is_in(self.passing))

    def passes_alike(self, other: DayCounts) -> bool:
        return (self.passing, self.not_applicable) == (other.passing, other.not_applicable)

    @property
    def dimensions(self) -> list[str]:
        return list(dict.fromkeys(counts.dimension for counts in self.counts[1:]))

    @property
    def verdicts_path(self) -> str:
        return verdicts_path(self.criterion, self.version, self.day, self.name)


def whole_day_first(segment: tuple[str, str]) -> tuple[bool, tuple[str, str]]:
    """The order of a day's segments, each given with its dimension."""
    return segment != WHOLE_DAY, segment


def write_verdicts(store: Bucket, counted: DayCounts, frames: Iterable[pl.DataFrame]) -> None:
    """From frames of each row's id, weight and the fields of its verdict."""
    with table_writer(store, counted.verdicts_path, VERDICT_SCHEMA) as writer:
        for frame in frames:
            rows = frame.with_columns(
                date=counted.day,
                criterion=pl.lit(counted.criterion),
                judge_version=pl.lit(counted.version),
                passed=counted.passed,
            )
            for part in rows.select(VERDICT_SCHEMA.names).iter_slices(_ROW_GROUP_ROWS):
                writer.write_table(part.to_arrow().cast(VERDICT_SCHEMA))


def verdicts_path(criterion: str, version: str, day: date, name: str) -> str:
    return f"{_folder(criterion, version, day)}/{name}.parquet"


def save_day_counts(store: Bucket, counted: DayCounts) -> None:
    """Its verdicts must be stored first: this record is what says that they are whole."""
    write_record(store, _record_path(counted), counted)


def stored_by_label(store: Bucket, counted: DayCounts) -> list[LabelCounts]:
    """Empty where the record is lost, or is too old to have them."""
    found = read_if_sound(store, _record_path(counted), DayCounts)
    return found.by_label if found else []


def latest_day_counts(store: Bucket, criterion: str, version: str, day: date) -> DayCounts | None:
    records = store.files(_folder(criterion, version, day), ".json")
    return read_if_sound(store, records[-1].path, DayCounts) if records else None


def every_day_counts(store: Bucket, criterion: str, version: str, day: date) -> Iterator[DayCounts]:
    """Each time that the day was counted, newest first."""
    records = reversed(store.files(_folder(criterion, version, day), ".json"))
    return filter(None, (read_if_sound(store, record.path, DayCounts) for record in records))


def has_verdicts(store: Bucket, counted: DayCounts) -> bool:
    """Whether its row-level file is still there, and opens."""
    if file := store.stat(counted.verdicts_path):
        with suppress(DamagedFile, FileNotFoundError), open_table(store, file):
            return True
    return False


def _record_path(counted: DayCounts) -> str:
    return counted.verdicts_path.removesuffix("parquet") + "json"


def _folder(criterion: str, version: str, day: date) -> str:
    return f"tallies/{criterion}/{version}/dt={day}"
