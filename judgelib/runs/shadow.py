"""Comparing a shadow backfill's verdicts with the published ones, on the rows that both judged."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion, resolve_criteria
from judgelib.config import Config
from judgelib.labels.store import LabelStore
from judgelib.stats.counts import Confusion
from judgelib.stats.rate import estimate_rate
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts, latest_day_counts
from judgelib.store.metrics import read_publication
from judgelib.store.runs import RunRecord
from judgelib.store.verdicts import verdict_batches

EXAMPLES = 3  # in each direction
_SIDES = ("current", "shadow")


@dataclass(frozen=True)
class Flip:
    """A row that one judge passed and the other failed."""

    date: date
    id: str
    passes_now: bool
    current_label: str
    current_reasoning: str | None
    shadow_label: str
    shadow_reasoning: str | None


@dataclass(frozen=True)
class Shift:
    """A rate under the published judge and under the new one."""

    current: float
    shadow: float
    shift: float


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
    to_pass: int = 0
    to_fail: int = 0
    raw: Shift | None = None
    corrected: Shift | None = None  # each judge by its own calibration; null if either lacks one
    examples: list[Flip] = field(default_factory=list)


def compare_shadow(config: Config, record: RunRecord) -> list[Comparison]:
    """For each criterion of a shadow backfill's record. It reads no logs and calls nothing."""
    store = Bucket(config.store)
    comparisons = []
    for criterion in resolve_criteria(config, LabelStore(store), uncalibrated=True):
        days = [
            d.date for d in record.days if d.criterion == criterion.name and d.action == "shadow"
        ]
        comparisons.append(_compare(store, criterion, days))
    return comparisons


def _compare(store: Bucket, criterion: ResolvedCriterion, days: list[date]) -> Comparison:
    result = Comparison(criterion.name, criterion.judge.version)
    shadow_test = (
        criterion.calibration.count(criterion.calibration.trials) if criterion.calibration else None
    )
    # Weighted rows, pooled over the days that share a published calibration.
    sums: dict[Confusion | None, Counter[str]] = {}
    for day in sorted(days, reverse=True):
        publication = read_publication(store, day, criterion.name)
        shadow = latest_day_counts(store, criterion.name, criterion.judge.version, day)
        if publication is None or shadow is None:
            result.unpublished_days.append(day)
            continue
        current, test = publication.basis.counted, publication.basis.test
        result.current_versions = sorted({*result.current_versions, current.version})
        result.changed_days += [day] if current.sources != shadow.sources else []
        both = _pair(store, current, shadow)
        result.rows += both.height
        totals = both.select(
            (pl.col(_SIDES) * pl.col("weight")).sum(), pl.sum("weight"), rows=pl.len()
        )
        sums.setdefault(test.overall if test else None, Counter()).update(totals.row(0, named=True))
        flips = both.filter(pl.col("current") != pl.col("shadow"))
        result.to_pass += int(flips["shadow"].sum())
        result.to_fail += int(flips["current"].sum())
        result.examples += _examples(store, current, shadow, flips, result.examples)
    if result.rows:
        _add_shifts(result, {test: s for test, s in sums.items() if s["rows"]}, shadow_test)
    return result


def _pair(store: Bucket, current: DayCounts, shadow: DayCounts) -> pl.DataFrame:
    """Ids are held as hashes, which keeps a row of either side to 17 bytes."""

    def passes(counted: DayCounts, side: str) -> pl.DataFrame:
        schema = {"weight": pl.Float64, "key": pl.UInt64, side: pl.Boolean}
        parts = [
            batch.drop_nulls().select("weight", key=pl.col("id").hash(), **{side: "passed"})
            for batch in verdict_batches(store, counted.verdicts_path, ["id", "passed", "weight"])
        ]
        return pl.concat([pl.DataFrame(schema=schema), *parts])

    both = passes(current, "current").join(passes(shadow, "shadow"), "key")
    # Samples are nested, so a row is in both at the lower of its two rates.
    return both.select("key", *_SIDES, weight=pl.max_horizontal("weight", "weight_right"))


def _examples(
    store: Bucket, current: DayCounts, shadow: DayCounts, flips: pl.DataFrame, found: list[Flip]
) -> list[Flip]:
    wanted = {
        key: passes
        for passes in (False, True)
        for key in flips.filter(pl.col("shadow") == passes)["key"].bottom_k(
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
    result: Comparison, sums: dict[Confusion | None, Counter[str]], shadow_test: Confusion | None
) -> None:
    whole = sum(sums.values(), Counter[str]())
    result.raw = _shift(*(whole[side] / whole["weight"] for side in _SIDES))
    shadow = _corrected(whole, "shadow", shadow_test)
    current = 0.0
    for test, part in sums.items():
        if (rate := _corrected(part, "current", test)) is None:
            return
        current += rate * part["weight"] / whole["weight"]
    result.corrected = None if shadow is None else _shift(current, shadow)


def _corrected(sums: Counter[str], side: str, test: Confusion | None) -> float | None:
    if test is None:
        return None
    passed = min(1, sums[side] / sums["weight"]) * sums["rows"]
    return estimate_rate(passed=passed, judged=sums["rows"], **test._asdict()).estimate


def _shift(current: float, shadow: float) -> Shift:
    return Shift(current, shadow, shadow - current)
