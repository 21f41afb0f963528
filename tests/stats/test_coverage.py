"""Small seeded runs of the benchmarks. The bounds leave room for the noise of so few draws."""

from benchmarks.statistics import (
    advice,
    change,
    clusters,
    drawn,
    freshness,
    grid,
    public,
    sampling,
    scale,
    segments,
    shadow,
    unfair_labels,
)


def test_the_overall_interval_covers_where_resampling_the_labels_does_not():
    ours, closed_form, resampled = grid.run(grid.CELLS[::29], 100, reruns=[(3, 1000)])
    assert ours["worst coverage"] >= 0.93
    assert 0.95 <= ours["mean coverage"] <= 0.985
    assert ours["mean width"] <= 1.05 * closed_form["mean width"]
    assert ours["zero width"] == 0
    assert resampled["mean coverage"] < 0.85


def test_segments_cover_on_public_data(public_data):
    for row in segments.run_public(public_data, 60, public.MAIN_DATA_SETS):
        assert row["overall coverage"] >= 0.9
        assert row["segment coverage"] >= 0.9
        assert row["segment width"] < 0.55


def test_segments_cover_when_the_judge_differs_widely():
    for row in segments.run_simulated(20):
        assert row["segment coverage"] >= 0.9
        assert row["wider than 0.99"] < 0.25


def test_segment_limits_agree_with_a_long_run():
    (row,) = scale.run_accuracy(segments=12, checked=4, draws=1_000_000)
    assert row["largest error"] < 0.005


def test_clusters_keep_their_coverage():
    for row in clusters.run(150):
        assert row["coverage"] >= 0.92 > row["coverage, ignoring clusters"]


def test_a_change_is_found_without_false_alarms():
    quiet, drop = change.run(600)
    assert quiet["alarms"] <= 0.07
    assert drop["alarms"] >= 0.95


def test_drift_is_found_without_false_alarms():
    quiet, *moved = change.run_drift(200)
    assert quiet["alarms"] <= 0.06
    assert all(row["alarms"] > 0.7 for row in moved)


def test_advice_is_true_when_followed():
    rows = list(advice.run(advice.SETTINGS[2::5], 2))
    assert sum(row["reached"] for row in rows) / len(rows) >= 0.75
    assert sum(row["asked / needed"] for row in rows) / len(rows) <= 2
    assert all(row["most asked again"] <= 2500 for row in rows)


def test_the_shift_between_two_judges_holds_zero():
    rows = list(shadow.run(60, [0.85]))
    assert all(row["coverage"] >= 0.88 and row["width"] < 0.35 for row in rows)
    assert max(row["over 5 points"] for row in rows) > 0.25


def test_a_sample_saves_calls_and_keeps_the_width():
    rows = list(sampling.run(25))
    assert all(row["mean calls"] <= 20_000 for row in rows[:3])
    for row in rows:
        assert max(row["overall width ratio"], row["worst segment's ratio"]) <= 1.06
        assert row["segment coverage"] >= 0.9


def test_drawn_labels_are_narrower_and_cover_on_public_data(public_data):
    for row in drawn.run_public(public_data, 60):
        assert row["of test labels' width"] <= {100: 0.64, 300: 0.72}[row["labels"]]
        assert row["coverage"] >= 0.88


def test_drawn_labels_halve_the_width_for_rare_failures_and_weak_judges():
    for row in drawn.run_simulated(50):
        assert row["of test labels' width"] <= 0.5
        assert row["coverage"] >= 0.88


def test_drawn_labels_halve_the_width_of_segments(public_data):
    for row in drawn.run_segments(public_data, 25, ["nq301", "xstest"]):
        for day in "labelled day", "other day":
            assert row[f"{day}: of test labels' width"] <= 0.62
            assert row[f"{day}: coverage"] >= 0.88


def test_daily_labels_follow_a_judge_that_gets_worse():
    steady, worse = freshness.run(2, freshness.SETTINGS[:1])
    assert (steady["runs with a misfit"], worse["runs with a misfit"]) == (0, 1)
    assert worse["coverage from day 45"] >= 0.9


def test_old_refuted_and_canned_labels_keep_their_coverage():
    for row in unfair_labels.run_simulated(60):
        assert row["plain Rogan-Gladen's coverage"] < 0.5
        if row["setting"] != "The same, 7 days old, and both imported":  # the manual's known miss
            assert row["coverage"] >= 0.8


def test_clustered_and_lopsided_labels_keep_their_coverage(public_data):
    for row in list(unfair_labels.run_public(public_data, 60))[:2]:
        assert row["coverage"] >= 0.88 > row["plain Rogan-Gladen's coverage"]


def test_drawn_labels_cover_in_the_segments_of_weak_judges():
    for row in drawn.run_weak_segments(8):
        assert min(row["labelled day: coverage"], row["other day: coverage"]) >= 0.85
