"""Small seeded versions of `python -m benchmarks.statistics why`."""

import numpy as np
import pytest

from benchmarks.statistics.why import PLANTED, SECOND, WOBBLY, Traffic, simulate
from judgelib.stats.causes import Slice, Table, find_causes


@pytest.mark.parametrize(
    ("traffic", "causes"),
    [
        (Traffic(slice_fall=0.2), [(PLANTED, "rate")]),
        (Traffic(days=1, worse=0.3, slice_fall=-0.3), [(PLANTED, "rate")]),
        (Traffic(days=1, worse=0.3, share=0.2), [(PLANTED, "mix")]),
        (Traffic(days=1, worse=0.3, usual_share=0), [(PLANTED, "mix")]),
        (Traffic(slice_fall=0.5, second_fall=0.25), [(PLANTED, "rate"), (SECOND, "rate")]),
        (WOBBLY, []),
        (WOBBLY._replace(days=1, is_clustered=True), []),
        (WOBBLY._replace(days=1, fall=0.1), []),
    ],
)
def test_what_was_planted_is_named_and_nothing_else(traffic, causes):
    assert simulate(traffic, 1) == [causes]


def one_column(*days):
    """Today first, each as every value's (rows, rate)."""
    rows, rates = np.array(days, float).transpose(2, 0, 1)
    slices = [Slice("c", str(n)) for n in range(rows.shape[1])]
    found = find_causes(Table(slices, np.array([rows * rates, rows, 0 * rows, rows])), None)
    return [(finding.slice.value, finding.kind) for finding in found]


def week(rates):
    return [[(2000, rate), (8000, 0.9)] for rate in rates]


def test_a_slice_is_held_to_its_own_wobble():
    assert one_column(*week([0.7, *[0.8] * 7])) == [("0", "rate")]
    assert one_column(*week([0.7, 0.8, 0.88, 0.73, 0.84, 0.76, 0.87, 0.79])) == []


def test_a_fault_is_named_on_its_second_day_too():
    assert one_column(*week([0.5, 0.5, *[0.8] * 6])) == [("0", "rate")]


def test_a_few_unlucky_rows_are_no_cause():
    assert one_column([(6, 0), (9000, 0.9)], *[[(6, 1), (9000, 0.9)]] * 7) == []


def test_a_slice_may_both_grow_and_get_worse():
    assert one_column([(5000, 0.3), (5000, 0.9)], *week([0.6] * 7)) == [("0", "mix"), ("0", "rate")]


@pytest.mark.parametrize(
    ("today", "before"),
    [
        ([(0, 0), (2000, 0.5), (8000, 0.9)], [(2000, 0.5), (0, 0), (8000, 0.9)]),
        ([(0, 0), (2000, 0.5), (8000, 0.9)], [(10_000, 0.82), (0, 0), (0, 0)]),
        (
            [(500, 0.5), (1500, 0.5), (2000, 0.9), (6000, 0.9)],
            [(1500, 0.5), (500, 0.5), (6000, 0.9), (2000, 0.9)],
        ),
    ],
    ids=["a new name", "a new column", "two rollouts"],
)
def test_rows_that_are_only_sorted_anew_are_no_cause(today, before):
    assert one_column(today, *[before] * 7) == []
