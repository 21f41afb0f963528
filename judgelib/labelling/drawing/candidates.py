"""The judged rows that a draw chooses from: a random pool of bounded size."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from judgelib.alignment.judges import load_judge
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.labelling.drawing.published import Published, PublishedDay, read_published
from judgelib.labelling.drawing.reserve import without_browsed
from judgelib.labelling.drawing.verdict_pool import GONE, Aim, VerdictPool, label_of, model_of
from judgelib.labels.newest_days import newest_published
from judgelib.labels.records import DrawnBy, span
from judgelib.labels.seen import SightingIndex
from judgelib.logs.index import redactor_of, segment_columns
from judgelib.logs.lookup import DayAndId, JudgedLookup
from judgelib.redaction.redactor import rule_names, sealed
from judgelib.stats.allocation import Traffic
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.formats import DamagedFile

POOL_ROWS, _POOL_PER_LABEL = 50_000, 20
_MOST_MISSING = 0.02  # of a day's rows; with more gone from the logs, the rest are no fair sample


class Judged(NamedTuple):
    """What one criterion's judge made of the candidates."""

    days: list[PublishedDay]  # oldest first
    verdicts: dict[tuple[str, date | None], DrawnBy]  # by id and day
    traffic: Traffic  # a row that has no verdict weighs 0
    accuracy: tuple[float, float] | None  # the newest day's TPR and TNR

    def common_rows(self) -> list[DayAndId]:
        """A row of each text that many share, the commonest first."""
        rows, counts = {}, Counter[str]()
        for day in self.days:
            for text in day.common_texts:
                rows[text.key] = day.day, text.id
                share = sum(found[2] for found in text.shares if found[:2] == WHOLE_DAY)
                counts[text.key] += round(share * day.n_rows)
        return [rows[key] for key, _ in counts.most_common()]


@dataclass(frozen=True)
class Candidates:
    """Rows that have a verdict and are still in the logs."""

    rows: list[DayAndId]
    criteria: dict[str, Judged]  # those that have any
    logs: JudgedLookup
    passed_over: dict[date, str]
    sides: NDArray[np.intp] | None = None  # of each row, if the draw has an aim


def newest_days(store: Bucket, *names: str) -> Period:
    if newest := newest_published(store, *names):
        return Period(newest[-1], newest[0])
    lack = "No criterion is" if names[1:] else f"{names[0]!r} is not"
    raise InputError(
        f"{lack} published for any day. Judge one first, with "
        "`judgelib run CONFIG --uncalibrated` if there are no labels yet."
    )


def find_candidates(
    config: Config,
    names: Sequence[str],
    period: Period,
    size: int,
    random: np.random.Generator,
    aim: Aim | None = None,
    seen: SightingIndex | None = None,
) -> Candidates:
    """For labels that must be blind, give what has been `seen`."""
    store, days = Bucket(config.store), read_published(config, names, period)
    passed_over = {day: "not published" for day in period if day not in days}
    redactor = redactor_of(config.logs, config.redact)
    strata = prod(len(config.criteria[name].labels) for name in names)
    each = max(POOL_ROWS // strata, _POOL_PER_LABEL * size // 2)
    while True:
        pool = VerdictPool(names, each, aim)
        for day, own in days.items():
            if problem := pool.add_day(store, day, own, random):
                passed_over[day] = problem
        days = _remaining(days, passed_over, names)
        rows = pool.weighted_rows()
        # A day may have been judged before `redact` changed the spelling of its ids.
        rows = rows.with_columns(id=redactor.names(rows["id"], config.logs.id))
        every = [published for own in days.values() for published in own.values()]
        wanted = [*rows.select("day", "id").rows()]
        wanted += [(day.day, text.id) for day in every for text in day.common_texts]
        logs = JudgedLookup(config, {day.day: day.sources for day in every}, wanted)
        rows = rows.join(logs.latest_copies(), ["day", "id"], "left").sort("day", "id")
        missing = rows.group_by("day").agg(pl.col("position").is_null().mean())
        gone = missing.filter(pl.col("position") > _MOST_MISSING)["day"]
        passed_over |= {d.day: _why_gone(config, d) for d in every if d.day in gone} | logs.damage
        days = _remaining(days, passed_over, names)
        rows = rows.drop_nulls("position").filter(pl.col("day").is_in(list(days)))
        # Where expired days took up most of the pool, it is filled again from the others.
        if not pool.is_thinned or 2 * len(rows) >= len(pool.rows) or gone.is_empty():
            break
    if seen:
        rows = without_browsed(rows, pool.stratum, days, seen)
    judged = [name for name in names if rows[label_of(name)].count()]
    return Candidates(
        rows=rows.select("day", "id").rows(),
        criteria={name: _judged(config, name, rows, days) for name in judged},
        logs=logs,
        passed_over=dict(sorted(passed_over.items())),
        sides=np.asarray(rows["side"], np.intp) if aim else None,
    )


def _judged(config: Config, name: str, rows: pl.DataFrame, published: Published) -> Judged:
    criterion, labels = config.criteria[name], rows[label_of(name)]
    days = {day: own[name] for day, own in published.items() if name in own}
    found = rows.select("day", "id", labels, model_of(name)).drop_nulls(labels.name).iter_rows()
    verdicts = {(id_, day): DrawnBy(days[day].version, *rest) for day, id_, *rest in found}
    traffic = Traffic(
        (rows["weight"] * labels.is_not_null()).to_numpy(),
        labels.is_in(criterion.passing).fill_null(False).to_numpy(),
        [_numbered(rows[column]) for column in segment_columns(config.logs).values()],
        _numbered(labels.fill_null("")) if len(criterion.labels) > 2 else None,
    )
    accuracy = _accuracy(Bucket(config.store), name, max(days))
    return Judged(list(days.values()), verdicts, traffic, accuracy)


def _numbered(values: pl.Series) -> NDArray[np.intp]:
    return np.asarray(values.cast(pl.String).rank("dense") - 1, np.intp)


def _why_gone(config: Config, day: PublishedDay) -> str:
    judge = load_judge(Bucket(config.store), day.version)
    if judge and not set(judge.redact) <= set(sealed(rule_names(config.redact))):
        return "judged under other `redact` rules, and must be judged again"
    return GONE


def _remaining(days: Published, passed_over: dict[date, str], names: Sequence[str]) -> Published:
    if remaining := {day: own for day, own in days.items() if day not in passed_over}:
        return remaining
    which = "any criterion" if names[1:] else repr(names[0])
    raise InputError(
        f"There is nothing to draw for {which}: {describe_passed_over(passed_over)}. "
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
