"""Which rows of a published day really fell, and whether a shift in the traffic's mix is why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from judgelib.alerts.history import History
from judgelib.metrics.estimate import as_applicable
from judgelib.metrics.mix_shifts import MixShift, mix_shifts
from judgelib.stats.counts import tail_of
from judgelib.stats.draws import Floats
from judgelib.stats.drop import HISTORY_DAYS, Falls, measure_falls
from judgelib.store.day_counts import Counts
from judgelib.store.metrics import Basis

BASELINE = "change_week"
FALSE_DROPS = 0.01  # the share of quiet nights on which anything is called a drop
_MATERIAL = 0.005  # a fall of the overall rate that a reader would ask about
_SUSPECT = 0.05  # the overall p-value under which a shift may show in other breakdowns too


@dataclass(frozen=True)
class RateDrops:
    """What fell on one day."""

    rows: pl.DataFrame  # of the figures, with is_segment and fall: overall first, then the surest
    mix: MixShift | None = None  # where it is most of why the judge passed fewer rows
    has_mix_lowered_rate: bool = False  # the true one, and by more than is ordinary


def find_drops(history: History, basis: Basis, figures: pl.DataFrame, criteria: int) -> RateDrops:
    """The drops of a published day. Only a row with a corrected change can have one."""
    if figures[BASELINE].is_null().all():
        return RateDrops(figures.clear())
    week, today = map(as_applicable, (basis.baselines[BASELINE], basis.counted.counts))
    earlier = {age: as_applicable(counts) for age, counts in history.before(basis).items()}
    drops = drops_against(earlier, week, today, figures, criteria)
    if not basis.counted.not_applicable:
        return drops
    # The raw rate also falls when more rows do not apply, if the judge fails some of those.
    return replace(drops, rows=drops.rows.filter(pl.col(f"{BASELINE}_high") < 0))


def drops_against(
    earlier: Mapping[int, Sequence[Counts]],
    week: Sequence[Counts],
    today: Sequence[Counts],
    figures: pl.DataFrame,
    criteria: int,
) -> RateDrops:
    """`earlier` holds single days by their age, and `week` the newest seven of them pooled.

    The criteria share FALSE_DROPS equally. Within one, the overall row takes half, and all the
    segments share the other half (Bonferroni).
    """
    overall, level = figures.row(0, named=True), FALSE_DROPS / criteria / 2
    if (youden := (overall["tpr"] or 0) + (overall["tnr"] or 0) - 1) <= 0:
        return RateDrops(figures.clear())
    counts = _as_array([today, *(earlier.get(n + 1, []) for n in range(HISTORY_DAYS))], today)
    size, p_value = measure_falls(counts[:, 1:], counts[:, 0])
    is_sure = p_value[0] < level and _has_surely_fallen(overall, level)

    mix = None
    if shifts := [shift for shift in mix_shifts(week, today) if shift.is_comparable]:
        shift = min(shifts, key=lambda shift: shift.effect)
        fall = week[0].passed / week[0].judged - today[0].passed / today[0].judged
        is_material = is_sure or (overall[BASELINE] is not None and fall >= _MATERIAL * youden)
        if is_material and 0 < fall <= -2 * shift.effect:
            mix = shift
        moves = np.zeros((HISTORY_DAYS, len(today)))
        if p_value[0] < _SUSPECT:
            moves -= _spill(shift, today)
        # A sure fall that is mostly within segments stands, whether or not that part is sure.
        moves[:, 0] = 0 if is_sure and not mix else _to_todays_mix(shift, earlier)
        size, p_value = _moved(counts, moves)

    is_segment = pl.int_range(pl.len()) > 0
    each = level / pl.when(is_segment).then(pl.len() - 1).otherwise(1)
    rows = (
        figures.with_columns(p_value=p_value, fall=size / youden, is_segment=is_segment)
        .filter(pl.col("p_value") < each, pl.col(BASELINE).is_not_null())
        .sort("is_segment", "p_value", maintain_order=True)
    )
    if not rows["is_segment"].all():
        mix = None
    return RateDrops(rows, mix, bool(mix and is_sure))


def _as_array(days: Sequence[Sequence[Counts]], today: Sequence[Counts]) -> Floats:
    """[(passed, judged, unjudged), day, row of today]."""
    places = {row[:2]: place for place, row in enumerate(today)}
    counts = np.zeros((len(days), len(today), 3))
    for day, rows in zip(counts, days, strict=True):
        if known := {
            places[c[:2]]: (c.passed, c.judged, c.unjudged) for c in rows if c[:2] in places
        }:
            day[list(known)] = list(known.values())
    return counts.transpose(2, 0, 1)


def _moved(counts: Floats, moves: Floats) -> Falls:
    """The falls, once each earlier day's rate is moved by so much."""
    passed, judged, unjudged = counts[:, 1:]
    moved = (passed + judged * moves).clip(0, judged)
    return measure_falls(np.array([moved, judged, unjudged]), counts[:, 0])


def _to_todays_mix(shift: MixShift, earlier: Mapping[int, Sequence[Counts]]) -> Floats:
    """What today's mix would have added to each earlier day's overall rate."""
    gaps = shift.rates - shift.rates[-1]
    gap_of = {(shift.dimension, name): gap for name, gap in zip(shift.segments, gaps, strict=False)}
    moves = np.zeros(HISTORY_DAYS)
    for age, counts in earlier.items():
        theirs = sum(c.n_rows * gap_of.get(c[:2], 0) for c in counts[1:]) / counts[0].n_rows
        moves[age - 1] = shift.after @ gaps - theirs
    return moves


def _spill(shift: MixShift, today: Sequence[Counts]) -> Floats:
    """The most that the shift can have lowered each row of another breakdown.

    Breakdowns are not crossed, so all of its effect may lie in any one such row.
    """
    shares = np.array([c.n_rows / today[0].n_rows for c in today])
    is_other = np.array([c.dimension != shift.dimension for c in today])
    return np.asarray(is_other * (-shift.effect / shares).clip(0, np.ptp(shift.rates)))


def _has_surely_fallen(overall: Mapping[str, Any], level: float) -> bool:
    """Whether the published change is material, with its interval stretched to this level.

    Pooling makes segments' judges look more alike than they are, so just under zero is not enough.
    """
    if (change := overall[BASELINE]) is None:
        return False
    stretch = max(1, ndtri(level) / ndtri(tail_of(overall["confidence"])))
    return bool(change + stretch * (overall[f"{BASELINE}_high"] - change) < -_MATERIAL)
