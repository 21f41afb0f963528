"""Whether a judge has moved, given that it may also answer at random."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr

from judgelib.errors import InputError
from judgelib.stats.draws import Floats


@dataclass(frozen=True)
class DriftTest:
    """A flip is an item on which both fresh verdicts contradict the stored one.

    `to_pass` and `to_fail` split the flips by direction; `fixed` and `broken` by whether the judge
    now agrees with the human. `expected_flips` is what the judge's own randomness explains.
    A test of labels splits the flips in `to_labels` instead.
    """

    p_value: float
    items: int
    flips: int
    expected_flips: float
    to_pass: int
    to_fail: int
    fixed: int
    broken: int
    to_labels: dict[str, int] | None = None


def drift_test(
    stored: Sequence[int], first: Sequence[int], second: Sequence[int], human: Sequence[int]
) -> DriftTest:
    """An exact test of stored pass verdicts against two fresh ones for each item.

    If the judge has not moved, then where an item's three verdicts differ, the stored one is the
    odd one out with probability 1/3. So the flips to pass and to fail are independent binomials.
    Their sum detects flips both ways, and their difference a lenient or a strict shift. The p-value
    is the chance that the smallest of those three tail probabilities is as small as it was here.
    A verdict may also be a rank, so that a flip to pass is one to any higher rank.
    """
    if not len(stored) == len(first) == len(second) == len(human):
        raise InputError("stored, first, second and human must hold one verdict for each item.")
    old, one, two, truth = np.array([stored, first, second, human], dtype=int)
    low, middle, high = np.sort([old, one, two], axis=0)
    flipped = (one == two) & (one != old)
    to_pass, to_fail = int((flipped & (one > old)).sum()), int((flipped & (one < old)).sum())

    up = _binomial(int(((low < middle) & (middle == high)).sum()))
    down = _binomial(int(((low == middle) & (middle < high)).sum()))
    i, j = np.ogrid[: len(up), : len(down)]
    both_ways = _upper_tail(np.convolve(up, down))[i + j]
    lenient = _upper_tail(np.convolve(up, down[::-1]))[i + j[:, ::-1]]
    strict = _upper_tail(np.convolve(up[::-1], down))[i[::-1] + j]
    smallest = np.minimum(both_ways, np.minimum(lenient, strict))
    as_extreme = smallest <= smallest[to_pass, to_fail] * (1 + 1e-9)

    return DriftTest(
        p_value=min(1.0, float(np.outer(up, down)[as_extreme].sum())),
        items=len(old),
        flips=to_pass + to_fail,
        # Each fresh verdict is the odd one out as often as an unmoved stored one would be.
        expected_flips=int(((one == old) != (two == old)).sum()) / 2,
        to_pass=to_pass,
        to_fail=to_fail,
        fixed=int((flipped & (one == truth)).sum()),
        broken=int((flipped & (old == truth)).sum()),
    )


def label_drift_test(items: Sequence[Sequence[str]], order: Sequence[str]) -> DriftTest:
    """The same for any labels. An item is its stored, two fresh and human labels."""
    test = drift_test(*([order.index(item[n]) for item in items] for n in range(4)))
    flips = Counter(first for stored, first, second, _ in items if stored != first == second)
    return replace(test, to_pass=0, to_fail=0, to_labels=dict(flips.most_common()))


def _binomial(items: int) -> Floats:
    """P(k flips) for k from 0 to `items`."""
    # Counted from the top, so that the small upper tail keeps its precision.
    at_least = bdtr(np.arange(items + 1), items, 2 / 3)
    return np.asarray(np.diff(at_least, prepend=0)[::-1])


def _upper_tail(probabilities: Floats) -> Floats:
    return probabilities[::-1].cumsum()[::-1]
