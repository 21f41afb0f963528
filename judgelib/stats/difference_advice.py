"""How many more labels would decide a comparison.

As in `advice`, they are added to the evidence as the counts that they are likely to give, and the
estimator itself says how wide the interval then is.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from judgelib.stats.advice import USUAL_ACCURACY, Obstacle
from judgelib.stats.allocation import pass_share
from judgelib.stats.counts import Confusion
from judgelib.stats.difference import Arm, Contrast
from judgelib.stats.evidence import Evidence
from judgelib.stats.side_allocation import SIDE_SHARE

_POWER = 0.8  # labels that would only just decide it do so half the time
_USUAL_WORTH = 10  # in labels of each class
_SIZES = [int(float(f"{size:.2g}")) for size in np.geomspace(20, 10_000, 63)]


class Need(NamedTuple):
    """The labels that would do, or else what stands in the way."""

    labels: int | None
    width: float  # that they are for
    decides: bool  # it decides a difference of the size seen; else it is the target
    obstacle: Obstacle | None = None


def labels_needed(
    contrast: Contrast, gap: float, width: float, target_width: float, most: float
) -> Need:
    """For whichever takes fewer: deciding `gap`, or an interval of `target_width`.

    All three may be of another figure than the pass rate, whose `width` is taken to shrink with it.
    `most` is how many rows there are to label.
    """
    z = float(ndtri(1 - contrast.whole.options.tail))
    to_decide = 2 * abs(gap) * z / (z + float(ndtri(_POWER)))
    decides = width <= target_width or to_decide >= target_width
    wanted = to_decide if decides else target_width
    goal = wanted / width * _width(contrast)
    sizes = [size for size in _SIZES if size <= max(most, _SIZES[0])]
    if (least := _width(_with_labels(contrast, sizes[-1]))) <= goal:
        enough = bisect_left(sizes, True, key=lambda n: _width(_with_labels(contrast, n)) <= goal)
        return Need(sizes[min(enough, len(sizes) - 1)], wanted, decides)
    if sum(arm.observed.unjudged_share for arm in contrast.arms) > least / 3:
        return Need(None, wanted, decides, "unjudged")
    is_crowded = most < _SIZES[-1] or _width(_with_labels(contrast, 100 * _SIZES[-1])) > 0.7 * goal
    return Need(None, wanted, decides, "rows" if is_crowded else "labels")


def _width(contrast: Contrast) -> float:
    _, low, high = contrast.figures().difference
    return high - low


def _with_labels(contrast: Contrast, size: int) -> Contrast:
    others, arms = contrast.others, contrast.arms
    each = size * (SIDE_SHARE if others else 0.5)
    is_first = not any(own.has_drawn for own in (*others, *(arm.evidence for arm in arms)))
    return Contrast(
        [_labelled(contrast, arm, each) for arm in arms],
        others,
        contrast.whole,
        is_source=contrast.is_source or is_first,
        pairs=contrast.pairs,
    )


def _labelled(contrast: Contrast, arm: Arm, size: float) -> Arm:
    rest, (by_class, by_verdict, source) = arm.common.rest(arm.observed), arm.evidence
    if rest.rate is None:
        return arm
    # A side's few labels may show no error by luck, so they are joined by a usual judge's.
    fnr, fpr = (min(1 - USUAL_ACCURACY, share / 2) for share in (1 - rest.rate, rest.rate))
    usual = Confusion(*(_USUAL_WORTH * share for share in (1 - fnr, fnr, 1 - fpr, fpr)))
    belief = Evidence(Confusion.total(by_class, usual), by_verdict, source)
    table = contrast.table(arm._replace(evidence=belief))
    passes = size * pass_share(rest.rate)
    tp, fn = passes * table.among_passed.mean(), (size - passes) * table.among_failed.mean()
    new = Confusion(*map(float, (tp, fn, size - passes - fn, passes - tp)))
    evidence = Evidence(
        by_class, Confusion.total(by_verdict, new), source if source.judged else rest
    )
    # A draw begins with the common texts that have no label.
    return Arm(
        arm.observed, evidence, arm.common._replace(unlabelled_passed=0, unlabelled_failed=0)
    )
