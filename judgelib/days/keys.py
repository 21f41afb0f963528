"""The stage that reads sampled rows' text and gives each its cache key. The text stays there."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import polars_hash

from judgelib.engine.executors.exchange import Partition, load
from judgelib.judge.prompt import Judge
from judgelib.judge.reply import Outcome
from judgelib.judge.template import Rendered
from judgelib.logs.reading import Positions
from judgelib.logs.source import Fragment
from judgelib.logs.traces import MOST_SPANS, SPANS, read_items
from judgelib.redaction.redactor import Found

NAMED_ROWS = 5
_HUGE = pl.lit(f"it has over {MOST_SPANS:,} rows; see that logs.id names one trace")


class Texts(NamedTuple):
    """How the rows of some samples become the texts that their judges are shown."""

    judges: Sequence[Judge]  # of each sample
    columns: Sequence[str]

    def first_alike(self) -> pl.Series:
        """For each judge, the number of the first that is shown the same text."""
        inputs = [(judge.input, judge.truncate, bool(judge.function)) for judge in self.judges]
        return pl.Series([inputs.index(own) for own in inputs])


class Unsent(NamedTuple):
    """Some rows of one sample that have nothing to send."""

    sample: int
    rows: int
    unreadable: int
    examples: list[str]  # of the unreadable ones


class Redacted(NamedTuple):
    """What `redact` found in some texts, which are in the samples of these criteria."""

    criteria: list[str]
    found: Found


class _Shared(NamedTuple):
    """Rows that are rendered together, and once."""

    judge: int  # the first that is shown their texts
    positions: Positions  # in order
    redacted: Redacted


def as_number(key: pl.Expr) -> pl.Expr:
    """Keys travel as 128-bit integers, which polars joins several times faster than bytes."""
    return key.bin.reinterpret(dtype=pl.UInt128, endianness="big")


def by_key(count: int) -> pl.Expr:
    return pl.col("key") % count


def add_keys(
    texts: Texts, part: tuple[list[Fragment], Partition]
) -> Iterator[pl.DataFrame | Unsent | Redacted]:
    """Adds `key`, the text's `size`, and for a row with nothing to send its outcome as `unsent`."""
    rows = load(part[1])
    first_alike = texts.first_alike()[rows["sample"]]
    shared = list(_shared_rows(texts, rows, first_alike))
    keys: dict[int, list[pl.DataFrame]] = {own.judge: [] for own in shared}
    for read, table in read_items(part[0], texts.columns, rows):
        for number, positions, redacted in shared:
            wanted = positions[slice(*np.searchsorted(positions, [read[0], read[-1] + 1]))]
            if len(wanted):
                some = table if len(wanted) == len(read) else table.take(read.searchsorted(wanted))
                rendered = texts.judges[number].render(some, redacted.found)
                keys[number].append(text_keys(rendered).with_columns(at=wanted))
    yield from (own.redacted for own in shared if own.redacted.found)
    unsent = (
        pl.when(pl.col("id").is_null())
        .then(pl.lit(Outcome.NO_ID.value))
        .when(pl.col("problem").is_not_null())
        .then(pl.lit(Outcome.UNREADABLE.value))
        .when(pl.col("size") == 0)
        .then(pl.lit(Outcome.EMPTY.value))
    )
    for number, frames in keys.items():
        own = rows.filter(first_alike == number)
        keyed = pl.concat(frames, rechunk=True).sort("at")
        own = own.hstack(keyed.drop("at")[keyed["at"].search_sorted(own["position"])])
        if SPANS in own.columns:
            is_huge = pl.col(SPANS).list.len() > MOST_SPANS
            own = own.with_columns(problem=pl.when(is_huge).then(_HUGE).otherwise("problem"))
        own = own.with_columns(unsent=unsent.cast(pl.Categorical))
        # Rows with nothing to send would else share one key, and so crowd one partition.
        key = (
            pl.when(pl.col("unsent").is_null())
            .then("key")
            .otherwise(pl.col("position").cast(pl.UInt128))
        )
        yield own.drop("problem").with_columns(key)
        yield from _summarise(own.filter(pl.col("unsent").is_not_null()))


def _shared_rows(texts: Texts, rows: pl.DataFrame, first_alike: pl.Series) -> Iterator[_Shared]:
    """Under `redact` they are parted by who sampled them, so that each counts its own matches."""
    names = pl.Series([judge.criterion for judge in texts.judges])
    for number in first_alike.unique():
        own = rows.select("position", "sample").filter(first_alike == number)
        parts: list[tuple[Iterable[str], pl.Series]] = [([], own["position"].unique())]
        if texts.judges[number].redact:
            own = own.with_columns(criteria=names[own["sample"]])
            own = own.group_by("position").agg(pl.col("criteria").unique().sort())
            parts = list(zip(*own.group_by("criteria").agg("position"), strict=True))
        for criteria, positions in parts:
            yield _Shared(number, positions.sort().to_numpy(), Redacted(list(criteria), Found()))


def text_keys(rendered: Rendered) -> pl.DataFrame:
    """Each text's key and size, and why it is unreadable."""
    texts, unreadable = pl.Series("text", rendered.texts), rendered.unreadable
    problems = pl.repeat(None, len(texts), dtype=pl.String, eager=True)
    if unreadable:
        problems = pl.Series(list(map(unreadable.get, range(len(texts)))), dtype=pl.String)
    digest = polars_hash.col("text").chash.sha2_256()  # as `content_key`, without the GIL
    return texts.to_frame().select(
        key=digest.str.head(32).str.to_integer(base=16, dtype=pl.UInt128),
        size=pl.col("text").str.len_bytes(),
        problem=problems,
    )


def _summarise(unsent: pl.DataFrame) -> Iterator[Unsent]:
    for (sample,), rows in unsent.sort("position").group_by("sample"):
        failed = rows.drop_nulls("problem")
        examples = [
            f"id {(id_ or '')[:80]!r}: {problem}"
            for id_, problem in failed.select("id", "problem").head(NAMED_ROWS).iter_rows()
        ]
        yield Unsent(sample, rows.height, failed.height, examples)
