import numpy as np
import pytest

from benchmarks.statistics import classes
from judgelib.errors import InputError
from judgelib.stats.change import Change
from judgelib.stats.class_evidence import ClassEvidence, ClassObserved
from judgelib.stats.class_fit import class_differences, fit_class_segments, fit_classes
from judgelib.stats.class_measures import Measure
from judgelib.stats.counts import Confusion, Observed
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole

GOOD = [[90, 8, 2], [6, 88, 6], [2, 8, 90]]
DAY = ClassObserved((5000, 3000, 2000))
SHARES = [Measure.share([label], 3) for label in range(3)]
MEAN = Measure.mean([1, 5, 10])


def cells(table):
    return tuple((h, j, float(n)) for (h, j), n in np.ndenumerate(table) if n)


def fit(table, source=(), seed=0):
    evidence = ClassEvidence((), cells(table), source) if source else ClassEvidence(cells(table))
    return fit_classes(evidence, IntervalOptions(seed=seed), [None] * len(table))


def figures(found):
    return found.estimate, found.ci_low, found.ci_high


def width(found):
    return found.ci_high - found.ci_low


def test_two_imported_classes_give_the_reference_interval():
    [found] = fit([[46, 4], [6, 44]]).estimates(ClassObserved((400, 100)), [Measure.share([0], 2)])
    assert figures(found) == pytest.approx((0.85, 0.772, 0.981), abs=0.015)


def test_two_drawn_classes_agree_with_the_pass_rate_on_a_shifted_day():
    evidence = Evidence(by_verdict=Confusion(130, 30, 120, 20), source=Observed(7000, 10_000))
    binary = fit_whole(evidence, IntervalOptions()).rate(Observed(5000, 10_000))
    ours = fit([[130, 30], [20, 120]], (7000, 3000))
    [found] = ours.estimates(ClassObserved((5000, 5000)), [Measure.share([0], 2)])
    assert figures(found) == pytest.approx(figures(binary), abs=0.015)


def test_the_source_needs_no_judge_but_other_traffic_does():
    useless = fit([[60] * 3, [30] * 3, [10] * 3], DAY.judged)
    own = useless.estimates(DAY, SHARES, is_source=True)
    assert [found.estimate for found in own] == pytest.approx([0.6, 0.3, 0.1])
    [other] = useless.estimates(DAY, [MEAN])
    assert (*figures(other), other.status) == (None, 1, 10, "uninformative")
    assert useless.changes(DAY, DAY, [MEAN]) == [Change()]


@pytest.mark.parametrize("judged", [(5000, 3000, 2000), (890, 95, 15), (9, 2, 0)])
def test_shares_add_up_to_one_and_give_the_mean(judged):
    mean, *shares = fit(GOOD).estimates(ClassObserved(judged), [MEAN, *SHARES])
    points = [found.estimate for found in shares]
    assert min(points) >= 0
    assert sum(points) == pytest.approx(1, abs=1e-11)
    assert mean.ci_low <= mean.estimate == pytest.approx(np.dot(points, [1, 5, 10]))


def test_the_prior_does_not_move_the_mean_of_a_long_scale():
    verdicts = (0,) * 9 + (300, 700)
    perfect = fit(np.diag(verdicts) / 10, verdicts)
    [mean] = perfect.estimates(ClassObserved(verdicts), [Measure.mean(range(11))], is_source=True)
    assert mean.estimate == pytest.approx(9.7)


def test_a_class_with_no_label_may_be_much_of_the_traffic():
    found = fit([[45, 5, 0], [5, 45, 0], [0, 0, 0]]).estimates(ClassObserved((50, 45, 5)), SHARES)
    assert found[2].ci_high > 0.3
    assert found[2].status == "weak_judge"


