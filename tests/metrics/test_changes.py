import pytest

from judgelib.metrics.changes import overall_change
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.store.day_counts import WHOLE_DAY, Counts

change_of = fit_whole(Evidence(Confusion(900, 100, 900, 100)), IntervalOptions()).change
YOUDEN = 0.8


def period(segments, sampled=1.0, **others):
    """`segments` gives each product's rows and raw rate, and `others` those of more breakdowns."""

    def counts(key, cells):
        rows, passed = sum(n for n, _ in cells), sampled * sum(n * raw for n, raw in cells)
        return Counts(
            *key, rows, round(sampled * rows), round(passed), 0, passed, sampled * rows, 0
        )

    return [counts(WHOLE_DAY, segments.values())] + [
        counts((dimension, name), [cell])
        for dimension, cells in (others | {"product": segments}).items()
        for name, cell in cells.items()
    ]


def corrected(dimension="product", **rates):
    return [
        {
            "dimension": dimension,
            "segment": name,
            "estimate": r,
            "ci_low": r - 0.04,
            "ci_high": r + 0.04,
        }
        for name, r in rates.items()
    ]


def plain(before, after):
    return change_of(before[0].observed, after[0].observed)


BEFORE = {"a": (80_000, 0.82), "b": (20_000, 0.74)}
AFTER = {"a": (70_000, 0.82), "b": (30_000, 0.74)}


def test_a_mix_that_moved_only_by_chance_leaves_the_plain_change():
    before, after = period(BEFORE), period({"a": (79_800, 0.8), "b": (20_200, 0.7)})
    assert overall_change(before, after, corrected(a=0.8, b=0.8), change_of, YOUDEN) == plain(
        before, after
    )


@pytest.mark.parametrize("sampled", [1, 0.05])
@pytest.mark.parametrize(("b", "truth"), [(0.85, 0), (0.55, -0.03)])
def test_a_shift_is_worth_the_difference_in_corrected_rates(sampled, b, truth):
    before, after = period(BEFORE, sampled), period(AFTER, sampled)
    change, unshifted = (
        overall_change(before, after, corrected(a=0.85, b=b), change_of, YOUDEN),
        plain(before, after),
    )
    assert change.estimate == pytest.approx(truth, abs=1e-9)
    assert change.ci_high - change.ci_low > unshifted.ci_high - unshifted.ci_low


def test_the_breakdown_that_explains_most_is_used():
    before = period(BEFORE, channel={"x": (90_000, 0.804), "y": (10_000, 0.804)})
    after = period(AFTER, channel={"x": (10_000, 0.796), "y": (90_000, 0.796)})
    rows = corrected("channel", x=0.9, y=0.7) + corrected(a=0.85, b=0.85)
    assert overall_change(before, after, rows, change_of, YOUDEN).estimate == pytest.approx(
        0, abs=1e-9
    )


def test_a_new_segment_counts_at_its_corrected_rate():
    before, after = period({"a": (80_000, 0.82)}), period(AFTER)
    change = overall_change(before, after, corrected(a=0.85, b=0.75), change_of, YOUDEN)
    assert change.estimate == pytest.approx(-0.03)


def test_a_vanished_segment_keeps_the_plain_estimate_and_widens_its_interval():
    before, after = period(BEFORE), period({"a": (80_000, 0.82)})
    change = overall_change(before, after, corrected(a=0.85), change_of, YOUDEN)
    assert change.estimate == pytest.approx(plain(before, after).estimate)
    assert change.ci_low < plain(before, after).ci_low - 0.005


def test_thousands_of_tiny_segments_that_come_and_go_are_no_shift():
    before, after = (
        period({"a": (5000, 0.8)} | {f"{day}{n}": (5, raw) for n in range(5000)})
        for day, raw in (("x", 0.8), ("y", 0.6))
    )
    assert overall_change(before, after, corrected(a=0.85), change_of, YOUDEN) == plain(
        before, after
    )
