"""The change in the true pass rate between two periods that share a calibration."""

from dataclasses import dataclass
from math import fsum

import numpy as np
import polars as pl

from judgelib.stats.counts import Observed
from judgelib.stats.draws import Axis, JudgeDraws, draw_rate
from judgelib.stats.rate import clip, ratio_limits, sorted_ratios, tidy


@dataclass(frozen=True)
class Change:
    """After minus before. All None with nothing judged in a period, or a judge near chance."""

    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def paired_change(
    before: Observed, after: Observed, judge: JudgeDraws, youden: float, tail: float, seed: int
) -> Change:
    """The change, from draws of a judge whose estimated TPR + TNR - 1 is `youden`.

    Δ = (p₂ - p₁) / (TPR + TNR - 1), with the same draws of TPR and TNR for both periods. Most of
    the calibration's error cancels, provided that the judge has not moved.

    With shares f₁ and f₂ unjudged, the judged rows contribute (1 - f₂) θ₂ - (1 - f₁) θ₁, and the
    others anything from -f₁ to f₂.
    """
    if before.judged == 0 or after.judged == 0 or youden <= 0:
        return Change()
    raw_before, raw_after = draw_rate(before, Axis.SECOND, seed), draw_rate(after, Axis.RATE, seed)
    f1, f2 = before.unjudged_share, after.unjudged_share
    shift = (1 - f2) * (raw_after - raw_before)
    if f1 != f2:
        shift += (f1 - f2) * (np.clip(raw_before, judge.fpr, judge.tpr) - judge.fpr)
    limits = ratio_limits(*sorted_ratios(shift, judge), tail)
    if limits is None:
        return Change()
    point = (after.passed / after.judged - before.passed / before.judged) / youden
    low, high = min(limits[0] - f1, point), max(limits[1] + f2, point)
    if low >= 1 or high <= -1:  # More than any change of rate could do to this judge's verdicts.
        return Change()
    return Change(*(tidy(clip(value, -1.0)) for value in (point, low, high)))


def split_change(frame: pl.DataFrame) -> tuple[float, float]:
    """The parts of a change that come from the traffic mix, and from within segments.

    `frame` has segment, rows_before, rate_before, rows_after and rate_after. With traffic shares w
    and rates r, mix = Σ (w₂ - w₁)(r₁ + r₂)/2 and within = Σ (r₂ - r₁)(w₁ + w₂)/2, which add up to
    Σ w₂r₂ - Σ w₁r₁. A segment with a rate in one period only keeps it in the other, so it counts
    as mix; one with no rate is left out. With an empty period both parts are 0.
    """
    known = frame.select(
        pl.col("rows_before").fill_null(0),
        pl.col("rows_after").fill_null(0),
        before=pl.coalesce("rate_before", "rate_after"),
        after=pl.coalesce("rate_after", "rate_before"),
    ).drop_nulls()
    rows1, rows2, rate1, rate2 = known.cast(pl.Float64).to_numpy().T
    if not (rows1.any() and rows2.any()):
        return 0.0, 0.0
    share1, share2 = rows1 / fsum(rows1), rows2 / fsum(rows2)
    mix = fsum((share2 - share1) * (rate1 + rate2) / 2)
    return mix, fsum((rate2 - rate1) * (share1 + share2) / 2)
