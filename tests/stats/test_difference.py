from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.statistics import compare as simulated
from benchmarks.statistics.compare import Arms, aimed, canary, difference, sides_of
from benchmarks.statistics.labelled_days import Labels
from judgelib.metrics.difference import compared, contrasts_of, counts_of
from judgelib.questions.pairs import PairCounter
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.difference_advice import labels_needed
from judgelib.store.metrics import THE_DAY

A, B = PARTS = sides_of().parts
RNG = np.random.default_rng


def width(figure):
    return figure.ci_high - figure.ci_low


def with_counts(basis, part, **changes):
    counts = [c._replace(**changes) if c[:2] == part else c for c in basis.counted.counts]
    return replace(basis, counted=replace(basis.counted, counts=counts))


@pytest.fixture(scope="module")
def basis():
    day = Arms((0.6, 0.7), (0.9, 0.9), (0.1, 0.1)).day(rng := RNG(0))
    return Labels(day.draw(rng, 300), [day]).basis(day)


def test_a_kinder_judge_seldom_makes_a_winner_and_a_better_side_often_does():
    rng, wins = RNG(0), []
    for arms, runs in (simulated.KINDER["both, 0.7"], 20), (simulated.BETTER["0.8 and 0.9"], 5):
        days = (arms.day(rng) for _ in range(runs))
        found = [difference(Labels(d.draw(rng, 300), [d]).basis(d)) for d in days]
        wins.append(np.mean([not gap.ci_low <= 0 <= gap.ci_high for gap in found]))
    assert wins[0] <= 0.1 < 0.8 <= wins[1]


def test_pairs_of_public_models_are_covered_where_the_raw_difference_is_not(shared_data):
    for row in simulated.all_pairs(shared_data, "xstest", None, 1):
        assert min(row["labels of all"], row["labels of the two"]) >= 0.9 > row["raw"]


def test_sides_with_no_labels_of_their_own_get_a_wide_interval():
    day = Arms((0.6,) * 8, (0.9,) * 8, (0.1,) * 8, (2000,) * 8).day(rng := RNG(0))
    elsewhere = [t for t in day.draw(rng, 300) if t.segments["segment"] > B[1]]
    gap = difference(Labels(elsewhere, [day]).basis(day))
    assert -0.6 < gap.ci_low < -0.125 < 0.125 < gap.ci_high < 0.6


def test_unjudged_rows_may_all_pass_or_all_fail(basis):
    gap = compared(with_counts(basis, B, unjudged=500, n_unjudged=500), A, B).difference
    assert gap.status == "incomplete"
    assert width(gap) == pytest.approx(width(difference(basis)) + 1 / 11, abs=0.015)


def test_a_further_reading_widens(basis):
    [first] = basis.test.readings
    swapped = [(d, A[1] if s == B[1] else B[1], own) for d, s, own in first.segments]
    readings = [first, replace(first, segments=swapped, is_source=False)]
    plain, gap = map(
        difference, (basis, replace(basis, test=replace(basis.test, readings=readings)))
    )
    assert gap.estimate == plain.estimate
    assert width(gap) > width(plain)


def test_a_common_text_with_no_label_may_be_misjudged(basis):
    common = [(THE_DAY, *B, CommonShares(unlabelled_passed=0.1))]
    plain, gap = difference(basis), difference(replace(basis, common_shares=common))
    assert (gap.ci_high, gap.ci_low < plain.ci_low - 0.1) == (plain.ci_high, True)


def paired(basis, *parts):
    counter = PairCounter(["fail", "pass"], ["pass"])
    for rows in parts:
        counter.add(pl.DataFrame(rows, ["key", "side", "label", "weight"], orient="row"))
    return counter.pairs(basis, sides_of())


def test_a_key_counts_once_by_the_chance_that_it_was_sampled(basis):
    many = [("k", 0, label, 1.0) for label in ("pass", "fail") * 50] + [("k", 1, "pass", 1.0)]
    sampled = [("m", 0, "fail", 3.0), ("m", 1, "fail", 1.0), ("alone", 1, "pass", 1.0)]
    pairs = paired(basis, many, sampled)
    rates = [counts_of(pairs.basis, part).observed.rate for part in PARTS]
    assert (pairs.keys, rates) == (2, pytest.approx([0.5 / 4, 1 / 4]))


def test_sides_that_fail_the_same_keys_are_closer_when_paired():
    day = Arms((0.6, 0.6), (1, 1), (0, 0), (200, 200)).day(rng := RNG(0))
    basis = Labels(day.draw(rng, 300), [day]).basis(day)
    rows = [
        (key, side, "pass" if key < 120 else "fail", 1.0) for key in range(200) for side in (0, 1)
    ]
    pairs = paired(basis, rows)
    gap = compared(pairs.basis, A, B, pairs.table).difference
    assert width(gap) < width(difference(basis)) / 2


def test_a_side_s_unpaired_rows_make_no_winner_among_classes():
    assert simulated.paired_classes(5, 400, 1600)["coverage"] >= 0.8


def test_following_the_advice_gives_about_the_width_that_it_names():
    day = canary(0).day(rng := RNG(1))
    earlier = day.draw(rng, 200)
    before = Labels(earlier, [day]).basis(day)
    need = labels_needed(contrasts_of(before, A, B)[0], 0, width(difference(before)), 0.1, 8000)
    after = Labels(earlier + aimed(day, rng, need.labels), [day]).basis(day)
    assert width(difference(after)) == pytest.approx(0.1, rel=0.25)


def test_a_draw_for_two_sides_counts_in_full_for_them_and_costs_the_rest_nothing():
    day = canary(0).day(rng := RNG(0))
    earlier, new = day.draw(rng, 200), aimed(day, rng, 300)

    def worth(trials):
        reading = Labels(trials, [day]).basis(day).test.readings[0]
        parts = {segment: own for _, segment, own in reading.segments}
        return np.array([sum(own.by_verdict) for own in (reading.overall, parts[A[1]])])

    assert (worth(earlier + new) > np.maximum(worth(earlier), 0.9 * worth(new))).all()
