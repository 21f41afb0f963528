"""Which verdicts are failures, and a sample of a day's that the order of its rows cannot change."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl
import polars_hash
import pyarrow as pa

from judgelib.config import Config
from judgelib.config.model import Criterion
from judgelib.logs.index import redactor_of
from judgelib.redaction.redactor import Found
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.forgotten import forgotten_ids
from judgelib.store.verdicts import verdict_batches

_COLUMNS = {"id": pl.String, "label": pl.String, "reasoning": pl.String, "weight": pl.Float64}


class FailureSample(NamedTuple):
    """Some of a day's failures, drawn by the hash of their ids."""

    rows: pl.DataFrame  # id, label, reasoning, and a weight by which they stand for all
    traffic: float  # the rows that the day's verdicts stand for
    worth: float  # those verdicts, as independent rows
    is_whole: bool  # whether every failure of the day is here


def is_failure(criterion: Criterion) -> pl.Expr:
    return ~pl.col("label").is_in([*criterion.upper_side, *criterion.not_applicable])


def judged_rows(config: Config, counted: DayCounts) -> Iterator[pl.DataFrame]:
    """Those to which the criterion applies. A forgotten row has lost its id, and is left out."""
    applies = ~pl.col("label").is_in(config.criteria[counted.criterion].not_applicable)
    for rows in verdict_batches(Bucket(config.store), counted.verdicts_path, list(_COLUMNS)):
        yield rows.filter(applies, pl.col("id").is_not_null())


def fit_to_show(config: Config, rows: pl.DataFrame) -> pl.DataFrame:
    """Under today's `redact`, and without the rows that an unfinished `forget` has left."""
    redactor, forgotten = (
        redactor_of(config.logs, config.redact),
        forgotten_ids(Bucket(config.store)),
    )
    rows = rows.filter(~forgotten.has("id"))
    return with_redacted_reasoning(config, rows).with_columns(
        id=redactor.names(rows["id"], config.logs.id)
    )


def with_redacted_reasoning(config: Config, rows: pl.DataFrame) -> pl.DataFrame:
    texts = rows["reasoning"].rechunk().to_arrow().cast(pa.large_string())
    redacted = redactor_of(config.logs, config.redact).texts(texts, Found())
    return rows.with_columns(reasoning=pl.Series(redacted))


def sample_failures(config: Config, counted: DayCounts, size: int) -> FailureSample:
    is_failed = is_failure(config.criteria[counted.criterion])
    judged, failed = Counter[float](), Counter[float]()
    kept = pl.DataFrame(schema={**_COLUMNS, "draw": pl.UInt64})
    for rows in judged_rows(config, counted):
        judged.update(_weights(rows))
        failed.update(_weights(rows := rows.filter(is_failed)))
        drawn = rows.with_columns(draw=polars_hash.col("id").nchash.xxh3_64())
        if kept.height == size:
            drawn = drawn.filter(pl.col("draw") < kept["draw"][-1])
        kept = pl.concat([kept, drawn]).sort("draw").head(size)
    scale = _total(failed) / (_total(_weights(kept)) or 1)
    rows = fit_to_show(config, kept.drop("draw")).with_columns(pl.col("weight") * scale)
    is_whole = kept.height == failed.total() and failed.keys() <= {1.0}
    return FailureSample(rows, _total(judged), counted.counts[0].judged, is_whole)


def _weights(rows: pl.DataFrame) -> dict[float, int]:
    return dict(rows["weight"].value_counts().iter_rows())


def _total(weights: Mapping[float, int]) -> float:
    return math.fsum(weight * rows for weight, rows in weights.items())
