import pytest

from judgelib.errors import InputError
from judgelib.stats.advice import Outlook, advise
from judgelib.stats.counts import Confusion, Observed
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions
from judgelib.stats.rate import estimate_rate

TEST = Confusion(46, 4, 44, 6)
IMPORTED = Evidence(TEST)


def advice(evidence=IMPORTED, raw=0.8, rows=100_000, unjudged=0, width=0.1, test_share=0.425):
    outlook = Outlook(Observed(raw * rows, rows, unjudged), rows)
    return advise(
        evidence, outlook, target_width=width, test_share=test_share, options=IntervalOptions()
    )


def imported(found):
    return found.more_pass_labels + found.more_fail_labels


def test_the_width_is_the_estimators_own():
    found = estimate_rate(passed=80_000, judged=100_000, **TEST._asdict())
    assert advice().width == pytest.approx(found.ci_high - found.ci_low)


def test_drawing_takes_far_fewer_labels_than_importing():
    assert 0 < 4 * advice().more_drawn_labels < imported(advice())


def test_imported_labels_that_never_reach_test_are_asked_for_too():
    assert imported(advice()) == pytest.approx(imported(advice(test_share=1)) / 0.425, rel=0.1)


def test_the_commoner_class_needs_more_labels():
    high, low = advice(raw=0.8), advice(raw=0.2)
    assert high.more_pass_labels > high.more_fail_labels
    assert low.more_pass_labels < low.more_fail_labels


def test_a_width_already_reached_needs_no_labels():
    found = advice(width=0.5)
    assert (found.more_drawn_labels, imported(found), found.obstacle) == (0, 0, None)
    assert found.label_share > 0.99


@pytest.mark.parametrize("raw", [0.01, 0.5, 0.8, 0.99])
def test_with_no_labels_it_guesses_at_any_raw_rate(raw):
    found = advice(Evidence(), raw)
    assert (found.is_guess, found.width) == (True, 1)
    assert 20 <= found.more_drawn_labels <= 1500


def test_a_judge_that_does_not_yet_beat_chance_gets_a_number():
    found = advice(Evidence(Confusion(4, 1, 2, 1)))
    assert (found.is_guess, found.width) == (False, 1)
    assert 100 <= found.more_drawn_labels <= 1000


@pytest.mark.parametrize(
    ("obstacle", "setting"),
    [
        ("rows", {"rows": 200}),
        ("unjudged", {"unjudged": 12_000}),
        ("judge", {"evidence": Evidence(Confusion(300, 200, 280, 220)), "raw": 0.55, "rows": 5000}),
        ("labels", {"width": 0.006, "rows": 10**7}),
    ],
)
def test_a_width_out_of_reach_has_its_cause_and_one_that_can_be_had(obstacle, setting):
    found = advice(**setting)
    assert (found.obstacle, found.more_drawn_labels, found.more_pass_labels) == (
        obstacle,
        None,
        None,
    )
    assert setting.get("width", 0.1) < found.reachable_width <= found.width
    assert advice(**setting | {"width": found.reachable_width}).obstacle is None


@pytest.mark.parametrize("raw", [0, 1])
def test_a_judge_that_gives_every_row_one_verdict_is_blamed(raw):
    assert advice(Evidence(), raw).obstacle == "judge"


def test_labels_that_the_traffic_contradicts_are_not_built_on():
    found = advice(raw=0.01)
    assert found.more_drawn_labels == advice(Evidence(), 0.01).more_drawn_labels
    assert (found.is_guess, found.more_pass_labels) == (True, None)


def test_a_judge_at_chance_reaches_no_width():
    found = advice(Evidence(Confusion(500, 500, 500, 500)), raw=0.5, rows=2000)
    assert (found.obstacle, found.reachable_width) == ("judge", None)


@pytest.mark.parametrize("rows", [0, 0.5, 3])
def test_a_day_with_next_to_no_rows_is_blamed(rows):
    assert advice(rows=rows).obstacle == "rows"


def test_an_impossible_width_is_named():
    with pytest.raises(InputError, match="target_width"):
        advice(width=0)
