"""Comparing a shadow backfill's verdicts with the published ones, on the rows that both judged."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from judgelib.alignment.criteria import ResolvedCriterion, resolve_criteria
from judgelib.alignment.trials import calibrator_for
from judgelib.config import Config
from judgelib.days.passing import under_passing
from judgelib.labels.store import LabelStore
from judgelib.metrics.estimate import compute_rows
from judgelib.metrics.publish import basis_of
from judgelib.runs.shadow_figures import figure_shifts
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Observed, tail_of
from judgelib.stats.evidence import pool_observed
from judgelib.stats.shift import Part, Shift, corrected_shift, raw_shift
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import (
    VERDICT_SCHEMA,
    WHOLE_DAY,
    Counts,
    DayCounts,
    latest_day_counts,
)
from judgelib.store.metrics import THE_DAY, Basis, read_publication
from judgelib.store.runs import RunRecord
from judgelib.store.verdicts import verdict_batches

EXAMPLES = 3  # in each direction
_SIDES = ("current", "shadow")


@dataclass(frozen=True)
class Flip:
    """A row that one judge passed and the other failed. With no `passing`, any changed label."""

    date: date
    id: str
    passes_now: bool | None
    current_label: str
    current_reasoning: str | None
    shadow_label: str
    shadow_reasoning: str | None


@dataclass
class Comparison:
    """A shadow backfill beside the published figures, for one criterion.

    It holds the judge's reasoning, which may quote traces, so it is never stored or logged.
    """

    criterion: str
    shadow_version: str
    current_versions: list[str] = field(default_factory=list)
    unpublished_days: list[date] = field(default_factory=list)  # nothing to compare with
    changed_days: list[date] = field(default_factory=list)  # their logs, since publication
    rows: int = 0
    rated_rows: int = 0  # of those, the ones that both passed or failed, which `raw` is of
    to_pass: int = 0
    to_fail: int = 0
    raw: Shift | None = None
    corrected: Shift | None = None  # each judge by its own calibration; null if either lacks one
    examples: list[Flip] = field(default_factory=list)
    # With over two labels: changed rows by their old and new label, and the corrected figures.
    moves: dict[str, dict[str, int]] | None = None
    shares: dict[str, Shift] = field(default_factory=dict)
    mean: Shift | None = None


class _JudgedDay(NamedTuple):
    """One judge on the rows of a day that both judged."""

    basis: Basis  # of its figure for the whole day
    weight: float  # the traffic that the rows stand for
    rows: float  # the independent rows that they are worth
    raw_rate: float
    common: CommonShares


def compare_shadow(config: Config, record: RunRecord) -> list[Comparison]:
    """For each criterion of a shadow backfill's record. It reads no logs and calls nothing."""
    labels = LabelStore(Bucket(config.store), config)
    comparisons = []
    for criterion in resolve_criteria(config, labels, uncalibrated=True):
        days = [
            d.date for d in record.days if d.criterion == criterion.name and d.action == "shadow"
        ]
        comparisons.append(_compare(config, labels, criterion, days))
    return comparisons


def _compare(
    config: Config, labels: LabelStore, criterion: ResolvedCriterion, days: list[date]
) -> Comparison:
    store, calibration = labels.store, criterion.calibration
    result = Comparison(criterion.name, criterion.judge.version)
    calibrator = (
        calibrator_for(config, labels, criterion.judge, calibration) if calibration else None
    )
    sides: dict[str, list[_JudgedDay]] = {side: [] for side in _SIDES}
    flipped, moves, every_bases = 0.0, Counter[tuple[str, str]](), []
    for day in sorted(days, reverse=True):
        publication = read_publication(store, day, criterion.name)
        shadow = latest_day_counts(store, criterion.name, criterion.judge.version, day)
        if publication is None or shadow is None:
            result.unpublished_days.append(day)
            continue
        current = publication.basis.counted
        shadow = under_passing(store, shadow, criterion.config.passing, criterion.classes)
        result.current_versions = sorted({*result.current_versions, current.version})
        result.changed_days += [day] if current.sources != shadow.sources else []
        if (both := _pair(store, current, shadow)).is_empty():
            continue
        result.rows += both.height
        published = replace(publication.basis, confidence=config.statistics.confidence)
        bases = published, basis_of(config, criterion, calibrator, shadow)
        every_bases.append(bases)
        moved = both.filter(pl.col("current_label") != pl.col("shadow_label"))
        moves.update({(a, b): n for a, b, n in moved.group_by(cs.ends_with("_label")).len().rows()})
        if not (rated := both.drop_nulls(_SIDES)).is_empty():
            result.rated_rows += rated.height
            for side, basis in zip(_SIDES, bases, strict=True):
                sides[side].append(_judged_day(basis, rated, side))
        flips = both.filter(pl.col("current") != pl.col("shadow"))
        flipped += float(flips["weight"].sum())
        result.to_pass += int(flips["shadow"].sum())
        result.to_fail += int(flips["current"].sum())
        shown = flips if shadow.passing else moved
        result.examples += _examples(store, current, shadow, shown, result.examples)
    if sides["current"]:
        tail = tail_of(config.statistics.confidence)
        _add_shifts(result, sides["current"], sides["shadow"], flipped, tail)
    if criterion.classes:
        result.moves = {}
        for (old, new), rows in sorted(moves.items()):
            result.moves.setdefault(old, {})[new] = rows
        result.shares, result.mean, rate = figure_shifts(every_bases)
        result.corrected = result.corrected or rate
    return result


