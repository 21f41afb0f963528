import pytest

from judgelib.stats.shift import Part, corrected_shift, raw_shift


def test_the_errors_of_one_judges_days_do_not_average_out():
    exact, day = [Part(1, 0.8, 0.8, 0.8)], Part(1, 0.8, 0.7, 0.85)
    found = corrected_shift(exact, [day] * 30)
    assert (found.ci_low, found.ci_high) == pytest.approx((-0.1, 0.05))


def test_the_published_judges_doubt_counts_the_other_way():
    found = corrected_shift([Part(1, 0.8, 0.76, 0.92)], [Part(1, 0.7, 0.65, 0.73)])
    assert (found.ci_low, found.shift, found.ci_high) == pytest.approx((-0.23, -0.1, -0.05))


def test_no_flip_in_a_few_rows_still_leaves_doubt():
    found = raw_shift(0.8, 0.8, 0, 50, 0.025)
    assert -found.ci_low == found.ci_high == pytest.approx(0.053, abs=0.001)
