"""The judged rows that a draw chooses from: a random pool of bounded size."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from judgelib.alignment.judges import load_judge
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.labels.newest_days import newest_published
from judgelib.labels.records import DrawnBy, span
from judgelib.logs.index import redactor_of, segment_columns
from judgelib.logs.lookup import JudgedLookup
from judgelib.redaction.redactor import rule_names, sealed
from judgelib.stats.allocation import Traffic
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY, CommonText, Source
from judgelib.store.formats import DamagedFile
from judgelib.store.verdicts import verdict_batches

POOL_ROWS, _POOL_PER_LABEL = 50_000, 20
_MOST_MISSING = 0.02  # of a day's rows; with more gone from the logs, the rest are no fair sample
_SCHEMA = {
    "day": pl.Date,
    "id": pl.String,
    "label": pl.String,
    "model": pl.String,
    "weight": pl.Float64,
    "luck": pl.Float64,
}


class PublishedDay(NamedTuple):
    """The little that a draw needs of a day's current figures."""

    day: date
    version: str
    n_rows: int
    verdicts_path: str
    sources: list[Source]
    common_texts: list[CommonText]


@dataclass(frozen=True)
class Candidates:
    """Rows that have a verdict and are still in the logs."""

    rows: list[tuple[date, str]]  # each one's day and id
    verdicts: dict[tuple[date, str], DrawnBy]
    traffic: Traffic
    logs: JudgedLookup
    days: list[PublishedDay]  # oldest first
    passed_over: dict[date, str]
    accuracy: tuple[float, float] | None  # the newest day's TPR and TNR

    def common_rows(self) -> list[tuple[date, str]]:
        """A row of each text that many share, the commonest first."""
        rows, counts = {}, Counter[str]()
        for day in self.days:
            for text in day.common_texts:
                rows[text.key] = day.day, text.id
                share = sum(found[2] for found in text.shares if found[:2] == WHOLE_DAY)
                counts[text.key] += round(share * day.n_rows)
        return [rows[key] for key, _ in counts.most_common()]


def newest_days(store: Bucket, name: str) -> Period:
    if newest := newest_published(store, name):
        return Period(newest[-1], newest[0])
    raise InputError(
        f"{name!r} is not published for any day. Judge one first, with "
        "`judgelib run CONFIG --uncalibrated` if there are no labels yet."
    )