def _judged_day(basis: Basis, both: pl.DataFrame, side: str) -> _JudgedDay:
    weights, whole = both["weight"].to_numpy(), basis.counted.counts[0]
    # Unequal weights make rows worth less, and so do clusters, which the day's counts allow for.
    rows = min(
        weights.sum() ** 2 / (weights**2).sum(), len(weights) * whole.judged / whole.n_judged
    )
    common = (found[3] for found in basis.common_shares if found[:3] == (THE_DAY, *WHOLE_DAY))
    raw_rate = float(np.average(both[side], weights=weights))
    return _JudgedDay(basis, weights.sum(), rows, raw_rate, next(common, CommonShares()))


def _pair(store: Bucket, current: DayCounts, shadow: DayCounts) -> pl.DataFrame:
    """Ids are held as hashes, which keeps a row of either side to 21 bytes."""

    def passes(counted: DayCounts, side: str) -> pl.DataFrame:
        columns = ["id", "label", "passed", "weight"]
        nothing = pl.DataFrame(VERDICT_SCHEMA.empty_table())
        return pl.concat(
            batch.drop_nulls(["id", "label"]).select(
                "weight",
                pl.col("id").hash().alias("key"),
                pl.col("passed").alias(side),
                pl.col("label").cast(pl.Categorical).alias(f"{side}_label"),
            )
            for batch in chain([nothing], verdict_batches(store, counted.verdicts_path, columns))
        )

    both = passes(current, "current").join(passes(shadow, "shadow"), "key")
    # Samples are nested, so a row is in both at the lower of its two rates.
    return both.with_columns(weight=pl.max_horizontal("weight", "weight_right")).drop(
        "weight_right"
    )


def _examples(
    store: Bucket, current: DayCounts, shadow: DayCounts, flips: pl.DataFrame, found: list[Flip]
) -> list[Flip]:
    wanted = {
        key: passes
        for passes in (False, True, None)
        for key in flips.filter(pl.col("shadow").eq_missing(passes))["key"].bottom_k(
            EXAMPLES - sum(flip.passes_now == passes for flip in found)
        )
    }
    if not wanted:
        return []
    old, new = (_look_up(store, counted, list(wanted)) for counted in (current, shadow))
    return [
        Flip(shadow.day, old[key][0], passes, *old[key][1:], *new[key][1:])
        for key, passes in wanted.items()
    ]


def _look_up(
    store: Bucket, counted: DayCounts, keys: list[int]
) -> dict[int, tuple[str, str, str | None]]:
    found: dict[int, tuple[str, str, str | None]] = {}
    wanted = pl.col("key").is_in(pl.Series(keys, dtype=pl.UInt64).implode())
    for batch in verdict_batches(store, counted.verdicts_path, ["id", "label", "reasoning"]):
        rows = batch.with_columns(key=pl.col("id").hash()).filter(wanted).iter_rows()
        found |= {key: (id_, label, reasoning) for id_, label, reasoning, key in rows}
        if len(found) == len(keys):
            break
    return found


def _add_shifts(
    result: Comparison,
    current: list[_JudgedDay],
    shadow: list[_JudgedDay],
    flipped: float,
    tail: float,
) -> None:
    old, new = _pool(current), _pool(shadow)
    rows = min(old.rows, new.rows)
    result.raw = raw_shift(old.raw_rate, new.raw_rate, flipped / old.weight, rows, tail)
    if (before := _corrected(current)) and (after := _corrected(shadow)):
        result.corrected = corrected_shift(before, after)


def _corrected(days: list[_JudgedDay]) -> list[Part] | None:
    """Days that rest on the same labels count as one. None if any gives no estimate.

    A rate among the applicable rows takes every label's count, so `figure_shifts` gives that.
    """
    alike: dict[object, list[_JudgedDay]] = {}
    for day in days:
        if (test := day.basis.test) is None or day.basis.counted.not_applicable:
            return None
        readings = ((reading.overall, reading.is_source) for reading in test.readings)
        alike.setdefault((*readings, *day.basis.counted.models), []).append(day)
    parts = []
    for basis, weight, rows, raw_rate, common in map(_pool, alike.values()):
        size, passed = round(rows), raw_rate * rows
        counts = Counts(*WHOLE_DAY, size, size, round(passed), 0, *Observed(passed, rows))
        counted, shares = replace(basis.counted, counts=[counts]), [(THE_DAY, *WHOLE_DAY, common)]
        (row,) = compute_rows(replace(basis, counted=counted, baselines={}, common_shares=shares))
        if row.get("estimate") is None:
            return None
        parts.append(Part(weight, row["estimate"], row["ci_low"], row["ci_high"]))
    return parts


def _pool(days: list[_JudgedDay]) -> _JudgedDay:
    bases, weights, rows, raw_rates, commons = zip(*days, strict=True)
    shares = np.divide(weights, sum(weights))
    common = CommonShares(*(shares @ np.array(commons)).tolist())
    observed = [Observed(rate * n, n) for rate, n in zip(raw_rates, rows, strict=True)]
    pooled = pool_observed(weights, observed)
    return _JudgedDay(bases[0], sum(weights), pooled.judged, pooled.rate or 0, common)
