"""From counts to the rows of a metrics file. A pure function, so `explain` can repeat it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from judgelib import gate
from judgelib.metrics.changes import overall_change
from judgelib.metrics.class_estimator import ClassEstimator, pass_rate
from judgelib.metrics.widening import widened
from judgelib.stats.change import Change
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import NO_LABELS, Observed, tail_of
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import Fit, IntervalOptions, fit_segments, fit_whole
from judgelib.stats.rate import Estimate, tidy
from judgelib.stats.segments import map_rows
from judgelib.store.accuracy import Accuracy, Reading
from judgelib.store.classes import Classes
from judgelib.store.day_counts import WHOLE_DAY, Counts, Part
from judgelib.store.metrics import SCHEMA, THE_DAY, Basis, Publication

Row = dict[str, Any]


def compute_metrics(publication: Publication) -> pa.Table:
    shared = shared_columns(publication)
    return pa.Table.from_pylist([shared | row for row in compute_rows(publication.basis)], SCHEMA)


def shared_columns(publication: Publication) -> Row:
    basis = publication.basis
    counted, test = basis.counted, basis.test
    return {
        "date": counted.day,
        "criterion": counted.criterion,
        "judge_version": counted.version,
        "model": ", ".join(counted.models) or basis.model,
        "calibration_id": test.calibration_id if test else None,
        "run_id": publication.run_id,
        "publication_id": publication.id,
        "computed_at": publication.computed_at,
        "confidence": basis.confidence,
    }


def compute_rows(basis: Basis) -> list[Row]:
    """The counts and figures of the whole day, and then of each segment."""
    counts, status = basis.counted.counts, gate.status_without_estimate(basis)
    if not basis.counted.passing:
        return [_without_rate(own) for own in counts]
    if status or basis.test is None:
        figures = [{"status": status}] * len(counts)
    elif (classes := basis.counted.classes) and classes.not_applicable:
        figures = _AmongApplicable(basis, basis.test, classes).rows()
    else:
        figures = _Estimator(basis, basis.test).rows()
    return [
        _counted(own) | gate.mark(row, own, basis) for own, row in zip(counts, figures, strict=True)
    ]


def _counted(counts: Counts) -> Row:
    return counts._asdict() | {
        "n_sampled": counts.n_judged + counts.n_unjudged,
        "n_effective": counts.judged,
        "raw_rate": counts.observed.rate,
    }


def _without_rate(counts: Counts) -> Row:
    """The record of a day on which nothing counts as a pass."""
    unknown = dict.fromkeys(("n_passed", "passed", "raw_rate", "estimate", "ci_low", "ci_high"))
    size = counts.classes.observed.size if counts.classes else None
    return _counted(counts) | unknown | {"n_effective": size, "status": gate.NO_PASSING}


class _Fitted(NamedTuple):
    """One reading's fit for a part of the traffic."""

    fit: Fit
    is_source: bool


