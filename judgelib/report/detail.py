"""A closer look at one day: its ranked segments, and the labels behind it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from judgelib.config.logs import OVERALL
from judgelib.report.published import PublishedDay, Row
from judgelib.stats.counts import NO_LABELS, Confusion, tail_of
from judgelib.stats.error_rates import error_rates
from judgelib.stats.fit import IntervalOptions
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import load_calibration

MOST_SEGMENTS = 15


@dataclass(frozen=True)
class Breakdown:
    """The worst segments of one dimension, and how many it has in all."""

    dimension: str
    count: int
    rows: list[Row]  # the lowest rate first


def rank_segments(day: PublishedDay) -> list[Breakdown]:
    """Of too many, those with the lowest upper limit: the lowest estimates are mostly noise."""
    segments = day.figures.filter(pl.col("dimension") != OVERALL)
    breakdowns = []
    for part in segments.partition_by("dimension"):
        shown = part.sort("ci_high", "raw_rate", "segment", nulls_last=True).head(MOST_SEGMENTS)
        ranked = shown.sort("estimate", "raw_rate", "segment", nulls_last=True)
        breakdowns.append(Breakdown(part["dimension"][0], part.height, ranked.to_dicts()))
    return breakdowns


def calibration_of(store: Bucket, day: PublishedDay) -> dict[str, Any] | None:
    basis = day.publication.basis
    if basis.test is None:
        return None
    stored = load_calibration(store, basis.counted.criterion, basis.test.calibration_id)
    options = IntervalOptions(tail_of(basis.confidence), basis.seed)
    return {
        "id": basis.test.calibration_id,
        "measured_at": stored.measured_at if stored else None,
        "used": basis.test.used,
        "test": Confusion.total(basis.test.overall, basis.audit or NO_LABELS),
        "rates": error_rates(basis.test.readings[0].overall, options),
    }
