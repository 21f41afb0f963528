import numpy as np
import pytest

from benchmarks.statistics.mean_drops import share_alerting
from judgelib.stats.allocation import Traffic, draw_rows
from judgelib.stats.drift import label_drift_test

LABELS = np.repeat([0, 1, 2], [8100, 1800, 100])


def test_a_draw_favours_a_rare_label_and_its_weights_undo_that():
    traffic = Traffic(np.ones(len(LABELS)), np.zeros(len(LABELS), bool), labels=LABELS)
    rows, weights = draw_rows(traffic, 200, None, np.random.default_rng(0))
    assert np.bincount(LABELS[rows]) == pytest.approx([126, 60, 14], abs=1)
    assert np.bincount(LABELS[rows], weights) / 200 == pytest.approx([0.81, 0.18, 0.01], abs=0.007)


def test_the_passes_keep_their_part_of_a_draw_among_several_labels():
    traffic = Traffic(np.ones(len(LABELS)), LABELS == 0, labels=LABELS)
    rows, _ = draw_rows(traffic, 200, 0.5, np.random.default_rng(0))
    assert np.bincount(LABELS[rows]) == pytest.approx([100, 81, 19], abs=1)


def test_a_judge_that_picks_labels_at_random_is_seldom_said_to_move():
    rng, labels = np.random.default_rng(0), list("abcd")
    checks = (rng.choice(labels, (80, 4), p=[0.6, 0.2, 0.1, 0.1]).tolist() for _ in range(300))
    assert np.mean([label_drift_test(items, labels).p_value < 0.05 for items in checks]) < 0.07


def test_a_flip_between_two_wrong_labels_is_neither_fixed_nor_broken():
    found = label_drift_test(["abbc"] * 8 + ["abba", "abbb", "abca"], "abc")
    assert (found.to_labels, found.fixed, found.broken) == ({"b": 10}, 1, 1)
    assert found.p_value < 0.001


def test_a_fall_in_the_mean_is_found_and_a_quiet_night_seldom_alerts():
    assert share_alerting("most at the ends", 2000, 0, 100) <= 0.02
    assert share_alerting("most in the middle", 100_000, 0.2, 20) >= 0.95
