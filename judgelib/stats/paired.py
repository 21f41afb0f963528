"""The change in the true pass rate between two versions of the same rows."""

from collections.abc import Sequence

import polars as pl

from judgelib.stats.change import Change
from judgelib.stats.counts import Observed
from judgelib.stats.design import effective_counts
from judgelib.stats.draws import Axis, draw_rate
from judgelib.stats.fit import Fit
from judgelib.stats.rate import ratio_limits, sorted_ratios


def change_of_pairs(broke: float, fixed: float, pairs: float, fit: Fit) -> Change:
    """(fixed - broke) / pairs / (TPR + TNR - 1), unclipped, from effective counts of verdicts.

    The share that broke is drawn from its mid-p distribution, and then the share of the rest that
    were fixed. Pairs that kept their verdict add next to no error, which is the gain of pairing.
    """
    tail, seed, _ = fit.options
    if not pairs or fit.youden <= 0:
        return Change()
    down = draw_rate(Observed(broke, pairs), Axis.RATE, seed)
    rest = max(pairs - broke, fixed)
    up = (1 - down) * draw_rate(Observed(fixed, rest), Axis.SECOND, seed)
    if not (limits := ratio_limits(*sorted_ratios(up - down, fit.judge), tail)):
        return Change()
    return Change((fixed - broke) / pairs / fit.youden, *limits)


def worth_of_pairs(pairs: pl.DataFrame, moves: Sequence[pl.Expr], clusters: Sequence[str]) -> float:
    """What a pair is worth beside an independent one: the least, for any move and clustering."""
    worth = 1.0
    for column in (name for name in clusters if pairs[name].n_unique() < len(pairs)):
        for move in moves:
            units = pairs.group_by(column).agg(passed=move.sum(), judged=pl.len())
            units = units.group_by("passed", "judged").len("units")
            counts = effective_counts(units.with_columns(weight=1, unjudged=0), [])
            worth = min(worth, counts["judged"][0] / len(pairs))
    return worth
