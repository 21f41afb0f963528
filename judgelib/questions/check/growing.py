"""A file's counts and labels as they would be if there were more of them, and all were alike."""

from dataclasses import replace

from judgelib.stats.class_evidence import ClassEvidence, ClassObserved
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence
from judgelib.store.day_counts import Counts
from judgelib.store.metrics import Basis


def grown_basis(basis: Basis, rows: float, labels: float) -> Basis:
    test = basis.test
    assert test
    by_side = [replace(r, overall=_sides(r.overall, labels)) for r in test.readings]
    by_class = [replace(r, overall=_classes(r.overall, labels)) for r in test.class_readings]
    return replace(
        basis,
        counted=replace(basis.counted, counts=[_counts(basis.counted.counts[0], rows)]),
        test=replace(test, readings=by_side, class_readings=by_class),
    )


def _counts(counts: Counts, times: float) -> Counts:
    if classes := counts.classes:
        judged, unjudged = classes.observed
        observed = ClassObserved(tuple(times * n for n in judged), times * unjudged)
        classes = classes._replace(observed=observed)
    passed, judged_rows, unjudged = (times * n for n in counts.observed)
    return counts._replace(passed=passed, judged=judged_rows, unjudged=unjudged, classes=classes)


def _sides(evidence: Evidence, times: float) -> Evidence:
    by_class, by_verdict = (Confusion(*(times * n for n in cells)) for cells in evidence[:2])
    return evidence._replace(by_class=by_class, by_verdict=by_verdict)


def _classes(evidence: ClassEvidence, times: float) -> ClassEvidence:
    by_class, by_verdict = (tuple((h, j, times * n) for h, j, n in own) for own in evidence[:2])
    return evidence._replace(by_class=by_class, by_verdict=by_verdict)
