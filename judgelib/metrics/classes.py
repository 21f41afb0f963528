"""From counts to each label's share and a scale's mean. Pure, so `explain` can repeat it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from math import isnan
from typing import Any, NamedTuple

import pyarrow as pa

from judgelib import gate
from judgelib.metrics.class_estimator import ClassEstimator, pass_rate
from judgelib.metrics.estimate import Row, shared_columns
from judgelib.stats.class_fit import Pairs
from judgelib.stats.class_measures import Measure
from judgelib.stats.segments import map_rows
from judgelib.store.classes import ClassDifferences, Classes, ClassFigure, ClassFigures
from judgelib.store.day_counts import Counts, Part
from judgelib.store.metrics import CLASS_SCHEMA, Basis, Publication

_SHOWN = [field.name for field in fields(ClassFigure)]
_BADNESS = {"ok": 0, "weak_judge": 1, "uninformative": 2, "no_data": 4}  # any other has 3


class _Key(NamedTuple):
    measure: str
    label: str = "all"


def compute_classes(publication: Publication) -> pa.Table | None:
    """None where the day has no classes."""
    rows, shared = class_rows(publication.basis), shared_columns(publication)
    return pa.Table.from_pylist([shared | row for row in rows], CLASS_SCHEMA) if rows else None


def class_rows(basis: Basis) -> list[Row]:
    """Each label's share, the mean and the share not applicable, by part. Empty for two labels."""
    return [row for rows in _rows(basis, basis.counted.counts) for row in rows.values()]


def class_figures(basis: Basis, parts: Sequence[Part] | None = None) -> dict[Part, ClassFigures]:
    """The same figures for some parts, or for all. Empty where there are no classes."""
    wanted = {counts[:2] for counts in basis.counted.counts} if parts is None else set(parts)
    counts = [own for own in basis.counted.counts if own[:2] in wanted]
    return {
        own[:2]: ClassFigures(**_figures(rows))
        for own, rows in zip(counts, _rows(basis, counts), strict=False)
    }


def class_differences_of(
    basis: Basis, a: Part, b: Part, pairs: Pairs | None = None
) -> ClassDifferences | None:
    """B less A, for two segments of one breakdown. None where there are no classes.

    `pairs` holds effective counts by A's verdict and then B's, in the order of the labels.
    """
    counted = basis.counted
    if not (classes := counted.classes):
        return None
    keyed, estimator = _measures(classes), ClassEstimator(basis, classes)
    if counted.passing:
        keyed[_Key("pass_rate")] = pass_rate(classes, counted.passing)
    measures = list(keyed.values())
    counts = [own for own in counted.counts if own[:2] in (a, b)]
    if status := gate.status_without_estimate(basis, of_classes=True):
        rows: list[Row] = [{"status": status} for _ in measures]
    else:
        sides = zip(*(estimator.estimates(part, measures) for part in (a, b)), strict=True)
        rows = [
            vars(gap) | {"status": _status([own.status for own in both], gap.estimate)}
            for gap, both in zip(estimator.differences(a, b, measures, pairs), sides, strict=True)
        ]
    for number, measure in enumerate(measures):
        for own in counts:
            rows[number] = gate.mark(rows[number], own, basis)
        before, after = (_raw(measure, estimator.observed(part).judged) for part in (a, b))
        rows[number]["raw"] = None if before is None or after is None else after - before
    return ClassDifferences(**_figures(dict(zip(keyed, rows, strict=True))))


def worst_status(statuses: Iterable[str]) -> str:
    return max(statuses, key=lambda status: _BADNESS.get(status, 3))


def _measures(classes: Classes) -> dict[_Key, Measure]:
    k, places = len(classes.labels), {label: n for n, label in enumerate(classes.labels)}
    found = {_Key("share", label): Measure.share([n], k) for label, n in places.items()}
    if any(value is not None for value in classes.values):
        found[_Key("mean")] = Measure.mean(classes.values)
    if left_out := [places[label] for label in classes.not_applicable]:
        found[_Key("not_applicable")] = Measure.share(left_out, k)
    return found


def _rows(basis: Basis, parts: Sequence[Counts]) -> list[dict[_Key, Row]]:
    if not (classes := basis.counted.classes):
        return []
    keyed, estimator = _measures(classes), ClassEstimator(basis, classes)
    measures, status = list(keyed.values()), gate.status_without_estimate(basis, of_classes=True)

    def rows(number: int) -> dict[_Key, Row]:
        counts = parts[number]
        observed, found = estimator.observed(counts[:2]), {}
        figures: list[Row] = [{"status": status}] * len(measures)
        if not status:
            figures = list(map(vars, estimator.estimates(counts[:2], measures)))
        for (key, measure), figure in zip(keyed.items(), figures, strict=True):
            counted = measure.denominator if key.measure == "mean" else measure.numerator
            by_label = zip(counts.classes.rows if counts.classes else (), counted, strict=False)
            found[key] = {
                **{name: getattr(counts, name) for name in Counts._fields[:4]},
                **key._asdict(),
                "n_verdicts": sum(n for n, is_counted in by_label if is_counted),
                "n_effective": observed.size,
                "raw": _raw(measure, observed.judged),
                **gate.mark(figure, counts, basis),
            }
        return found

    return map_rows(rows, len(parts))


def _raw(measure: Measure, judged: Sequence[float]) -> float | None:
    return None if isnan(value := float(measure.of(judged))) else value


def _status(sides: Sequence[str], difference: float | None) -> str:
    """A difference is as doubtful as the worse of its sides."""
    if difference is None:
        return worst_status([*sides, "uninformative"])
    return "ok" if worst_status(sides) == "ok" else "weak_judge"


def _figures(rows: Mapping[_Key, Row]) -> dict[str, Any]:
    """The fields of `ClassFigures`."""
    found: dict[str, Any] = {"shares": {}}
    for (measure, label), row in rows.items():
        holder, name = (found["shares"], label) if measure == "share" else (found, measure)
        holder[name] = ClassFigure(*map(row.get, _SHOWN))  # type: ignore[arg-type]
    return found
