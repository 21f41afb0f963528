import polars as pl
import pytest

from judgelib.stats.change import Change, split_change
from judgelib.stats.counts import Confusion, Observed
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole

TEST = Confusion(45, 5, 45, 5)
BEFORE, AFTER = Observed(7800, 10_000), Observed(7560, 10_000)


def estimate_change(before, after, test):
    return fit_whole(Evidence(test), IntervalOptions()).change(before, after)


def test_the_change_is_the_raw_change_over_youden():
    found = estimate_change(BEFORE, AFTER, TEST)
    assert found.estimate == -0.03
    assert -0.055 < found.ci_low < found.estimate < found.ci_high < 0


def test_unjudged_rows_can_explain_a_drop():
    # Had the 2,000 lost rows all passed, the rate would have been (0.82 * 10 + 2) / 12 = 0.85.
    found = estimate_change(BEFORE, AFTER._replace(unjudged=2000), TEST)
    assert found.ci_low < 0.82 * 10 / 12 - 0.85
    assert found.ci_high > 0


def test_swapping_the_periods_mirrors_the_interval():
    lossy = AFTER._replace(unjudged=300)
    down, up = estimate_change(BEFORE, lossy, TEST), estimate_change(lossy, BEFORE, TEST)
    assert (down.ci_low, down.ci_high) == pytest.approx((-up.ci_high, -up.ci_low), abs=0.001)


@pytest.mark.parametrize(
    ("before", "test"),
    [
        (Observed(0, 0, 5), TEST),
        (BEFORE, Confusion(26, 24, 26, 24)),
        (Observed(0, 10_000), Confusion(700, 300, 700, 300)),
    ],
    ids=["nothing judged", "near chance", "beyond what the judge could show"],
)
def test_an_undefined_change_is_all_none(before, test):
    assert estimate_change(before, AFTER, test) == Change(None, None, None)


def split(*rows):
    names = ["rows_before", "rate_before", "rows_after", "rate_after"]
    return split_change(pl.DataFrame(list(rows), names, orient="row").with_row_index("segment"))


def test_a_shift_in_traffic_is_all_mix():
    assert split((80, 0.9, 20, 0.9), (20, 0.5, 80, 0.5)) == pytest.approx((-0.24, 0))


def test_a_shift_in_rates_is_all_within():
    assert split((50, 0.9, 500, 0.7), (50, 0.5, 500, 0.5)) == pytest.approx((0, -0.1))


def test_the_parts_add_up_when_segments_appear_and_vanish():
    mix, within = split((60, 0.9, 50, 0.8), (40, 0.5, None, None), (0, None, 50, 0.2))
    assert mix + within == pytest.approx(0.5 - 0.74)
    assert within == pytest.approx(-0.1 * 0.55)


def test_an_empty_period_has_nothing_to_split():
    assert split((0, None, 50, 0.2)) == (0, 0)
