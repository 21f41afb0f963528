"""How well one judge agrees with the human labels, and what to do about it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from judgelib.config.model import Criterion
from judgelib.labels.votes import in_order
from judgelib.stats.agreement import (
    Interval,
    cohen_kappa,
    landis_koch,
    paired_test,
    proportion_interval,
)
from judgelib.stats.counts import MINIMUM, TARGET
from judgelib.stats.evidence import effective

# The judge has stalled when this many versions in a row fail to gain this much.
_STALL_VERSIONS, _STALL_GAIN = 3, 0.01
ADVICE = {
    "no_data": "Label some items, then run the judge on them.",
    "incomplete": "Over 5% of the items have no verdict, so the judge is not rated. Fix the cause, "
    "and run `judgelib align --retry-unjudged`.",
    "one_class": "Dev needs both passes and fails. Label more items of the kind that it lacks.",
    "ready": "Both rates meet the target. Measure this judge once with `judgelib calibrate`.",
    "too_lenient": "The judge is too lenient. Read the false passes, and say in the rubric what "
    "must fail.",
    "too_strict": "The judge is too strict. Read the false fails, and say in the rubric what is "
    "acceptable.",
    "stalled": "The last versions gained nothing. Check the labels that the judge disputes, split "
    "the criterion into narrower ones, or try a stronger model.",
}


@dataclass(frozen=True)
class Score:
    """A judge's agreement with human labels. A figure that the data cannot give is None."""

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
    rating: str | None  # target, minimum or below_minimum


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
    labels, passing = criterion.labels, criterion.passing
    rated = [(human[id_], x, weights.get(id_, 1.0)) for id_, x in judged.items() if x in labels]
    pairs, order = Counter((label, verdict) for label, verdict, _ in rated), in_order(criterion)
    table = np.zeros((len(order), len(order)))
    sides: dict[bool, list[tuple[bool, float]]] = {True: [], False: []}
    for label, verdict, weight in rated:
        table[order.index(label), order.index(verdict)] += weight
        sides[label in passing].append(((label in passing) == (verdict in passing), weight))
    tpr, tpr_interval = _share_right(sides[True], confidence)
    tnr, tnr_interval = _share_right(sides[False], confidence)
    kappa = cohen_kappa(table)
    rating = None
    if tpr is not None and tnr is not None:
        weaker = min(tpr, tnr)
        rating = "target" if weaker > TARGET else "minimum" if weaker > MINIMUM else "below_minimum"
    return Score(
        n=len(rated),
        kappa=kappa,
        interpretation=landis_koch(kappa),
        weighted_kappa=cohen_kappa(table, quadratic=True) if criterion.ordered else None,
        agreement_rate=float(table.trace() / table.sum()) if rated else None,
        confusion={
            label: {verdict: pairs[label, verdict] for verdict in labels} for label in labels
        },
        tpr=tpr,
        tpr_interval=tpr_interval,
        tnr=tnr,
        tnr_interval=tnr_interval,
        rating=rating,
    )


def _share_right(
    items: Sequence[tuple[bool, float]], confidence: float
) -> tuple[float | None, Interval | None]:
    """The weighted share, with Wilson's interval on the effective counts."""
    if not items:
        return None, None
    right, wrong = effective(items)
    return right / (right + wrong), proportion_interval(right, right + wrong, confidence)


def next_step(scores: Sequence[Score]) -> str:
    """A key of `ADVICE`, from one criterion's versions up to the present one."""
    now = scores[-1]
    if now.tpr is None or now.tnr is None:
        return "one_class" if now.n else "no_data"
    if now.rating == "target":
        return "ready"
    rates = [min(s.tpr, s.tnr) for s in scores if s.tpr is not None and s.tnr is not None]
    before, lately = rates[:-_STALL_VERSIONS], rates[-_STALL_VERSIONS:]
    if before and max(lately) < max(before) + _STALL_GAIN:
        return "stalled"
    return "too_lenient" if now.tnr <= now.tpr else "too_strict"


def changes(
    human: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]
) -> VersionChanges:
    """Each argument gives labels by item."""
    both = [id_ for id_ in human if id_ in old and id_ in new]
    fixed = [id_ for id_ in both if old[id_] != human[id_] == new[id_]]
    broken = [id_ for id_ in both if old[id_] == human[id_] != new[id_]]
    return VersionChanges(len(both), fixed, broken, paired_test(len(fixed), len(broken)))
