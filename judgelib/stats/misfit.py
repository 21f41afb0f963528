"""Whether two sets of labels can be of one judge."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from judgelib.stats.draws import DRAWS, JudgeDraws, draw_judge
from judgelib.stats.evidence import Evidence
from judgelib.stats.joint import COARSE, draw_table

_PAIRINGS = 16  # of each draw with the other side's, so that small p-values can be told apart
_ENOUGH = 200  # pairs in the smaller tail


@lru_cache(maxsize=4096)
def fit_p_value(newer: Evidence, older: Evidence, rate: float, seed: int) -> float:
    """The two-sided posterior p-value that both would give the same figure.

    One side's TPR and FPR should turn the other's true rate into its raw rate. That is one test,
    of just what moves the figures. Where neither side has a raw rate, the true one is `rate`.
    """
    if not all(side.has_drawn or side.by_class.has_both_classes for side in (newer, older)):
        return 1.0  # it could give no figure
    shown, other = (older, newer) if older.has_drawn and not newer.has_drawn else (newer, older)
    if shown.has_drawn:
        table = draw_table(shown, seed, COARSE)
        raw, rates = table.raw, table.rate
    else:
        tpr, fpr = _judge(shown, seed)
        raw, rates = rate * tpr + (1 - rate) * fpr, np.full_like(tpr, rate)
    tpr, fpr = _judge(other, seed)
    below = pairs = 0
    for partners in _partners(seed):
        gaps = rates * tpr.take(partners) + (1 - rates) * fpr.take(partners) - raw
        below, pairs = below + int(np.count_nonzero(gaps < 0)), pairs + len(gaps)
        if min(below, pairs - below) >= _ENOUGH:
            break
    if below in (0, pairs):  # beyond the draws, so a normal tail tells large misfits apart
        tail = ndtr(-abs(gaps.mean()) / (gaps.std() + 1e-12))
        return max(min(2 / pairs, 2 * float(tail)), 1e-300)
    return min(1.0, 2 * (min(below, pairs - below) + 1) / pairs)


def _judge(evidence: Evidence, seed: int) -> JudgeDraws:
    if evidence.has_drawn:
        return draw_table(evidence, seed, COARSE).judge
    return JudgeDraws(*(values[::COARSE] for values in draw_judge(evidence.by_class, seed)))


@lru_cache(maxsize=4)
def _partners(seed: int) -> np.ndarray:
    places = np.tile(np.arange(DRAWS // COARSE), (_PAIRINGS, 1))
    return np.random.default_rng(seed).permuted(places, axis=1)
