"""How well one judge agrees with the human labels, and what to do about it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from judgelib.config.criterion import Criterion
from judgelib.labels.votes import in_order
from judgelib.stats.agreement import (
    Interval,
    cohen_kappa,
    landis_koch,
    proportion_interval,
)
from judgelib.stats.counts import MINIMUM, TARGET
from judgelib.stats.evidence import effective

# The judge has stalled when this many versions in a row fail to gain this much.
_STALL_VERSIONS, _STALL_GAIN = 3, 0.01
# What a judge with a TPR and a TNR at the minimum, or at the target, scores on an even split.
LEAST_KAPPA, _GOOD_KAPPA = 0.6, 0.8
Alike = Counter[tuple[str, str, float]]  # items, by label, verdict (blank if none) and weight
RATINGS = "below_minimum", "minimum", "target"
_ADVICE = {
    "no_data": "Label some items, then run the judge on them.",
    "incomplete": "Over 5% of the items have no verdict, so the judge is not rated. Fix the cause, "
    "and retry them.",
    "ties": "The judge may fall short once the tied items count. Settle them.",
    "one_class": "Dev needs both passes and fails. Label more items of the kind that it lacks.",
    "ready": "Both rates meet the target. {then}",
    "too_lenient": "The judge is too lenient. Read the false passes, and say in the rubric what "
    "must fail.",
    "too_strict": "The judge is too strict. Read the false fails, and say in the rubric what is "
    "acceptable.",
    "one_label": "Dev needs items with several labels. Label more of the kinds that it lacks.",
    "agrees": "{kappa} is above 0.80. {then}",
    "confused": "{kappa} is not above 0.80. Read the disagreements, and say in the rubric what "
    "sets those labels apart.",
    "applicability": "The judge often errs on whether the question applies. Read those items, and "
    "say in the rubric when it does.",
    "stalled": "The last versions gained nothing. Check the labels that the judge disputes, split "
    "the criterion into narrower ones, or try a stronger model.",
}


@dataclass(frozen=True)
class Score:
    """A judge's agreement with human labels. A figure that the data cannot give is None.

    TPR and TNR need `passing`. They and `weighted_kappa` are of items that both found applicable.
    """

    n: int
    kappa: float | None
    interpretation: str | None
    weighted_kappa: float | None  # quadratic, for ordered labels
    agreement_rate: float | None
    confusion: dict[str, dict[str, int]]  # by human label, then judge label
    tpr: float | None
    tpr_interval: tuple[float, float] | None
    tnr: float | None
    tnr_interval: tuple[float, float] | None
    rating: str | None  # one of RATINGS
    misjudged_applicability: float | None  # the share of items that only one found applicable


@dataclass(frozen=True)
class VersionChanges:
    """What changed between two versions, on the items that both judged."""

    n: int
    fixed: list[str]
    broken: list[str]
    p_value: float  # McNemar's exact test


def score(
    human: Mapping[str, str],
    judged: Mapping[str, str],
    weights: Mapping[str, float],
    criterion: Criterion,
    confidence: float,
) -> Score:
    """Labels and weights are by item; one with no weight weighs 1. Counts are never weighted."""
    return score_counts(count_alike(human, judged, weights), criterion, confidence)


def count_alike(
    human: Mapping[str, str], judged: Mapping[str, str], weights: Mapping[str, float]
) -> Alike:
    weighed = map(weights.get, human, repeat(1.0))
    return Counter(zip(human.values(), map(judged.get, human, repeat("")), weighed, strict=True))


def score_counts(alike: Alike, criterion: Criterion, confidence: float) -> Score:
    labels = criterion.labels
    # Sorted, so that the sums do not depend on the order in which the labels came.
    rated = {key: count for key, count in sorted(alike.items()) if key[1] in labels}
    pairs, order = Counter[tuple[str, str]](), in_order(criterion)
    table = np.zeros((len(order), len(order)))
    sides: dict[str, list[tuple[bool, float]]] = {"pass": [], "fail": []}
    for (label, verdict, weight), count in rated.items():
        pairs[label, verdict] += count
        table[order.index(label), order.index(verdict)] += weight * count
        if (side := criterion.side_of(label)) and (judges := criterion.side_of(verdict)):
            sides[side] += [(side == judges, weight)] * count
    tpr, tpr_interval = _share_right(sides["pass"], confidence)
    tnr, tnr_interval = _share_right(sides["fail"], confidence)
    end = len(criterion.applicable)
    disputed = float(table[:end, end:].sum() + table[end:, :end].sum())
    kappa = cohen_kappa(table)
    rating = None
    if tpr is not None and tnr is not None:
        weaker = min(tpr, tnr)
        rating = RATINGS[(weaker > MINIMUM) + (weaker > TARGET)]
    return Score(
        n=pairs.total(),
        kappa=kappa,
        interpretation=landis_koch(kappa),
        weighted_kappa=cohen_kappa(table[:end, :end], quadratic=True)
        if criterion.ordered
        else None,
        agreement_rate=float(table.trace() / table.sum()) if rated else None,
        confusion={
            label: {verdict: pairs[label, verdict] for verdict in labels} for label in labels
        },
        tpr=tpr,
        tpr_interval=tpr_interval,
        tnr=tnr,
        tnr_interval=tnr_interval,
        rating=rating,
        misjudged_applicability=disputed / float(table.sum()) if rated and order[end:] else None,
    )


def _share_right(
    items: Sequence[tuple[bool, float]], confidence: float
) -> tuple[float | None, Interval | None]:
    """The weighted share, with Wilson's interval on the effective counts."""
    if not items:
        return None, None
    right, wrong = effective(items)
    return right / (right + wrong), proportion_interval(right, right + wrong, confidence)


