"""The change in the overall true rate, where the judge differs by segment and the mix moves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import hypot
from typing import Any

import numpy as np

from judgelib.metrics.mix_shifts import FEWEST_ROWS, MixShift, mix_shifts
from judgelib.stats.change import Change
from judgelib.stats.counts import Observed
from judgelib.stats.draws import Floats
from judgelib.stats.rate import clip, tidy
from judgelib.store.day_counts import Counts


def overall_change(
    before: Sequence[Counts],
    after: Sequence[Counts],
    segment_rows: Iterable[Mapping[str, Any]],
    change_of: Callable[[Observed, Observed], Change],
    youden: float,
) -> Change:
    """The change within segments, plus what the shift in their shares w did to the true rate.

    `change_of` scales a raw change by one k = 1 / `youden`, and so values the shift at
    Σ Δw·k·p, with p a segment's raw rate. It is worth Σ Δw·θ, with θ the segment's corrected rate
    in `segment_rows` (dimension, segment, estimate, ci_low, ci_high). So Σ Δw (θ - k·p) is added,
    and the intervals of the θ widen that of the change, in quadrature. A segment with no rate
    today takes the others' mean θ - k·p, and their widest interval.
    """
    plain = change_of(before[0].observed, after[0].observed)
    if plain.estimate is None or plain.ci_low is None or plain.ci_high is None:
        return plain
    if youden <= 0 or not (shifts := mix_shifts(before, after)):
        return plain
    shift = shifts[0]
    raw, rate, low, high = _rates(shift, after, segment_rows)
    is_known = np.isfinite(rate)
    if not is_known.any():
        return plain
    bias, reach = rate - raw / youden, np.array([rate - low, high - rate])
    bias[~is_known] = np.average(bias[is_known], weights=shift.after[is_known])
    reach[:, ~is_known] = reach[:, is_known].max()
    growth = shift.after - shift.before
    down, up = np.linalg.norm(growth * np.where(growth > 0, reach, reach[::-1]), axis=1)
    point = plain.estimate + growth @ bias
    least = point - hypot(plain.estimate - plain.ci_low, down)
    most = point + hypot(plain.ci_high - plain.estimate, up)
    return Change(*(tidy(clip(value, -1.0)) for value in (point, least, most)))


def _rates(
    shift: MixShift, after: Sequence[Counts], segment_rows: Iterable[Mapping[str, Any]]
) -> Floats:
    """Today's raw rate, estimate and limits for each entry of the shift; NaN where it has none."""
    raw = {
        c.segment: c.passed / c.judged
        for c in after[1:]
        if c.dimension == shift.dimension and c.judged >= FEWEST_ROWS
    }
    known = {
        row["segment"]: (raw[row["segment"]], row["estimate"], row["ci_low"], row["ci_high"])
        for row in segment_rows
        if row["dimension"] == shift.dimension and row["segment"] in raw
    }
    return np.array([known.get(name, (None,) * 4) for name in (*shift.segments, None)], float).T
