"""The stage that reads sampled rows' text and gives each its cache key. The text stays there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl
import polars_hash

from judgelib.engine.executors.exchange import Partition, load
from judgelib.judge.prompt import Judge
from judgelib.judge.reply import Outcome
from judgelib.judge.template import Rendered
from judgelib.logs.source import Fragment
from judgelib.logs.traces import MOST_SPANS, SPANS, read_items
from judgelib.redaction.redactor import Found
from judgelib.store.forgotten import ForgottenIds

NAMED_ROWS = 5
_HUGE = pl.lit(f"it has over {MOST_SPANS:,} rows; see that logs.id names one trace")


class Texts(NamedTuple):
    """How the rows of some samples become the texts that their judges are shown."""

    judges: Sequence[Judge]  # of each sample
    columns: Sequence[str]
    forgotten: ForgottenIds = ForgottenIds()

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
    """What `redact` found in some texts, for the first judge that is shown them."""

    judge: int
    found: Found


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
    positions, first_alike = rows["position"].unique().sort(), texts.first_alike()[rows["sample"]]
    keys: dict[int, list[pl.DataFrame]] = {number: [] for number in first_alike.unique()}
    found = {number: Found() for number in keys}
    for _, table in read_items(part[0], texts.columns, rows):
        for number, frames in keys.items():
            frames.append(text_keys(texts.judges[number].render(table, found[number])))
    yield from (Redacted(*pair) for pair in found.items() if pair[1])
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
        own = own.hstack(pl.concat(frames, rechunk=True)[positions.search_sorted(own["position"])])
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
        yield own.drop("problem").with_columns(key, is_forgotten=texts.forgotten.has("id"))
        yield from _summarise(own.filter(pl.col("unsent").is_not_null()))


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