class _Estimator:
    """The first reading gives each figure. The others widen its interval until it holds theirs."""

    def __init__(self, basis: Basis, accuracy: Accuracy) -> None:
        self._basis, self._accuracy = basis, accuracy
        options = IntervalOptions(tail_of(basis.confidence), basis.seed, basis.method)
        self._wholes = [fit_whole(reading.overall, options) for reading in accuracy.readings]
        self._tests = {(d, s): test for d, s, test in accuracy.segments}
        self._tests[WHOLE_DAY] = accuracy.overall
        self._baselines = {
            name: {counts[:2]: counts.observed for counts in baseline}
            for name, baseline in basis.baselines.items()
        }
        self._common = {
            (period, dimension, segment): shares
            for period, dimension, segment, shares in basis.common_shares
        }

    def rows(self) -> list[Row]:
        whole_day, *segments = self._basis.counted.counts
        rows = []
        for dimension, group in groupby(segments, key=lambda counts: counts.dimension):
            rows += self._segments(dimension, list(group))
        return [self._overall(whole_day, rows), *rows]

    def _overall(self, counts: Counts, segments: Sequence[Row]) -> Row:
        accuracy = self._accuracy
        fits = [
            _Fitted(f, r.is_source) for f, r in zip(self._wholes, accuracy.readings, strict=True)
        ]
        row = self._rate(counts, fits, accuracy.readings[0].overall)
        row |= {"n_audit": accuracy.used.drawn or None, "calibration_fit": accuracy.used.fit}
        for name, baseline in self._basis.baselines.items() if row["estimate"] is not None else ():
            change_of = partial(self._change, name, WHOLE_DAY, fits)
            before, after = map(as_applicable, (baseline, self._basis.counted.counts))
            change = overall_change(before, after, segments, change_of, fits[0].fit.youden)
            row |= _change_columns(name, change)
        return row

    def _segments(self, dimension: str, counts: Sequence[Counts]) -> list[Row]:
        readings = self._accuracy.readings
        evidence = [{s: own for d, s, own in r.segments if d == dimension} for r in readings]
        fitters = list(
            map(partial(_fitter, counts), readings, evidence, self._wholes, strict=False)
        )

        # Small segments with no labels often have the same counts, and so the same figures.
        rates: dict[object, Row] = {}

        def row(number: int) -> Row:
            own = counts[number]
            fits = [fitter(own.segment) for fitter in fitters]
            is_plain = not any(own.segment in known for known in evidence)
            is_plain = is_plain and (THE_DAY, *own[:2]) not in self._common
            key = own.observed if is_plain and not self._basis.counted.not_applicable else number
            if key not in rates:
                rates[key] = self._rate(own, fits, evidence[0].get(own.segment, Evidence()))
            found = dict(rates[key])
            for name, baseline in self._baselines.items():
                before = baseline.get(own[:2], Observed(0, 0))
                found |= _change_columns(
                    name, self._change(name, own[:2], fits, before, own.observed)
                )
            return found | {"dimension": dimension, "segment": own.segment, "unclipped": None}

        return map_rows(row, len(counts))

    def _rate(self, counts: Counts, fits: Sequence[_Fitted], evidence: Evidence) -> Row:
        test, fit = self._tests.get(counts[:2], NO_LABELS), fits[0].fit
        rates = evidence.by_class.tpr, evidence.by_class.tnr
        if evidence.has_drawn:
            rates = tidy(fit.tpr), tidy(fit.tnr)
        return vars(self._estimate(counts, fits)) | {
            "tpr": rates[0],
            "tnr": rates[1],
            "n_test_pass": test.tp + test.fn,
            "n_test_fail": test.tn + test.fp,
        }

    def _estimate(self, counts: Counts, fits: Sequence[_Fitted]) -> Estimate:
        common = self._common.get((THE_DAY, *counts[:2]), CommonShares())
        first, *others = (common.rate(counts.observed, f, is_source=own) for f, own in fits)
        return widened(first, others, 0.0)

    def _change(
        self, name: str, part: Part, fits: Sequence[_Fitted], before: Observed, after: Observed
    ) -> Change:
        then, now = (
            self._common.get((period, *part), CommonShares()) for period in (name, THE_DAY)
        )
        first, *others = (
            fit.change(then.as_usual(before, fit), now.as_usual(after, fit)) for fit, _ in fits
        )
        return widened(first, others, -1.0)


class _AmongApplicable(_Estimator):
    """The judge also errs about what is applicable, so rates and changes come from every class."""

    def __init__(self, basis: Basis, accuracy: Accuracy, classes: Classes) -> None:
        super().__init__(basis, accuracy)
        self._classes = ClassEstimator(basis, classes)
        self._measures = [pass_rate(classes, basis.counted.passing)]

    def _estimate(self, counts: Counts, fits: Sequence[_Fitted]) -> Estimate:
        return self._classes.estimates(counts[:2], self._measures)[0]

    def _change(
        self, name: str, part: Part, fits: Sequence[_Fitted], before: Observed, after: Observed
    ) -> Change:
        return self._classes.changes(name, part, self._measures)[0]


def as_applicable(counts: Sequence[Counts]) -> list[Counts]:
    """The mix that moves a rate is that of the rows in its denominator."""
    return [own._replace(n_rows=round(own.applicable_rows)) for own in counts]


def _fitter(
    counts: Sequence[Counts], reading: Reading, evidence: dict[str | None, Evidence], whole: Fit
) -> Callable[[str], _Fitted]:
    # Labels of segments that had no traffic that day still tell how much segments differ.
    every = dict.fromkeys((own.segment for own in counts), Evidence()) | evidence
    fit_of = fit_segments(list(every.values()), whole)
    return lambda segment: _Fitted(fit_of(every[segment]), reading.is_source)


def _change_columns(name: str, change: Change) -> Row:
    return {name: change.estimate, f"{name}_low": change.ci_low, f"{name}_high": change.ci_high}
