"""A criterion's shares and mean, over the days of a report and in one day's segments."""

from dataclasses import dataclass

import polars as pl

from judgelib.config.logs import OVERALL
from judgelib.report.detail import MOST_SEGMENTS, Breakdown
from judgelib.report.published import PublishedDay, PublishedFiles, Row
from judgelib.report.trend import Trend
from judgelib.store.formats import read_table


@dataclass(frozen=True)
class ClassTrend:
    """Overall rows of the classes table, oldest first, and the segments of the day shown."""

    shares: dict[str, list[Row]]  # by label, for those that the day shown has
    means: list[Row]  # empty if its labels are no scale
    today: list[Row]  # the day shown: its mean, if it has one, and then its shares
    breakdowns: list[Breakdown]  # each row has a segment's `figures`: its mean, or else its shares


def read_classes(published: PublishedFiles, trend: Trend, shown: PublishedDay) -> ClassTrend | None:
    if not shown.publication.basis.counted.classes:
        return None
    table = pl.DataFrame(read_table(published.store, shown.publication.classes_path))
    has_mean = "mean" in table["measure"]
    whole = table.filter(pl.col("measure").is_in(["mean", "share"]), dimension=OVERALL)
    today = whole.sort(pl.col("measure") != "mean", maintain_order=True).to_dicts()
    rows = [row for day in published.classes(trend.days) for row in day]
    shares = {
        label: [row for row in rows if (row["measure"], row["label"]) == ("share", label)]
        for label in whole.filter(measure="share")["label"]
    }
    means = [row for row in rows if has_mean and row["measure"] == "mean"]
    return ClassTrend(shares, means, today, _breakdowns(table, has_mean))


def _breakdowns(table: pl.DataFrame, has_mean: bool) -> list[Breakdown]:
    """A scale's segments that are most surely low come first, and otherwise the largest."""
    rows = table.filter(pl.col("dimension") != OVERALL, measure="mean" if has_mean else "share")
    rank = pl.col("ci_high") if has_mean else -pl.col("n_rows")
    segments = rows.group_by("dimension", "segment", maintain_order=True).agg(
        pl.first("n_rows"),
        rank=rank.first(),
        figures=pl.struct("measure", "label", "raw", "estimate", "ci_low", "ci_high"),
    )
    return [
        Breakdown(part["dimension"][0], part.height, ranked.head(MOST_SEGMENTS).to_dicts())
        for part in segments.partition_by("dimension")
        for ranked in [part.sort("rank", "segment", nulls_last=True)]
    ]
