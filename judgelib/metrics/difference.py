"""From a basis to the difference between two of its segments. A pure function."""

from math import isnan
from typing import Any, NamedTuple

import numpy as np

from judgelib import gate
from judgelib.metrics.class_estimator import ClassEstimator, pass_rate
from judgelib.metrics.classes import class_differences_of, worst_status
from judgelib.metrics.widening import widened
from judgelib.stats.class_measures import Measure
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import tail_of
from judgelib.stats.difference import Arm, Contrast
from judgelib.stats.draws import Floats
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.stats.rate import tidy
from judgelib.store.classes import ClassDifferences, Classes, ClassFigure
from judgelib.store.day_counts import Counts, Part
from judgelib.store.metrics import THE_DAY, Basis

_NO_INTERVAL = "no_data", "mismatch"


class PairTable(NamedTuple):
    """Effective counts of keys, by A's verdict and then B's."""

    by_label: Floats
    by_passing: Floats  # each as fail, and then pass


class Compared(NamedTuple):
    """The figure that says which side is better: each side's, and B's less A's."""

    measure: str | None
    a: ClassFigure
    b: ClassFigure
    difference: ClassFigure
    classes: ClassDifferences | None = None
    span: float = 1.0  # from the least that a side's figure can be to the most


def compared(basis: Basis, a: Part, b: Part, pairs: PairTable | None = None) -> Compared:
    """By the pass rate or, where nothing counts as a pass, by a scale's mean."""
    counted = basis.counted
    found = class_differences_of(basis, a, b, pairs.by_label.tolist() if pairs else None)
    if not (found and counted.classes) or (counted.passing and not counted.not_applicable):
        return _by_pass_rate(basis, a, b, pairs)._replace(classes=found)
    if found.pass_rate:
        name, gap, measure = (
            "pass_rate",
            found.pass_rate,
            pass_rate(counted.classes, counted.passing),
        )
    elif found.mean:
        name, gap, measure = "mean", found.mean, Measure.mean(counted.classes.values)
    else:
        nothing = ClassFigure(worst_status(share.status for share in found.figures))
        return Compared(None, nothing, nothing, nothing, found)
    first, second = _measured(basis, counted.classes, measure, a, b)
    return Compared(name, first, second, gap, found, float(np.ptp(measure.ends)))


def contrasts_of(basis: Basis, a: Part, b: Part, pairs: PairTable | None = None) -> list[Contrast]:
    """One for each reading of the labels."""
    options = IntervalOptions(tail_of(basis.confidence), basis.seed, basis.method)
    common = {(d, s): shares for period, d, s, shares in basis.common_shares if period == THE_DAY}
    contrasts, table = [], pairs.by_passing if pairs else None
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
            Contrast(arms, [*evidence.values()], whole, is_source=reading.is_source, pairs=table)
        )
    return contrasts


def counts_of(basis: Basis, part: Part) -> Counts:
    return next(counts for counts in basis.counted.counts if counts[:2] == part)


def _by_pass_rate(basis: Basis, a: Part, b: Part, pairs: PairTable | None) -> Compared:
    figures: list[dict[str, Any]] = [{}] * 3
    if not (status := gate.status_without_estimate(basis)):
        first, *others = contrasts_of(basis, a, b, pairs)
        status = worst_status(map(first.status, first.arms))
        if status not in _NO_INTERVAL:
            readings = zip(*(contrast.figures() for contrast in (first, *others)), strict=True)
            no_point = {"estimate": None} if status == "uninformative" else {}
            figures = [widened(own, rest, -1)._asdict() | no_point for own, *rest in readings]
    before, after = (counts_of(basis, part).observed.rate for part in (a, b))
    raws = before, after, None if before is None or after is None else tidy(after - before)
    rows = (own | {"status": status, "raw": raw} for own, raw in zip(figures, raws, strict=True))
    sides = [a], [b], [a, b]
    of_a, of_b, gap = (_marked(basis, *own) for own in zip(rows, sides, strict=True))
    return Compared("pass_rate", of_a, of_b, gap)


def _measured(basis: Basis, classes: Classes, measure: Measure, *parts: Part) -> list[ClassFigure]:
    estimator, status = ClassEstimator(basis, classes), gate.status_without_estimate(basis)
    figures = []
    for part in parts:
        row = {"status": status} if status else vars(estimator.estimates(part, [measure])[0])
        raw = float(measure.of(estimator.observed(part).judged))
        figures.append(_marked(basis, row | {"raw": None if isnan(raw) else raw}, [part]))
    return figures


def _marked(basis: Basis, row: dict[str, Any], parts: list[Part]) -> ClassFigure:
    for part in parts:
        row = gate.mark(row, counts_of(basis, part), basis)
    return ClassFigure(row["status"], *map(row.get, ("estimate", "ci_low", "ci_high", "raw")))
