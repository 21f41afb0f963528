"""A closer look at single days: ranked segments, the causes of drops, and failing examples."""

from dataclasses import dataclass
from itertools import islice

import polars as pl

from judgelib.alerts.drops import BASELINE, find_drops
from judgelib.alerts.history import History
from judgelib.alerts.wording import describe_mix
from judgelib.config.logs import OVERALL
from judgelib.report.trend import Row, Trend
from judgelib.stats.change import split_change
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import Counts
from judgelib.store.forgotten import forgotten_ids
from judgelib.store.formats import read_table
from judgelib.store.metrics import Basis, Publication, require_publication
from judgelib.store.verdicts import verdict_batches

MOST_SEGMENTS = 15
MOST_DROPS = 3
MOST_EXAMPLES = 6
_DROP_CANDIDATES = 8
_EXAMPLE_BATCHES = 5


@dataclass(frozen=True)
class PublishedDay:
    """One criterion's publication of a day, with its table of figures."""

    publication: Publication
    figures: pl.DataFrame


@dataclass(frozen=True)
class Breakdown:
    """The worst segments of one dimension, and how many it has in all."""

    dimension: str
    count: int
    rows: list[Row]  # the lowest rate first


@dataclass(frozen=True)
class ChangeParts:
    """The parts of a day's change, on the corrected scale, by one breakdown."""

    dimension: str
    mix: float
    within: float


@dataclass(frozen=True)
class Drop:
    """A day on which the rate fell, and the segments in which it did."""

    overall: Row
    is_overall: bool  # or else only segments fell surely
    mix: str | None  # where a shift in the mix explains the overall fall, in the alert's words
    splits: list[ChangeParts]
    segments: list[Row]
    segment_count: int


def read_day(store: Bucket, row: Row) -> PublishedDay:
    """The very publication that a row came from, even if another has since replaced it."""
    publication = require_publication(store, row["date"], row["criterion"], row["publication_id"])
    return PublishedDay(publication, pl.DataFrame(read_table(store, publication.table_path)))


def rank_segments(day: PublishedDay) -> list[Breakdown]:
    """Of too many, those with the lowest upper limit: the lowest estimates are mostly noise."""
    segments = day.figures.filter(pl.col("dimension") != OVERALL)
    breakdowns = []
    for part in segments.partition_by("dimension"):
        shown = part.sort("ci_high", "raw_rate", "segment", nulls_last=True).head(MOST_SEGMENTS)
        ranked = shown.sort("estimate", "raw_rate", "segment", nulls_last=True)
        breakdowns.append(Breakdown(part["dimension"][0], part.height, ranked.to_dicts()))
    return breakdowns


def explain_drops(store: Bucket, trend: Trend, criteria: int) -> list[Drop]:
    """The newest days that alerted, then the steepest, if they pass the alert's own test."""
    alerted = {alert.date for alert in trend.alerts if alert.kind in ("drop", "mix")}
    falls = [day for day in trend.days if (day[f"{BASELINE}_high"] or 0) < 0]
    rows = [day for day in reversed(trend.days) if day["date"] in alerted]
    rows += sorted((d for d in falls if d["date"] not in alerted), key=lambda d: d[BASELINE])
    history = History(store)
    drops = (_drop(history, read_day(store, row), criteria) for row in rows[:_DROP_CANDIDATES])
    found = islice(filter(None, drops), MOST_DROPS)
    return sorted(found, key=lambda drop: drop.overall["date"], reverse=True)


def failed_rows(day: PublishedDay) -> int:
    """How many the judge failed. A row that is not applicable is no fail."""
    counted, whole = day.publication.basis.counted, day.publication.basis.counted.counts[0]
    if not (counted.classes and whole.classes):
        return whole.n_judged - whole.n_passed
    by_label = zip(counted.classes.labels, whole.classes.rows, strict=True)
    return sum(n for label, n in by_label if label not in counted.not_applicable) - whole.n_passed


def failing_examples(store: Bucket, day: PublishedDay) -> list[Row]:
    """The surest fails among the first verdicts, each with reasoning of its own."""
    path = day.publication.basis.counted.verdicts_path
    batches = verdict_batches(store, path, ["id", "passed", "label", "confidence", "reasoning"])
    is_shown = pl.col("id").is_not_null() & ~forgotten_ids(store).has("id")
    fails = [
        batch.filter(~pl.col("passed"), is_shown) for batch in islice(batches, _EXAMPLE_BATCHES)
    ]
    if not fails:
        return []
    ranked = pl.concat(fails).sort("confidence", "id", descending=[True, False], nulls_last=True)
    return ranked.unique("reasoning", keep="first", maintain_order=True)[:MOST_EXAMPLES].to_dicts()


def _drop(history: History, day: PublishedDay, criteria: int) -> Drop | None:
    basis = day.publication.basis
    drops = find_drops(history, basis, day.figures, criteria)
    if drops.rows.is_empty() and not drops.has_mix_lowered_rate:
        return None
    overall, segments = day.figures.row(0, named=True), drops.rows.filter("is_segment")
    mix = describe_mix(drops.mix, overall, drops.has_mix_lowered_rate) if drops.mix else None
    splits = _splits(basis, overall) if overall[BASELINE] is not None else []
    is_overall = segments.height < drops.rows.height
    return Drop(overall, is_overall, mix, splits, segments.head(5).to_dicts(), segments.height)


def _splits(basis: Basis, overall: Row) -> list[ChangeParts]:
    """Raw rates over the overall TPR + TNR - 1, so a judge's bias by segment counts as mix."""
    youden = overall["tpr"] + overall["tnr"] - 1
    both = _rates(basis.baselines[BASELINE], "before").join(
        _rates(basis.counted.counts, "after"), ["dimension", "segment"], "full", coalesce=True
    )
    return [
        ChangeParts(part["dimension"][0], *(share / youden for share in split_change(part)))
        for part in both.sort("dimension", "segment").partition_by("dimension")
        if part["rows_before"].sum() and part["rows_after"].sum()
    ]


def _rates(counts: list[Counts], period: str) -> pl.DataFrame:
    rows = [
        (
            c.dimension,
            c.segment,
            round(c.applicable_rows),
            c.passed / c.judged if c.judged else None,
        )
        for c in counts[1:]
    ]
    names = ["dimension", "segment", f"rows_{period}", f"rate_{period}"]
    kinds = [pl.String, pl.String, pl.Int64, pl.Float64]
    return pl.DataFrame(rows, dict(zip(names, kinds, strict=True)), orient="row")