def next_step(scores: Sequence[Score], criterion: Criterion) -> str:
    """What to do, by one criterion's versions up to the present one."""
    now = scores[-1]
    if not now.n:
        return "no_data"
    if 1 - (now.misjudged_applicability or 0) < TARGET:  # 1 - TARGET is just under 0.1
        return "applicability"
    return _by_rates(scores) if criterion.passing else _by_kappa(scores, criterion)


def advice(step: str, found: Score, *, is_configured: bool) -> str:
    """`calibrate` measures the config's judges, so it is advised for no others."""
    then = "Adopt this version to use it, or else run the config's judge."
    if is_configured:
        then = "Measure this judge once with `judgelib calibrate`."
    if any(ends and ends[0] < MINIMUM for ends in (found.tpr_interval, found.tnr_interval)):
        then = f"On so few items that may be luck, which more dev labels would show. {then}"
    kappa = "Kappa" if found.weighted_kappa is None else "Weighted kappa"
    return _ADVICE[step].format(then=then, kappa=kappa)


def _by_rates(scores: Sequence[Score]) -> str:
    now = scores[-1]
    if now.tpr is None or now.tnr is None:
        return "one_class"
    if now.rating == "target":
        return "ready"
    if _has_stalled([min(s.tpr, s.tnr) for s in scores if s.tpr is not None and s.tnr is not None]):
        return "stalled"
    return "too_lenient" if now.tnr <= now.tpr else "too_strict"


def _by_kappa(scores: Sequence[Score], criterion: Criterion) -> str:
    kappas = [s.weighted_kappa if criterion.ordered else s.kappa for s in scores]
    given = sum(any(scores[-1].confusion[label].values()) for label in criterion.applicable)
    if given < 2 or kappas[-1] is None:
        return "one_label"
    if kappas[-1] > _GOOD_KAPPA:
        return "agrees"
    return "stalled" if _has_stalled([k for k in kappas if k is not None]) else "confused"


def _has_stalled(figures: Sequence[float]) -> bool:
    before, lately = figures[:-_STALL_VERSIONS], figures[-_STALL_VERSIONS:]
    return bool(before) and max(lately) < max(before) + _STALL_GAIN
