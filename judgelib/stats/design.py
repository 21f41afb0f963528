"""Effective counts: the independent rows that a weighted or clustered sample is worth."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from judgelib.errors import InputError
from judgelib.stats.arrays import divide
from judgelib.stats.counts import Observed
from judgelib.stats.draws import Floats


def effective_counts(units: pl.LazyFrame | pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """One row for each group: *by, and effective passed, judged and unjudged.

    A row of `units` stands for `units` identical independent units (clusters, or single rows), each
    with a `weight` w, x `passed`, n `judged` and some `unjudged` rows. With p = Σwx / Σwn and a
    unit's share h = wn / Σwn, there are two estimates of the variance of p:

        Σ w²(x - pn)² / (1 - h) / (Σwn)²      from the residuals, which assumes nothing
        p(1 - p) Σ h²(r + (1 - r)/n)          from the correlation r of rows within a cluster

    The first is too small whenever the largest clusters happen to look alike, so v is the larger,
    and n_eff = p(1 - p) / v. As v is itself uncertain, n_eff shrinks by (t_rows / t_K)², where t is
    Student's 97.5% point and K = 1 / Σh² is the worth of the sample if each cluster's rows are all
    alike. It never shrinks past K, which is also the answer when the data say nothing about v (one
    cluster, or one verdict throughout). Single rows of equal weight keep their plain counts.
    """
    groups = _Groups(units.lazy(), by, "units", "weight")
    count, weight, passed, judged, unjudged = groups.values
    if (weight <= 0).any():
        raise InputError("Every weight must be above zero.")

    def total(values: Floats) -> Floats:
        return groups.sum(count * values)

    rows, mass = total(judged), total(weight * judged)
    rate = divide(total(weight * passed), mass)
    spread, p = rate * (1 - rate), rate[groups.index]
    share = divide(weight * judged, mass[groups.index])
    residual = divide(passed - p * judged, judged)

    # Independent rows give p(1 - p) / (rows - 1), so the last factor makes them count in full.
    variance = total(divide((share * residual) ** 2, 1 - share)) * divide(rows - 1, rows)
    # What pairs of rows add to a unit's squared residual, beyond what its rows give one by one.
    paired = residual**2 - divide(passed * (1 - p) ** 2 + (judged - passed) * p**2, judged**2)
    r = divide(total(paired), spread * total(divide(judged - 1, judged))).clip(0, 1)[groups.index]
    modelled = total(share**2 * (r + divide(1 - r, judged)))

    all_alike = divide(np.ones_like(mass), total(share**2))
    measured = divide(spread, np.maximum(variance, spread * modelled))
    measured = np.where((spread > 0) & (all_alike > 1), measured, all_alike)
    widened = measured * (_student(rows) / _student(all_alike)) ** 2
    size = np.maximum(widened, np.minimum(all_alike, measured))

    unequal = weight != weight[groups.first][groups.index]
    plain = groups.sum(1.0 * (unequal | (judged + unjudged > 1))) == 0
    lost = size * divide(total(weight * unjudged), mass)
    return groups.frame(
        passed=np.where(plain, total(passed), rate * size),
        judged=np.where(plain, rows, size),
        unjudged=np.where(plain | (rows == 0), total(unjudged), lost),
    )


def pool_counts(frame: pl.LazyFrame | pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Pool periods by their traffic: *by, n_rows, passed, judged, unjudged in, and the same out.

    With a the share of the judgeable traffic that a period holds, p = Σ a·p and
    n_eff = 1 / Σ (a² / judged). Periods that were judged in full simply add up.
    """
    groups = _Groups(frame.lazy(), by, "n_rows")
    traffic, passed, judged, unjudged = groups.values
    weight = divide(traffic, judged + unjudged)
    mass = groups.sum(weight * judged)
    scale = divide(mass, groups.sum(weight**2 * judged))
    return groups.frame(
        n_rows=groups.sum(traffic),
        passed=scale * groups.sum(weight * passed),
        judged=scale * mass,
        unjudged=np.where(mass > 0, scale * groups.sum(weight * unjudged), groups.sum(unjudged)),
    ).cast({"n_rows": pl.Int64})


class _Groups:
    """Sums over groups of rows, taken in one fixed order so that their last bits never vary."""

    def __init__(self, frame: pl.LazyFrame, by: list[str], *extra: str) -> None:
        columns = [*extra, *Observed._fields]
        ordered = frame.select(*by, pl.col(columns).cast(pl.Float64)).sort(*by, *columns).collect()
        self.values: Floats = ordered.select(columns).to_numpy().T
        if not (np.isfinite(self.values) & (self.values >= 0)).all():
            raise InputError(f"{', '.join(columns)} must all be numbers of zero or more.")
        if (ordered["passed"] > ordered["judged"]).any():
            raise InputError("passed cannot exceed judged.")
        self.index = np.zeros(ordered.height, np.intp)
        if by:
            self.index[:] = ordered.select(pl.struct(by).rle_id()).to_series().to_numpy()
        self.first = np.flatnonzero(np.diff(self.index, prepend=-1))
        self._keys = [ordered[name].gather(self.first) for name in by]

    def sum(self, values: Floats) -> Floats:
        return np.bincount(self.index, values).astype(np.float64)

    def frame(self, **columns: Floats) -> pl.DataFrame:
        return pl.DataFrame([*self._keys, *(pl.Series(*column) for column in columns.items())])


def _student(freedom: Floats) -> Floats:
    return np.asarray(stdtrit(np.maximum(freedom, 1), 0.975))
