from random import Random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.statistics.reasoning import reason
from benchmarks.statistics.themes import MIXED, generated, overlap, simulate
from judgelib.questions.failed_rows import VERDICT, FailureSample, draw
from judgelib.questions.themes import Themes
from judgelib.stats.phrases import terms_of, without_particulars

RUDE, WRONG, CUT = "The tone is rude.", "It gives a wrong figure.", "Text stops in mid sentence."


def day_of(reasons, weight=1.0, traffic=1000):
    weights = weight if isinstance(weight, list) else [weight] * len(reasons)
    rows = [(str(n), "fail", *own) for n, own in enumerate(zip(reasons, weights, strict=True))]
    return FailureSample(pl.DataFrame(rows, VERDICT, orient="row"), traffic, traffic, weight == 1)


def found(today, *before):
    return Themes(today, dict(enumerate(before, 1)), "").found


@pytest.mark.parametrize("languages", [["Thai"], MIXED], ids=str)
def test_a_new_mode_in_three_wordings_is_the_one_theme_that_grew(languages):
    themes, rows = simulate(*generated(languages, 4), 0.04, Random(0), rows=1000)
    assert [theme.grew for theme in themes.found[:2]] == [True, False]
    assert min(overlap(themes, themes.found[0], rows)) >= 0.9
    assert themes.found[0].share_before == 0


def test_nothing_grows_on_quiet_days():
    rng = Random(0)
    for number in range(2):
        themes, _ = simulate(*generated(["German"], number), 0, rng, rows=600)
        assert not any(theme.grew for theme in themes.found)


def test_themes_stay_apart_and_do_not_grow_when_another_has_gone():
    rng = Random(0)
    usual = [reason("Chinese", n % 3, rng) for n in range(150)]
    gone = [reason("Chinese", 4, rng) for _ in range(600)]
    themes = found(day_of(usual), day_of(usual + gone))
    assert [(theme.n_rows, theme.grew) for theme in themes] == [(50, False)] * 3


def test_growth_is_of_the_traffic_and_not_of_the_failures():
    [theme] = found(day_of([RUDE] * 200), day_of([RUDE] * 50))
    assert (theme.name, theme.grew, theme.share, theme.share_before) == (RUDE, True, 0.2, 0.05)
    [theme] = found(day_of([RUDE] * 200, traffic=4000), day_of([RUDE] * 50))
    assert not theme.grew


def test_a_small_new_theme_of_a_large_day_grew_against_a_single_day():
    old = [RUDE, WRONG] * 500
    today, before = (day_of(own, 200.0, 10**6) for own in ([*old, *[CUT] * 25], old))
    first = found(today, before)[0]
    assert (first.name, first.grew, first.n_rows, first.is_estimate) == (CUT, True, 5000, True)


def test_a_few_heavy_rows_are_no_proof_of_growth():
    today = day_of([RUDE] * 100 + [CUT] * 2, [1.0] * 100 + [100.0] * 2)
    before = day_of([RUDE] * 100 + [CUT], [1.0] * 100 + [100.0])
    assert not any(theme.grew for theme in found(today, before))


def test_three_failures_with_no_baseline_have_sizes_and_no_growth():
    themes = found(day_of([RUDE, RUDE, WRONG]))
    assert [(t.name, t.n_rows, t.grew, t.share_before) for t in themes] == [
        (RUDE, 2, False, None),
        (WRONG, 1, False, None),
    ]


@pytest.mark.parametrize("reasons", [[], [None, None], ["", "404"]])
def test_with_no_words_there_are_no_themes(reasons):
    assert found(day_of(reasons), day_of([None])) == []


def test_rows_with_no_reasoning_are_kept_apart():
    assert [t.name for t in found(day_of([None, None, RUDE]))] == [RUDE, "(other reasons)"]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("It says 14.5 days, not 1,000.", "It says … days, not …."),
        ("Order A-12f9 of [email] at https://a.b/c failed", "Order … of … at … failed"),
        ("The user's 'I can't log in' isn't met", "The user's … isn't met"),
        ('It repeats "go away" and `rm x`', "It repeats … and …"),
        ("用户说“我要退款”需要14天", "用户说…需要…天"),
    ],
)
def test_numbers_ids_and_quotations_are_no_part_of_a_theme(text, plain):
    assert without_particulars(pl.Series([text])).item() == plain


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.text("aZ é文ก่09٣'\"“”`-_.@[]\n"))
def test_only_letters_make_terms(text):
    [terms] = terms_of(without_particulars(pl.Series([text])))
    assert set("".join(terms)) <= set("az é文ก่")


def test_a_draw_does_not_depend_on_the_order_or_the_parts_of_the_rows():
    rows = day_of([RUDE] * 200).rows
    assert draw([rows], 20).equals(draw(rows.reverse().iter_slices(30), 20))
