import polars as pl
import pytest

from judgelib.stats.counts import Confusion
from judgelib.stats.rate import estimate_rate
from judgelib.stats.sizing import rows_needed, segment_rows_needed

TEST = Confusion(46, 4, 44, 6)


def width(test, rate, rows):
    raw = rate * test.tpr + (1 - rate) * (1 - test.tnr)
    found = estimate_rate(passed=raw * rows, judged=rows, **test._asdict())
    return found.ci_high - found.ci_low


@pytest.mark.parametrize("test", [TEST, Confusion(50, 0, 50, 0), Confusion(196, 4, 170, 30)])
@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3, 0.5, 0.85, 0.99])
def test_the_rows_needed_come_within_five_percent_at_any_rate(test, rate):
    rows = rows_needed(test, 1_000_000)
    assert rows < 25_000
    full = width(test, rate, 1_000_000)
    # Next to 0 or 1, a perfect test score gives so narrow an interval that 5% is about 0.001.
    assert width(test, rate, rows) - full <= max(0.05 * full, 0.002)


def test_a_small_day_is_never_asked_for_more_than_it_has():
    assert [rows_needed(TEST, rows) for rows in (0, 1, 10)] == [0, 1, 10]
    assert rows_needed(TEST, 5000, tolerance=0) == 5000


def test_a_better_measured_segment_is_worth_more_rows():
    frame = pl.DataFrame(
        [("many", 10**6, 90, 10, 90, 10), ("few", 10**6, 4, 1, 5, 0), ("tiny", 3, 0, 0, 0, 0)],
        ["segment", "rows", *Confusion._fields],
        orient="row",
    )
    many, few, tiny = segment_rows_needed(frame)
    assert many > few > tiny == 3
