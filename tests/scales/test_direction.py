import pytest

from judgelib.config.criterion import Criterion

WORDS = ["poor", "fair", "great"]


def criterion(labels, **keys):
    return Criterion(rubric="-", input="-", labels=labels, **{"ordered": True} | keys)


@pytest.mark.parametrize("labels", [WORDS, WORDS[::-1]])
@pytest.mark.parametrize(
    "keys", [{"best": "Great"}, {"passing": ["great"]}, {"passing": WORDS[1:]}]
)
def test_words_rise_towards_the_better_end_however_they_are_listed(labels, keys):
    found = criterion(labels, **keys)
    assert found.scale == {"poor": 1, "fair": 2, "great": 3}
    assert "poor" not in found.upper_side


def test_an_obvious_pass_is_the_better_end():
    assert list(criterion(["pass", "partial", "fail"]).scale) == ["fail", "partial", "pass"]


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        (WORDS, {}, "add `best: great` or `best: poor`"),
        (WORDS, {"best": "fair"}, "name an end"),
        (WORDS, {"best": "grate"}, "Did you mean 'great'"),
        (WORDS, {"best": "poor", "passing": ["great"]}, "not in `passing`"),
        (WORDS, {"best": "great", "ordered": False}, "is for a scale"),
        (["1", "2", "3"], {"best": "1"}, "list them in `passing`"),
    ],
)
def test_a_direction_that_is_missing_or_in_doubt_is_refused(labels, keys, message):
    with pytest.raises(ValueError, match=message):
        criterion(labels, **keys)