def find_candidates(
    config: Config, name: str, period: Period, size: int, random: np.random.Generator
) -> Candidates:
    store, criterion = Bucket(config.store), config.criteria[name]
    days, passed_over = _published(store, name, period)
    # A day may have been judged before `redact` changed the spelling of its ids.
    redactor, id_column = redactor_of(config.logs, config.redact), config.logs.id
    for day in days:
        day.common_texts[:] = [
            t._replace(id=redactor.name(t.id, id_column)) for t in day.common_texts
        ]
    each = max(POOL_ROWS // len(criterion.labels), _POOL_PER_LABEL * size // 2)
    while True:
        pool = _Pool(each)
        for day in days:
            if problem := pool.add_day(store, day, random):
                passed_over[day.day] = problem
        days = _remaining(days, passed_over, name)
        rows = pool.weighted_rows()
        rows = rows.with_columns(id=redactor.names(rows["id"], id_column))
        wanted = [*rows.select("day", "id").rows()]
        wanted += [(day.day, text.id) for day in days for text in day.common_texts]
        logs = JudgedLookup(config, {day.day: day.sources for day in days}, wanted)
        rows = rows.join(logs.latest_copies(), ["day", "id"], "left").sort("day", "id")
        missing = rows.group_by("day").agg(pl.col("position").is_null().mean())
        gone = missing.filter(pl.col("position") > _MOST_MISSING)["day"]
        passed_over |= {d.day: _why_gone(config, d) for d in days if d.day in gone} | logs.damage
        days = _remaining(days, passed_over, name)
        rows = rows.drop_nulls("position").filter(pl.col("day").is_in([day.day for day in days]))
        # Where expired days took up most of the pool, it is filled again from the others.
        if not pool.is_thinned or 2 * len(rows) >= len(pool.rows) or gone.is_empty():
            break
    segments = [_numbered(rows[column]) for column in segment_columns(config.logs).values()]
    passed = rows["label"].is_in(criterion.passing).to_numpy()
    numbers = _numbered(rows["label"]) if len(criterion.labels) > 2 else None
    versions = {day.day: day.version for day in days}
    labels = rows.select("day", "id", "label", "model").iter_rows()
    verdicts = {(day, id_): DrawnBy(versions[day], *rest) for day, id_, *rest in labels}
    return Candidates(
        rows=rows.select("day", "id").rows(),
        verdicts=verdicts,
        traffic=Traffic(rows["weight"].to_numpy(), passed, segments, labels=numbers),
        logs=logs,
        days=days,
        passed_over=dict(sorted(passed_over.items())),
        accuracy=_accuracy(store, name, days[-1].day),
    )


def _numbered(values: pl.Series) -> NDArray[np.intp]:
    return np.asarray(values.cast(pl.String).rank("dense") - 1, np.intp)


class _Pool:
    """The luckiest rows of each verdict, so that a rare verdict is kept whole."""

    def __init__(self, each: int) -> None:
        self.rows, self._each = pl.DataFrame(schema=_SCHEMA), each
        self._seen = Counter[str]()

    @property
    def is_thinned(self) -> bool:
        return self._seen.total() > len(self.rows)

    def add_day(self, store: Bucket, day: PublishedDay, random: np.random.Generator) -> str | None:
        """All of the day or, with the reason, none of it."""
        rows, seen = self.rows, Counter[str]()
        try:
            for batch in verdict_batches(
                store, day.verdicts_path, ["id", "label", "model", "weight"]
            ):
                judged = batch.drop_nulls(["id", "label"])
                new = judged.with_columns(
                    day=day.day,
                    label=pl.col("label").cast(pl.String),
                    luck=pl.Series(random.random(len(judged))),
                ).select(*_SCHEMA)
                seen.update(dict(new["label"].value_counts().rows()))
                if len(rows := pl.concat([rows, new])) > 4 * self._each * len(self._seen | seen):
                    rows = self._thinned(rows)
        except DamagedFile as error:
            return f"unreadable: {error}".rstrip(".")
        self.rows = self._thinned(rows)
        self._seen += seen
        return None if seen else "without a verdict"

    def weighted_rows(self) -> pl.DataFrame:
        """Each also stands for the rows of its verdict that were not kept."""
        seen = pl.col("label").replace_strict(self._seen, return_dtype=pl.Int64)
        return self.rows.with_columns(weight=pl.col("weight") * seen / pl.len().over("label"))

    def _thinned(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(
            pl.col("luck").rank("ordinal", descending=True).over("label") <= self._each
        )


def _published(
    store: Bucket, name: str, period: Period
) -> tuple[list[PublishedDay], dict[date, str]]:
    days, passed_over = [], dict.fromkeys(period, "not published")
    for day in sorted(day for day in metrics.published_days(store) if day in period):
        if current := metrics.read_current(store, day, name):
            counted = current.publication.basis.counted
            rows = counted.counts[0].n_rows, counted.verdicts_path, counted.sources
            days.append(PublishedDay(day, counted.version, *rows, [*counted.common_texts]))
            del passed_over[day]
    return days, passed_over


def _why_gone(config: Config, day: PublishedDay) -> str:
    judge = load_judge(Bucket(config.store), day.version)
    if judge and not set(judge.redact) <= set(sealed(rule_names(config.redact))):
        return "judged under other `redact` rules, and must be judged again"
    return "no longer whole in the logs"


def _remaining(
    days: list[PublishedDay], passed_over: dict[date, str], name: str
) -> list[PublishedDay]:
    if remaining := [day for day in days if day.day not in passed_over]:
        return remaining
    raise InputError(
        f"There is nothing to draw for {name!r}: {describe_passed_over(passed_over)}. "
        "Choose days that are published and still in the logs, or judge one with "
        "`judgelib run CONFIG --date DAY`, adding --uncalibrated if there are no labels yet."
    )


def describe_passed_over(passed_over: dict[date, str]) -> str:
    """Runs of days that have the same reason, as a clause."""
    runs: list[tuple[date, date, str]] = []
    for day, reason in sorted(passed_over.items()):
        joins = runs and runs[-1][2] == reason and (day - runs[-1][1]).days == 1
        runs.append((runs.pop()[0] if joins else day, day, reason))
    return "; ".join(
        f"{span(first, last)} {'is' if first == last else 'are'} {reason}"
        for first, last, reason in runs
    )


def _accuracy(store: Bucket, name: str, day: date) -> tuple[float, float] | None:
    with suppress(DamagedFile, FileNotFoundError):
        row = metrics.read_overall(store, metrics.metrics_path(day, name))
        if row["tpr"] is not None and row["tnr"] is not None:
            return row["tpr"], row["tnr"]
    return None
