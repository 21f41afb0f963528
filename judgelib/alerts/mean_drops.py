"""Whether a scale's mean really fell, by the test for a pass rate."""

from collections.abc import Mapping, Sequence

import polars as pl

from judgelib import gate
from judgelib.alerts.drops import BASELINE, drops_against
from judgelib.alerts.history import History
from judgelib.metrics.class_estimator import ClassEstimator
from judgelib.metrics.estimate import as_applicable
from judgelib.metrics.grades import as_rate
from judgelib.stats.change import Change
from judgelib.stats.class_measures import Measure
from judgelib.store.day_counts import Counts, Part
from judgelib.store.metrics import Basis


def find_mean_drops(history: History, basis: Basis, criteria: int) -> dict[Part, Change]:
    """The corrected change of each part that fell: overall first, then the surest."""
    classes, week = basis.counted.classes, basis.baselines.get(BASELINE)
    if not (classes and any(classes.values) and week) or gate.status_without_estimate(basis):
        return {}
    mean, today = Measure.mean(classes.values), basis.counted.counts
    if not (fallen := fallen_parts(history.before(basis), week, today, mean, criteria)):
        return {}
    # A judge's mean can fall while the true one stays, as when the grades spread out.
    estimator = ClassEstimator(basis, classes)
    changes = {part: estimator.changes(BASELINE, part, [mean])[0] for part in fallen}
    return {part: change for part, change in changes.items() if (change.ci_high or 0) < 0}


def fallen_parts(
    earlier: Mapping[int, Sequence[Counts]],
    week: Sequence[Counts],
    today: Sequence[Counts],
    mean: Measure,
    criteria: int,
) -> list[Part]:
    """Those in which the judge's own mean fell, and not for a shift in the mix."""
    days = {age: _as_rates(counts, mean) for age, counts in earlier.items()}
    before, after = _as_rates(week, mean), _as_rates(today, mean)
    rates = {counts[:2]: counts.observed.rate for counts in before}
    changes = [
        now - then if (now := c.observed.rate) is not None and then is not None else None
        for c in after
        for then in [rates.get(c[:2])]
    ]
    figures = pl.DataFrame([c[:2] for c in after], ["dimension", "segment"], orient="row")
    figures = figures.with_columns(
        *(pl.Series(name, changes, pl.Float64) for name in (BASELINE, f"{BASELINE}_high")),
        tpr=1.0,  # the judge is taken at its word
        tnr=1.0,
        confidence=0.95,
    )
    drops = drops_against(days, before, after, figures, criteria)
    return drops.rows.select("dimension", "segment").rows()


def _as_rates(rows: Sequence[Counts], mean: Measure) -> list[Counts]:
    return as_applicable([as_rate(row, mean) for row in rows])
