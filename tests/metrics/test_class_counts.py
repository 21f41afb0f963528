"""Counts by label, from a sample to the labels' evidence. No store and no judge."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from pytest import approx

from benchmarks.statistics.not_applicable import simulate
from judgelib import gate
from judgelib.calibration.calibrator import Calibrator
from judgelib.config.criterion import Criterion
from judgelib.config.model import Statistics
from judgelib.days.passing import apply_passing
from judgelib.days.pooling import pool_days, pooled_counts
from judgelib.metrics.classes import class_differences_of, class_figures
from judgelib.metrics.estimate import compute_rows
from judgelib.store.calibrations import Calibration, Trial
from judgelib.store.classes import Classes
from judgelib.store.day_counts import WHOLE_DAY, CommonText, DayCounts, LabelCounts
from judgelib.store.metrics import THE_DAY, Basis
from tests.conftest import DAY

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
LABELS = ["pass", "fail", "n/a"]
CLASSES = Classes.of(Criterion(rubric="-", input="-", labels=LABELS, not_applicable=["n/a"]))
A, B = ("product", "a"), ("product", "b")


def units(rows, part=WHOLE_DAY, weight=1.0, size=1):
    """`rows` has the units of each label, and then those with no verdict."""
    *judged, unjudged = rows
    found = [
        LabelCounts(*part, weight, {label: size}, 0, n)
        for label, n in zip(LABELS, judged, strict=True)
    ]
    return [unit for unit in (*found, LabelCounts(*part, weight, {}, size, unjudged)) if unit.units]


def counts(by_label):
    population = {}
    for unit in by_label:
        rows = round(unit.weight * unit.units * (sum(unit.labels.values()) + unit.unjudged))
        population[unit[:2]] = population.get(unit[:2], 0) + rows
    return apply_passing(by_label, ["pass"], population, CLASSES)


def day_of(by_label, **fields):
    names = "", DAY, "good", "", ["pass"], "", ""
    return DayCounts(
        *names, [], counts(by_label), {}, [], 0, 0, NOON, NOON, classes=CLASSES, **fields
    )


def two_products(a, b, **fields):
    return day_of([*units(map(sum, zip(a, b, strict=True))), *units(a, A), *units(b, B)], **fields)


def trials(product, cells):
    """`cells` has how many generated labels there are of each label and verdict."""
    pairs = [pair for pair, n in cells.items() for _ in range(n)]
    return [
        Trial(f"{product}{n}", f"{product}{n}", *pair, None, {"product": product})
        for n, pair in enumerate(pairs)
    ]


def faultless(product, each):
    return trials(product, {(label, label): each for label in LABELS})


def basis_of(counted, labels, votes=None):
    calibration = Calibration("good", "", ["pass"], labels, NOON, 0, classes=CLASSES)
    calibrator = Calibrator(
        calibration,
        Statistics(),
        lambda _: {},
        lambda _: None,
        votes=lambda k: (votes or {}).get(k, ()),
    )
    basis = Basis(counted, "", calibrator.accuracy(counted, []), None, {}, 0.95, "bootstrap", 0)
    return replace(basis, common_classes=calibrator.common_classes({THE_DAY: [counted]}))


def test_a_weighted_sample_gives_the_traffics_shares_and_is_worth_fewer_rows():
    [found] = counts([*units([90, 10, 0, 0], weight=9), *units([0, 40, 60, 0])])
    observed = found.classes.observed
    assert found.classes.rows == (90, 50, 60)
    assert [n / observed.size for n in observed.judged] == approx([0.81, 0.13, 0.06])
    assert observed.size < 200 and found.observed.rate == approx(81 / 94)


def test_clusters_that_are_all_alike_count_once_each():
    [found] = counts(units([20, 20, 10, 0], size=10))
    assert found.classes.observed.size == approx(50, rel=0.05)


def test_days_are_pooled_by_their_traffic_and_rates_by_what_is_applicable():
    days = counts(units([10, 10, 80, 0], weight=10)), counts(units([90, 10, 0, 0]))
    [found] = pooled_counts(row for own in days for row in own)
    observed = found.classes.observed
    assert [n / observed.size for n in observed.judged] == approx([19 / 110, 11 / 110, 80 / 110])
    assert (found.observed.rate, found.applicable_rows) == approx((190 / 300, 300))


def test_a_period_has_no_classes_if_a_day_lacks_them():
    new = day_of(units([5, 5, 0, 0]))
    old = replace(new, classes=None, counts=[new.counts[0]._replace(classes=None)])
    pooled = pool_days([old, new, new])
    assert (pooled.classes, pooled.counts[0].classes, pooled.counts[0].n_judged) == (None, None, 30)


@pytest.mark.parametrize(("unjudged", "expected"), [(4, False), (6, True)])
def test_rows_that_are_not_applicable_make_no_day_incomplete(unjudged, expected):
    assert gate.is_incomplete(counts(units([3, 2, 90, unjudged]))[0]) == expected


def test_the_gate_marks_every_share():
    basis = basis_of(day_of(units([400, 300, 200, 100])), faultless("a", 50))
    assert {own.status for own in class_figures(basis)[WHOLE_DAY].figures} == {"incomplete"}


def test_a_segment_with_nothing_applicable_has_a_share_and_no_rate():
    basis = basis_of(two_products([500, 400, 100, 0], [0, 0, 200, 0]), faultless("a", 50))
    row = compute_rows(basis)[2]
    assert row["raw_rate"] is row["estimate"] is None
    assert class_figures(basis)[B].not_applicable.estimate > 0.95


def test_labels_are_weighted_to_the_days_mix():
    muddled = {("pass", "pass"): 60, ("fail", "fail"): 60, ("n/a", "n/a"): 30, ("n/a", "fail"): 30}
    labels = [*faultless("a", 300), *trials("b", muddled)]
    basis = basis_of(two_products([300, 300, 400, 0], [2700, 4500, 1800, 0]), labels)
    share = class_figures(basis)[WHOLE_DAY].not_applicable
    assert share.ci_low < 0.4 < share.ci_high and share.raw == approx(0.22)


def test_a_common_text_that_is_not_applicable_leaves_the_rate():
    text = CommonText("k", "", "fail", [(*WHOLE_DAY, 0.25), (*B, 0.5)])
    counted = two_products([800, 200, 0, 0], [400, 600, 0, 0], common_texts=[text])
    labels = [*faultless("a", 100), *faultless("b", 100)]
    unlabelled = compute_rows(basis_of(counted, labels))[0]
    assert unlabelled["estimate"] == approx(0.6, abs=0.02) and unlabelled["ci_high"] > 0.8
    basis = basis_of(counted, labels, {"k": ["n/a"]})
    assert [row["estimate"] for row in compute_rows(basis)] == approx([0.8] * 3, abs=0.02)
    gap = class_differences_of(basis, A, B)
    assert gap.pass_rate.ci_low < 0 < gap.pass_rate.ci_high
    assert gap.not_applicable.estimate == approx(0.5, abs=0.02)


def test_dropping_the_rows_that_the_judge_calls_not_applicable_would_be_biased():
    found = simulate(10, is_drawn=True)
    assert found["later day, published"][0] >= 0.8 and found["later day, dropped"][0] <= 0.2
