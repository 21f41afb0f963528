"""From a basis to the difference between two of its segments' pass rates. A pure function."""

from functools import reduce
from typing import NamedTuple

from judgelib import gate
from judgelib.days.pooling import Part
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import tail_of
from judgelib.stats.difference import Arm, Contrast, Figure, Figures
from judgelib.stats.draws import Floats
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.store.day_counts import Counts
from judgelib.store.metrics import THE_DAY, Basis

_NO_INTERVAL = "no_data", "mismatch"
_NO_POINT = *_NO_INTERVAL, "uninformative"
_WORST_FIRST = *_NO_POINT, "weak_judge", "ok"


class Found(NamedTuple):
    """Where there are no figures, or their points mean nothing, the status says why."""

    status: str
    figures: Figures | None = None
    has_points: bool = False


def difference_of(basis: Basis, a: Part, b: Part, pairs: Floats | None = None) -> Found:
    """The first reading gives each figure. The others widen its interval until it holds theirs.

    `pairs` counts keys by A's verdict and B's, each as fail and then pass.
    """
    if status := gate.status_without_estimate(basis):
        return Found(status)
    first, *others = contrasts_of(basis, a, b, pairs)
    status = min(map(first.status, first.arms), key=_WORST_FIRST.index)
    if status in _NO_INTERVAL:
        return Found(status)
    readings = zip(*(contrast.figures() for contrast in (first, *others)), strict=True)
    figures = Figures(*(reduce(Figure.holding, own) for own in readings))
    if status in _NO_POINT:
        return Found(status, figures)
    status, has_points = marked(basis, a, b, status)
    return Found(status, figures, has_points)


def marked(basis: Basis, a: Part, b: Part, status: str) -> tuple[str, bool]:
    """The gate's status for a difference, and whether it may have a point estimate."""
    rows = [gate.mark({"estimate": 0, "status": status}, counts_of(basis, p), basis) for p in (a, b)]
    statuses = {row["status"] for row in rows} - {status}
    return min(statuses, default=status), all(row["estimate"] is not None for row in rows)


def contrasts_of(basis: Basis, a: Part, b: Part, pairs: Floats | None = None) -> list[Contrast]:
    """One for each reading of the labels."""
    options = IntervalOptions(tail_of(basis.confidence), basis.seed, basis.method)
    common = {(d, s): shares for period, d, s, shares in basis.common_shares if period == THE_DAY}
    contrasts = []
    for reading in basis.test.readings if basis.test else ():
        evidence = {(d, s): own for d, s, own in reading.segments if d == a[0]}
        arms = [
            Arm(
                counts_of(basis, part).observed,
                evidence.pop(part, Evidence()),
                common.get(part, CommonShares()),
            )
            for part in (a, b)
        ]
        whole = fit_whole(reading.overall, options)
        contrasts.append(
            Contrast(arms, [*evidence.values()], whole, is_source=reading.is_source, pairs=pairs)
        )
    return contrasts


def counts_of(basis: Basis, part: Part) -> Counts:
    return next(counts for counts in basis.counted.counts if counts[:2] == part)
