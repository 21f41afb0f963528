"""The last stages in tasks: giving each row its one outcome, counting by label, and writing."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import polars as pl

from judgelib.days.common_texts import find_candidates
from judgelib.days.look_up import Part
from judgelib.days.replies import key_within, replies_to
from judgelib.engine.executors.exchange import Partition, frames_of, load
from judgelib.judge.reply import Outcome, Verdict
from judgelib.judge.stored import answers
from judgelib.logs.traces import PLACE_IN_LOGS
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY, DayCounts, save_day_counts, write_verdicts

REPLY_COLUMNS = [*Verdict._fields, "bought_at"]
_FORGOTTEN = pl.lit(Outcome.FORGOTTEN.value)


class Breakdowns(NamedTuple):
    """How rows are grouped for counting."""

    segments: dict[str, str]  # each dimension's column
    labels: Sequence[str]  # of all the criteria
    is_clustered: bool

    @property
    def dimensions(self) -> dict[str, pl.Expr]:
        """A row's segment in each, the whole day included."""
        columns = {name: pl.col(column) for name, column in self.segments.items()}
        return {WHOLE_DAY[0]: pl.lit(WHOLE_DAY[1])} | columns


class AlikeRows(NamedTuple):
    """Some rows of one target that ended in the same way."""

    target: int
    outcome: str | None  # None where the reply has gone from the cache
    is_waiting: bool  # for a final answer
    model: str | None  # that gave their labels
    rows: int
    newest: datetime | None  # when the last of their labels was bought


class Summary(NamedTuple):
    """What the verdicts of one partition come to."""

    outcomes: list[AlikeRows]
    units: pl.DataFrame | None  # None where clusters must first be brought together
    candidates: pl.DataFrame  # the texts that may be common


def add_verdicts(
    table: pl.DataFrame, outcome_of_the_rest: str | None, breakdowns: Breakdowns, part: Part
) -> Iterator[pl.DataFrame | Summary]:
    """The rows of the table's targets, each with a verdict's fields."""
    rows = load(part.rows).drop(PLACE_IN_LOGS, "size").join(table, on="sample")
    replies = replies_to(rows, part.replies, REPLY_COLUMNS)
    own = answers(replies.select(key_within("place"), *REPLY_COLUMNS), ["key"])
    failures = part.unanswered.select(key_within("judge"), failure="outcome")
    rows = rows.join(own, left_on=key_within("place"), right_on="key", how="left").drop("key_right")
    rows = rows.join(failures, left_on=key_within("judge"), right_on="key", how="left")
    # A forgotten row keeps the verdict that it had. With none it is unjudged, and not left out:
    # rows are not forgotten at random.
    rows = rows.with_columns(
        pl.when(~pl.col("is_forgotten")).then(pl.col("id", "reasoning")),
        outcome=pl.coalesce("outcome", pl.when("is_forgotten").then(_FORGOTTEN)),
    ).drop("is_forgotten")
    rest = pl.lit(outcome_of_the_rest, pl.String)
    rows = rows.with_columns(
        is_waiting=pl.col("outcome").is_null() & pl.col("unsent").is_null(),
        outcome=pl.coalesce(pl.col("unsent").cast(pl.String), "outcome", "failure", rest),
    )
    yield rows.drop(
        "sample",
        "place",
        "judge",
        "key",
        "key_right",
        "unsent",
        "failure",
        "bought_at",
        "is_waiting",
    )
    has_label = pl.col("label").is_not_null()
    outcomes = rows.group_by(
        "target", "outcome", "is_waiting", pl.when(has_label).then("model")
    ).agg(pl.len(), pl.col("bought_at").filter(has_label).max())
    units = None if breakdowns.is_clustered else count_units(breakdowns, rows)
    yield Summary(list(map(AlikeRows._make, outcomes.iter_rows())), units, find_candidates(rows))


def without_text(partition: Partition) -> Iterator[pl.DataFrame]:
    return (rows.drop("id", "reasoning") for rows in frames_of(partition))


def count_clusters(breakdowns: Breakdowns, partition: Partition) -> pl.DataFrame:
    return count_units(breakdowns, load(partition))


def write(store: Bucket, part: tuple[dict[int, DayCounts], Partition]) -> None:
    """Only a target that is alone in its partition can be too large to hold."""
    days, partition = part
    whole = load(partition) if len(days) > 1 and partition else None
    for target, counted in days.items():
        frames = frames_of(partition) if whole is None else [whole.filter(target=target)]
        write_verdicts(store, counted, frames)
        save_day_counts(store, counted)


def count_units(breakdowns: Breakdowns, rows: pl.DataFrame) -> pl.DataFrame:
    """How many independent units, clusters or single rows, have each weight and each result.

    A unit's result is its rows with each label, and last its rows with none.
    """
    is_given = [pl.col("label").eq_missing(label) for label in (*breakdowns.labels, None)]
    frames = []
    for name, segment in breakdowns.dimensions.items():
        same = ["target", "segment", "weight"]
        units = rows.lazy().with_columns(segment=segment)
        if breakdowns.is_clustered:
            result = pl.concat_list(given.sum() for given in is_given)
            units = (
                units.group_by(*same, "cluster")
                .agg(result=result.first())
                .group_by(*same, "result")
                .len()
            )
        else:
            result = pl.concat_list(given.cast(pl.UInt32) for given in is_given)
            units = units.group_by(*same, "label").len().with_columns(result=result)
        frames.append(
            units.select(
                "target",
                pl.lit(name).alias("dimension"),
                pl.col("segment").cast(pl.String),
                "weight",
                "result",
                units=pl.col("len").cast(pl.Int64),
            )
        )
    return pl.concat(frames).collect()
