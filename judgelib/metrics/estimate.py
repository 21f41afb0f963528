"""From counts to the rows of a metrics file. A pure function, so `explain` can repeat it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import groupby
from typing import Any

import polars as pl
import pyarrow as pa

from judgelib import gate
from judgelib.errors import InputError
from judgelib.metrics.changes import overall_change
from judgelib.stats.audit import calibration_fit, estimate_audited
from judgelib.stats.change import estimate_change
from judgelib.stats.counts import Confusion, Observed
from judgelib.stats.rate import estimate_rate
from judgelib.stats.segments import estimate_segments
from judgelib.store.day_counts import Counts
from judgelib.store.metrics import SCHEMA, Accuracy, Basis, Publication

Row = dict[str, Any]
_NO_LABELS = Confusion(0, 0, 0, 0)


def compute_metrics(publication: Publication) -> pa.Table:
    basis = publication.basis
    counted, test = basis.counted, basis.test
    shared = {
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
    overall, *segments = counted.counts
    status = gate.status_without_estimate(basis)
    if status or test is None:
        figures = [{"status": status}] * len(counted.counts)
    else:
        figures = []
        for dimension, counts in groupby(segments, key=lambda counts: counts.dimension):
            figures += _segments(basis, test, dimension, list(counts))
        figures.insert(0, _overall(basis, test, overall, figures))
    rows = [
        shared | _counted(counts) | gate.mark(row, counts, basis)
        for counts, row in zip(counted.counts, figures, strict=True)
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def as_observed(counts: Counts) -> Observed:
    return Observed(counts.passed, counts.judged, counts.unjudged)


def _counted(counts: Counts) -> Row:
    return counts._asdict() | {
        "n_sampled": counts.n_judged + counts.n_unjudged,
        "n_effective": counts.judged,
        "raw_rate": counts.passed / counts.judged if counts.judged else None,
    }


def _tested(test: Confusion) -> Row:
    return {
        "tpr": test.tpr,
        "tnr": test.tnr,
        "n_test_pass": test.tp + test.fn,
        "n_test_fail": test.tn + test.fp,
    }


def _overall(basis: Basis, accuracy: Accuracy, counts: Counts, segments: list[Row]) -> Row:
    test, observed = accuracy.overall, as_observed(counts)
    draws: dict[str, Any] = {"confidence": basis.confidence, "seed": basis.seed}
    estimate = estimate_rate(**observed._asdict(), **test._asdict(), method=basis.method, **draws)
    row = _tested(test) | asdict(estimate)
    if basis.audit:
        with suppress(InputError):  # the day has since gained a verdict that the audit lacks
            row |= asdict(estimate_audited(observed, basis.audit, **draws)) | {
                "n_audit": sum(basis.audit),
                "calibration_fit": calibration_fit(observed, basis.audit, test, seed=basis.seed),
            }
    for name, baseline in basis.baselines.items():
        if estimate.estimate is not None:
            change_of = partial(estimate_change, test=test, **draws)
            change = overall_change(baseline, basis.counted.counts, segments, change_of)
            row |= {
                name: change.estimate,
                f"{name}_low": change.ci_low,
                f"{name}_high": change.ci_high,
            }
    return row


def _segments(
    basis: Basis, accuracy: Accuracy, dimension: str, counts: Sequence[Counts]
) -> list[Row]:
    tests = {segment: test for name, segment, test in accuracy.segments if name == dimension}
    observed: dict[str | None, Observed] = {c.segment: as_observed(c) for c in counts}
    # Labels of segments that had no traffic that day still tell how much segments differ.
    observed |= {segment: Observed(0, 0) for segment in tests if segment not in observed}
    baselines = [
        {c.segment: as_observed(c) for c in baseline if c.dimension == dimension}
        for baseline in basis.baselines.values()
    ]
    schema = {"segment": pl.String} | dict.fromkeys(Confusion._fields, pl.Int64)
    for prefix in ("", *(f"{name}_" for name in basis.baselines)):
        schema |= {prefix + field: pl.Float64 for field in Observed._fields}  # type: ignore[misc]
    rows = [
        (
            segment or "",
            *tests.get(segment, _NO_LABELS),
            *today,
            *(n for baseline in baselines for n in baseline.get(segment or "", (None,) * 3)),
        )
        for segment, today in observed.items()
    ]
    estimates = estimate_segments(
        pl.DataFrame(rows, schema, orient="row"),
        confidence=basis.confidence,
        seed=basis.seed,
        baselines=list(basis.baselines),
    )
    return [
        _tested(tests.get(row["segment"], _NO_LABELS)) | row | {"dimension": dimension}
        for row in estimates.head(len(counts)).iter_rows(named=True)
    ]
