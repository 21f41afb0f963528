import numpy as np
import pytest

from judgelib.stats.allocation import Traffic, draw_rows, pass_share
from judgelib.stats.counts import NO_LABELS, Confusion, Observed
from judgelib.stats.evidence import Evidence, Label, count_evidence
from judgelib.stats.fit import IntervalOptions, fit_segments, fit_whole
from judgelib.stats.misfit import fit_p_value
from judgelib.stats.rate import estimate_rate

SOURCE = Observed(8000, 10_000)
DRAWN = Evidence(NO_LABELS, Confusion(tp=45, fp=5, fn=10, tn=40), SOURCE)


def rate(evidence, observed=SOURCE, **keywords):
    return fit_whole(evidence, IntervalOptions()).rate(observed, **keywords)


def test_imported_labels_alone_give_rogan_gladen():
    found = rate(Evidence(Confusion(46, 4, 44, 6)), Observed(400, 500))
    assert found == estimate_rate(passed=400, judged=500, tp=46, fn=4, tn=44, fp=6)
    assert (found.estimate, round(found.ci_low, 2), round(found.ci_high, 2)) == (0.85, 0.77, 0.98)


def test_drawn_labels_give_their_own_period_the_mean_of_their_two_shares():
    assert rate(DRAWN, is_source=True).estimate == pytest.approx(0.8 * 0.9 + 0.2 * 0.2)
    assert rate(DRAWN).estimate == pytest.approx(0.76)


@pytest.mark.parametrize(
    "test", [NO_LABELS, Confusion(47, 3, 35, 15), Confusion(1900, 100, 1400, 600)]
)
def test_the_interval_is_that_of_a_long_plain_run(test):
    rng, size = np.random.default_rng(0), 2_000_000
    raw, a, b = rng.beta(8001, 2001, size), rng.beta(45.5, 5.5, size), rng.beta(10.5, 40.5, size)
    truth = raw * a + (1 - raw) * b
    tpr, fpr = raw * a / truth, raw * (1 - a) / (1 - truth)
    logs = np.array(test) @ np.log([tpr, 1 - tpr, 1 - fpr, fpr])
    expected = np.quantile(
        truth, [0.025, 0.975], weights=np.exp(logs - logs.max()), method="inverted_cdf"
    )
    found = rate(DRAWN._replace(by_class=test), is_source=True)
    assert [found.ci_low, found.ci_high] == pytest.approx(expected, abs=0.002)


def test_a_judge_at_chance_leaves_only_the_labelled_period_an_estimate():
    useless = Evidence(NO_LABELS, Confusion(tp=70, fp=30, fn=70, tn=30), SOURCE)
    assert rate(useless).status == "uninformative"
    own = rate(useless, is_source=True)
    assert (own.estimate, own.status, own.ci_high - own.ci_low < 0.17) == (0.7, "weak_judge", True)


def test_traffic_in_which_no_drawn_row_fails_may_have_no_failure():
    assert rate(DRAWN._replace(by_verdict=Confusion(100, 30, 0, 0)), is_source=True).ci_high == 1


def test_any_counts_give_ordered_figures_or_a_reason():
    rng = np.random.default_rng(0)

    def counts():
        return Confusion(*(rng.choice([0, 0, 1, 2.5, 30, 3000], 4)).tolist())

    def observed():
        rows = int(rng.choice([1, 5, 1000, 10**8]))
        return Observed(round(rows * rng.choice([0, 0.02, 0.5, 0.97, 1])), rows)

    for _ in range(40):
        segments = [Evidence(counts(), counts(), observed()) for _ in range(3)]
        whole = fit_whole(segments[0], IntervalOptions())
        for fit in (
            whole,
            *map(fit_segments([*segments, Evidence()], whole), [*segments, Evidence()]),
        ):
            for found in fit.rate(observed()), fit.rate(observed(), is_source=True):
                if found.estimate is None:
                    assert found.status in ("uninformative", "mismatch")
                else:
                    assert 0 <= found.ci_low <= found.estimate <= found.ci_high <= 1


def test_a_segment_that_is_far_worse_than_the_rest_is_not_pulled_back():
    usual = Evidence(NO_LABELS, Confusion(tp=19, fp=1, fn=3, tn=7), SOURCE)
    broken = Evidence(NO_LABELS, Confusion(tp=6, fp=4, fn=1, tn=19), Observed(3000, 10_000))
    fit = fit_segments([usual] * 9 + [broken], fit_whole(DRAWN, IntervalOptions()))(broken)
    assert fit.rate(broken.source, is_source=True).ci_high < 0.4


def test_labels_of_one_judge_fit_and_those_of_another_do_not():
    assert fit_p_value(DRAWN, Evidence(Confusion(190, 10, 133, 67)), 0.8, 0) > 0.5
    assert fit_p_value(DRAWN, Evidence(Confusion(160, 40, 190, 10)), 0.8, 0) < 0.001


def test_even_ten_drawn_labels_refute_imported_ones_that_the_traffic_contradicts():
    drawn = Evidence(NO_LABELS, Confusion(9, 0, 0, 1), Observed(10_000, 10_000))
    assert fit_p_value(drawn, Evidence(Confusion(46, 4, 44, 6)), 0.9, 0) < 0.01


def test_relatives_that_are_judged_alike_count_as_fewer_labels():
    labels = [Label(True, n % 5 > 0, family=f"{n}") for n in range(1, 21) for _ in range(10)]
    tp, fn, _, _ = count_evidence(labels).by_class
    assert (tp / (tp + fn), tp + fn) == pytest.approx((0.8, 20), rel=0.1)


def test_any_first_part_of_a_draw_is_unbiased_under_its_weights():
    rng = np.random.default_rng(0)
    segment = (np.arange(2000) < 60).astype(np.intp)
    traffic = Traffic(rng.choice([1.0, 4.0], 2000), rng.random(2000) < 0.95, [segment])
    draws = [draw_rows(traffic, 200, pass_share(0.95), rng) for _ in range(400)]
    assert {len(set(rows)) for rows, _ in draws} == {200}
    assert np.mean([segment[rows].sum() for rows, _ in draws]) > 15  # 6, had it no help
    for values in traffic.passed, segment:
        means = [np.mean(weights[:50] * values[rows[:50]]) for rows, weights in draws]
        assert np.mean(means) == pytest.approx(
            np.average(values, weights=traffic.weights), abs=0.008
        )
