"""Which verdicts are failures, and a sample of a day's that the order of its rows cannot change."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl
import polars_hash
import pyarrow as pa

from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.logs.index import redactor_of
from judgelib.redaction.redactor import Found
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.forgotten import forgotten_ids
from judgelib.store.verdicts import verdict_batches

VERDICT = {"id": pl.String, "label": pl.String, "reasoning": pl.String, "weight": pl.Float64}


class FailureSample(NamedTuple):
    """Some of a day's failures, drawn by the hash of their ids."""

    rows: pl.DataFrame  # id, label, reasoning, and a weight by which they stand for all
    traffic: float  # the rows that the day's verdicts stand for
    worth: float  # those verdicts, as independent rows
    is_whole: bool  # whether every failure of the day is here


def is_failure(criterion: Criterion, counted: DayCounts) -> pl.Expr:
    """A label that the criterion no longer has passes if it did on the day."""
    gone = [label for label in counted.passing if label not in criterion.labels]
    return ~pl.col("label").is_in([*criterion.upper_side, *criterion.not_applicable, *gone])


def with_safe_ids(config: Config, rows: pl.DataFrame) -> pl.DataFrame:
    """Under today's `redact`, and without the rows that an unfinished `forget` has left."""
    rows = rows.filter(~forgotten_ids(Bucket(config.store)).has("id"))
    redactor = redactor_of(config.logs, config.redact)
    return rows.with_columns(id=redactor.names(rows["id"], config.logs.id))


def with_safe_reasoning(config: Config, rows: pl.DataFrame) -> pl.DataFrame:
    texts = rows["reasoning"].rechunk().to_arrow().cast(pa.large_string())
    redacted = redactor_of(config.logs, config.redact).texts(texts, Found())
    return rows.with_columns(reasoning=pl.Series(redacted))


def draw(parts: Iterable[pl.DataFrame], size: int) -> pl.DataFrame:
    """The rows whose ids have the least hashes, in that order."""
    kept = pl.DataFrame(schema={**VERDICT, "hash": pl.UInt64})
    for part in parts:
        rows = part.with_columns(hash=polars_hash.col("id").nchash.xxh3_64())
        if 0 < kept.height == size:
            rows = rows.filter(pl.col("hash") < kept["hash"][-1])
        # Copied through Arrow, since polars would keep all of a part's text for the sake of a few.
        few = pl.DataFrame(rows.sort("hash").head(size).to_arrow())
        kept = pl.concat([kept, few], how="diagonal", rechunk=True).sort("hash").head(size)
    return kept.drop("hash")


def sample_failures(config: Config, counted: DayCounts, size: int) -> FailureSample:
    criterion = config.criteria[counted.criterion]
    sampled, judged, failed = Counter[float](), Counter[float](), Counter[float]()

    def failures() -> Iterator[pl.DataFrame]:
        for rows in verdict_batches(Bucket(config.store), counted.verdicts_path, list(VERDICT)):
            sampled.update(_weights(rows["weight"]))
            applicable = rows.filter(~pl.col("label").is_in(criterion.not_applicable))
            judged.update(_weights(applicable.drop_nulls("label")["weight"]))
            # A forgotten row has lost its id and its reasoning, but is still part of the traffic.
            own = rows.filter(is_failure(criterion, counted)).drop_nulls(["id", "label"])
            failed.update(_weights(own["weight"]))
            yield own

    kept = draw(failures(), size)
    # A sample's weights add up to the day's rows only on average.
    to_day = counted.counts[0].n_rows / (_total(sampled) or 1)
    scale = to_day * _total(failed) / (_total(_weights(kept["weight"])) or 1)
    rows = with_safe_reasoning(config, with_safe_ids(config, kept))
    rows = rows.with_columns(pl.col("weight") * scale)
    is_whole = kept.height == failed.total() and judged.keys() <= {1.0}
    return FailureSample(rows, to_day * _total(judged), counted.counts[0].judged, is_whole)


def _weights(weights: pl.Series) -> dict[float, int]:
    """Counted, since a plain sum would depend on the order of the rows."""
    return dict(weights.value_counts().iter_rows())


def _total(weights: Mapping[float, int]) -> float:
    return math.fsum(weight * rows for weight, rows in weights.items())
