"""The test of a drop, on generated counts."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from benchmarks.statistics.alerts import (
    Shift,
    Traffic,
    draw_days,
    figures,
    score_shift,
    share_alerting,
)
from judgelib.alerts.drops import drops_against
from judgelib.stats.change import Change
from judgelib.stats.drop import HISTORY_DAYS, measure_falls
from judgelib.store.day_counts import Counts

SURE = Change(-1, -1, -1)
STEADY = (78_000, 100_000, 0)


def p_value(today, *earlier):
    """Each day is (passed, judged, unjudged), and yesterday comes first."""
    history = np.zeros((3, HISTORY_DAYS, 1))
    history[:, : len(earlier), 0] = np.transpose(earlier)
    return measure_falls(history, np.array(today, float)[:, None]).p_value[0]


def drops_of(days, change=SURE, criteria=1):
    today, week, earlier = days
    return drops_against(earlier, week, today, figures(today, change), criteria)


def generated(rows, shares, raw, seed=0):
    """`shares` and `raw` are each (tonight's, those of the seven days before)."""
    by_age = (np.array([tonight, *[usual] * 7]) for tonight, usual in (shares, raw))
    return draw_days(np.random.default_rng(seed), rows, *by_age)


@pytest.mark.parametrize(
    "traffic",
    [
        Traffic(2000, segments=5, wobble=0.005),
        Traffic(wobble=0.005),
        Traffic(1_000_000, days=28, segments=5, wobble=0.01),
        Traffic(weekend=0.01, segments=5),
        Traffic(days=14, wobble=0.005, weekend=0.06),
        Traffic(days=2, wobble=0.005),
        Traffic(wobble=0.005, outage=0.2),
    ],
)
def test_quiet_nights_seldom_alert(traffic):
    assert share_alerting(traffic, 400) <= 0.015


@pytest.mark.parametrize(
    ("traffic", "least"),
    [
        (Traffic(wobble=0.005, fall=0.03), 0.8),
        (Traffic(wobble=0.005, fall=0.03, outage=0.3), 0.7),
        (Traffic(days=1, wobble=0.005, fall=0.08), 1),
        (Traffic(days=2, outage=0.3, fall=0.08), 1),
        (Traffic(unjudged=0.02, fall=0.02), 1),
        (Traffic(5000, segments=5, wobble=0.005, segment_fall=0.2), 1),
    ],
)
def test_drops_are_found(traffic, least):
    assert share_alerting(traffic, 100) >= least


def test_few_quiet_nights_alert_however_many_segments():
    shares = 1 / np.arange(1, 1001) / (1 / np.arange(1, 1001)).sum()
    raw = np.random.default_rng(0).uniform(0.5, 0.99, 1000)
    nights = (generated(20_000, (shares, shares), (raw, raw), seed) for seed in range(50))
    assert sum(drops_of(night).rows.height > 0 for night in nights) <= 1


def test_a_drop_in_one_small_segment_of_many_is_found():
    shares, usual = np.full(1000, 0.001), np.full(1000, 0.85)
    tonight = np.where(np.arange(1000) == 7, 0.55, usual)
    drops = drops_of(generated(200_000, (shares, shares), (tonight, usual)))
    assert drops.rows["segment"].to_list() == ["7"]


def test_the_criteria_share_the_false_alarms():
    night = generated(2000, ([1], [1]), ([0.73], [0.78]))
    assert (drops_of(night).rows.height, drops_of(night, criteria=1000).rows.height) == (1, 0)


@pytest.mark.parametrize("table", [(560, 700, 60, 100), (66, 70, 6, 10)])
def test_with_few_rows_the_p_value_is_near_that_of_the_exact_test(table):
    k1, n1, k2, n2 = table
    exact = fisher_exact([[k1, n1 - k1], [k2, n2 - k2]], alternative="greater").pvalue
    assert 0.5 < p_value((k2, n2, 0), (k1, n1, 0)) / exact < 4


def test_failed_calls_cannot_make_a_drop_even_if_all_were_passes():
    assert p_value((48_000, 70_000, 30_000), *[STEADY] * 7) > 0.4


def test_nor_can_the_end_of_failed_calls_that_hid_fails():
    assert p_value(STEADY, *[(78_000, 96_000, 4000)] * 7) > 0.4


def test_an_outage_a_week_ago_is_no_rhythm_until_it_has_come_twice():
    low = (60_000, 100_000, 0)
    week = [*[STEADY] * 6, low]
    assert p_value(low, *week, *[STEADY] * 7) < 1e-6
    assert p_value(low, *week, *week) > 0.4


def test_a_lasting_rise_weeks_ago_does_not_hide_a_drop():
    assert p_value((76_000, 100_000, 0), *[STEADY] * 10, *[(60_000, 100_000, 0)] * 18) < 1e-4


def test_a_shift_to_a_segment_that_is_judged_harshly_is_quiet_and_its_change_is_covered():
    alerting, coverage = score_shift(Shift(), 100)
    assert alerting <= 0.01
    assert coverage >= 0.92


def test_a_shift_to_a_worse_segment_alerts_unless_it_comes_every_week():
    worse = Shift(share=0.4, rate=0.4)
    assert score_shift(worse, 20)[0] >= 0.9
    assert score_shift(worse._replace(is_weekly=True), 20)[0] == 0


def test_a_drop_within_segments_is_found_though_the_mix_hides_it():
    night = generated(100_000, ([0.9, 0.1], [0.7, 0.3]), ([0.86, 0.56], [0.9, 0.6]))
    assert drops_of(night, Change(0.02, 0, 0.04)).rows["segment"][0] == "all"


def test_a_release_that_replaces_all_the_traffic_excuses_no_drop():
    drops = drops_of(generated(100_000, ([0, 1], [1, 0]), ([0.8, 0.7], [0.8, 0.7])))
    assert (drops.rows["segment"].to_list(), drops.mix) == (["all"], None)


def test_a_shift_in_one_breakdown_is_no_drop_in_another():
    def with_channel(counts):
        return [*counts, Counts("channel", "chat", *counts[0][2:])]

    today, week, earlier = generated(100_000, ([0.6, 0.4], [0.8, 0.2]), ([0.9, 0.6], [0.9, 0.6]))
    earlier = {age: with_channel(counts) for age, counts in earlier.items()}
    drops = drops_of((with_channel(today), with_channel(week), earlier))
    assert drops.rows.is_empty()
    assert drops.mix.dimension == "product"