@pytest.mark.parametrize(
    ("table", "judged", "status"),
    [
        (GOOD, (0, 0, 0), "no_data"),
        ([[70, 20, 10], [20, 70, 10], [30, 30, 40]], (1000, 0, 0), "mismatch"),
        ([[90, 10, 0], [10, 90, 0], [50, 50, 0]], (300, 300, 400), "mismatch"),
        (np.zeros((3, 3)), (5, 3, 2), "uninformative"),
    ],
)
def test_a_missing_figure_says_why(table, judged, status):
    found = fit(table).estimates(ClassObserved(judged), SHARES)
    assert {(own.estimate, own.status) for own in found} == {(None, status)}


def test_a_pass_rate_has_no_data_where_nothing_applies():
    rate = Measure.share([0], 3, left_out=[2])
    [found] = fit(np.eye(3) * 50).estimates(ClassObserved((0, 0, 100)), [rate])
    assert found.status == "no_data"


def test_unjudged_rows_may_all_lie_at_either_end():
    [plain], [found] = (fit(GOOD).estimates(DAY._replace(unjudged=n), [MEAN]) for n in (0, 2500))
    worst = plain.estimate, 0.8 * plain.ci_low + 0.2, 0.8 * plain.ci_high + 2
    assert figures(found) == pytest.approx(worst)


def test_figures_depend_on_the_counts_and_the_seed_alone():
    def segment(seed):
        own = ClassEvidence((), cells(np.array(GOOD) // 2), DAY.judged)
        return fit_class_segments([own], fit(GOOD, DAY.judged, seed))(own).estimates(DAY, [MEAN])

    assert segment(0) == segment(0) != segment(1)


def test_the_labels_error_cancels_in_a_change_and_pairs_narrow_it():
    few = fit(np.array(GOOD) / 4)
    [level], [change] = few.estimates(DAY, SHARES[:1]), few.changes(DAY, DAY, SHARES[:1])
    [paired] = few.changes(DAY, DAY, SHARES[:1], np.diag(DAY.judged).tolist())
    assert change.estimate == 0
    assert width(paired) < width(change) / 2 < width(level) / 4


def test_segments_with_equal_evidence_may_still_be_judged_unalike():
    unlabelled = fit_class_segments([], fit(GOOD))(ClassEvidence())
    [between] = class_differences(unlabelled, DAY, unlabelled, DAY, SHARES[:1])
    [within] = unlabelled.changes(DAY, DAY, SHARES[:1])
    assert width(between) > 3 * width(within)


def test_too_many_labels_are_refused():
    with pytest.raises(InputError, match="at most 20 labels, not 21"):
        fit(np.eye(21))


@pytest.mark.parametrize("name", classes.SIMULATED)
def test_intervals_cover_where_the_raw_figure_does_not(name):
    rows = {row["on"]: row for row in classes.coverage(classes.SIMULATED[name], 300, 0, runs=12)}
    rows.pop("day with a hidden shift", None)
    assert rows["like day"]["raw figure: coverage"] < 0.2
    assert np.mean([row["figure: coverage"] for row in rows.values()]) > 0.92
    assert np.mean([row["worst share: coverage"] for row in rows.values()]) > 0.85
    assert rows["like day"]["shares: width"] < 0.1


def test_a_kinder_judge_makes_no_winner():
    found = classes.false_winners("n/a", 0.1, runs=15)
    assert found["false winners"] < 0.15 < 0.9 < found["raw: false winners"]


def test_a_label_that_nobody_gave_does_not_shorten_a_large_shift():
    drawn = (
        (0, 0, 229.5),
        (0, 1, 25.5),
        (1, 0, 4.5),
        (1, 1, 40.5),
    )  # 85% pass; the judge is 90% right
    fit = fit_classes(ClassEvidence((), drawn, (3900, 1100, 0)), IntervalOptions(), [None] * 3)
    [later] = fit.estimates(ClassObserved((2300, 2700, 0)), [Measure.share([0], 3, [2])])
    assert later.estimate == pytest.approx(0.45, abs=0.02)
