"""Weighting labels to a day's mix of segments, where the two clearly differ.

A judge is better in some segments than in others, so its error rates on labels of one mix are
wrong for traffic of another.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from math import fsum
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, rel_entr

from judgelib.stats.class_evidence import Cells, ClassEvidence, ClassLabel, count_class_evidence
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence, Label, count_evidence
from judgelib.stats.rate import rogan_gladen, smoothed
from judgelib.store.day_counts import Counts

_LEAST_GAP, _BY_CHANCE = 0.1, 0.0005  # the share that is in the wrong segments, and its p-value
_FEWEST = 4  # labels that a segment has or should have, not to be lumped with the other small ones
_LIKENESS = 10  # how many of its own labels all the other segments' are worth to a segment

BySegment = Mapping[str | None, Sequence[Label]]
_Shares = dict[str | None, float]


class _Kind(Enum):
    """What some labels should be a fair sample of."""

    PASSES = auto()
    FAILS = auto()
    TRAFFIC = auto()

    @classmethod
    def of(cls, label: Label) -> _Kind:
        return cls.TRAFFIC if label.source else cls.PASSES if label.human else cls.FAILS


class _Groups(NamedTuple):
    """The labels of one kind by segment, with the small segments together under None."""

    labels: dict[str | None, list[Label]]
    wanted: _Shares
    gap: float  # half the distance between their shares and the wanted ones; 0 if it may be chance


def evidence_for_mix(
    plain: Evidence, labels: Mapping[str, BySegment], counts: Sequence[Counts]
) -> Evidence:
    """`plain` is the evidence of the labels as they are."""
    factors, unsure = _factors(plain.by_class, labels, counts)
    if not factors:
        return plain
    weighted = [label._replace(weight=label.weight * factor) for label, factor in factors]
    (by_class, by_verdict, source), was = count_evidence(weighted), plain.by_class
    tp, fn = _shrunk(*_steadied((by_class.tp, by_class.fn), (was.tp, was.fn)), unsure[_Kind.PASSES])
    fp, tn = _shrunk(*_steadied((by_class.fp, by_class.tn), (was.fp, was.tn)), unsure[_Kind.FAILS])
    by_class = Confusion(tp, fn, tn, fp)
    tp, fp = _shrunk(by_verdict.tp, by_verdict.fp, unsure[_Kind.TRAFFIC])
    fn, tn = _shrunk(by_verdict.fn, by_verdict.tn, unsure[_Kind.TRAFFIC])
    return Evidence(by_class, Confusion(tp, fn, tn, fp), source)


def class_evidence_for_mix(
    labels: Mapping[str, Mapping[str | None, Sequence[tuple[Label, ClassLabel]]]],
    counts: Sequence[Counts],
    k: int,
) -> ClassEvidence | None:
    """Each label is weighted as its side would be. None where they need no weights."""
    sides = {
        dimension: {segment: [side for side, _ in own] for segment, own in groups.items()}
        for dimension, groups in labels.items()
    }
    every = [side for own in next(iter(sides.values()), {}).values() for side in own]
    factors, unsure = _factors(count_evidence(every).by_class, sides, counts)
    if not factors:
        return None
    of_side = {id(s): c for groups in labels.values() for own in groups.values() for s, c in own}
    weighted = [of_side[id(s)]._replace(weight=s.weight * factor) for s, factor in factors]
    by_class, by_verdict, source = count_class_evidence(weighted, k)
    chosen = max(unsure[_Kind.PASSES], unsure[_Kind.FAILS])
    return ClassEvidence(
        _shrunk_cells(by_class, 0, chosen),
        _shrunk_cells(by_verdict, 1, unsure[_Kind.TRAFFIC]),
        source,
    )


def _factors(
    test: Confusion, labels: Mapping[str, BySegment], counts: Sequence[Counts]
) -> tuple[list[tuple[Label, float]], dict[_Kind, float]]:
    """What each label's weight is multiplied by, and how far each kind is left from its mix.

    They follow the breakdown that differs most, and are empty if none does.
    """
    breakdowns = []
    for dimension, own in labels.items():
        segments = [c for c in counts if c.dimension == dimension and c.judged]
        placed = sum(len(own.get(c.segment, ())) for c in segments)
        # A breakdown that has left most labels behind, as one by release does, cannot weigh them.
        if 2 * placed > sum(map(len, own.values())):
            shares = _wanted(test, segments)
            breakdowns.append({kind: _group(own, kind, shares[kind]) for kind in _Kind})
    gaps = [sum(groups.gap for groups in breakdown.values()) for breakdown in breakdowns]
    if not any(gaps):
        return [], {}
    factors, unsure = [], {}
    for kind, (groups, wanted, _) in breakdowns[gaps.index(max(gaps))].items():
        given = _shares_given({name: len(group) for name, group in groups.items()}, wanted)
        for name, group in groups.items():
            factor = given[name] / fsum(label.weight for label in group)
            factors += [(label, factor) for label in group]
        unsure[kind] = fsum((share - given.get(name, 0)) ** 2 for name, share in wanted.items())
    return factors, unsure


def _wanted(test: Confusion, counts: Sequence[Counts]) -> dict[_Kind, _Shares]:
    """Each segment's share of the true passes, of the true fails, and of all the traffic."""
    tpr, tnr = smoothed(test.tp, test.fn)[0], smoothed(test.tn, test.fp)[0]
    raw, rows = np.array([(c.passed / c.judged, c.applicable_rows) for c in counts]).T
    rates = rogan_gladen(raw, tpr, tnr) if tpr + tnr > 1 else np.full(len(raw), 0.5)
    rates = np.clip(rates, 0.05, 0.95)  # they are rough
    sizes = {_Kind.PASSES: rows * rates, _Kind.FAILS: rows * (1 - rates), _Kind.TRAFFIC: rows}
    names = [c.segment for c in counts]
    return {
        kind: dict(zip(names, (own / own.sum()).tolist(), strict=True))
        for kind, own in sizes.items()
    }


def _group(labels: BySegment, kind: _Kind, shares: _Shares) -> _Groups:
    own = {s: [x for x in found if _Kind.of(x) is kind] for s, found in labels.items()}
    weights = np.array([label.weight for found in own.values() for label in found])
    if not len(weights):
        return _Groups({}, {}, 0)
    groups: defaultdict[str | None, list[Label]] = defaultdict(list)
    wanted: defaultdict[str | None, float] = defaultdict(float)
    for segment in shares | own:
        found, share = own.get(segment, []), shares.get(segment, 0)
        # Those with no label stand together, since whatever left them out may set them apart.
        name = (
            segment
            if share and found and max(len(found), share * len(weights)) >= _FEWEST
            else None
        )
        wanted[name] += share
        groups[name] += found
    have = np.array([fsum(x.weight for x in groups[name]) for name in wanted]) / weights.sum()
    due, worth = np.array(list(wanted.values())), weights.sum() ** 2 / (weights**2).sum()
    # The G-test. The floor is for labels of segments that have no traffic.
    deviance = max(2 * worth * rel_entr(have, np.maximum(due, 0.5 / worth)).sum(), 0)
    gap = float(np.abs(have - due).sum() / 2)
    is_clear = gap > _LEAST_GAP and chdtrc(len(due) - 1, deviance) < _BY_CHANCE
    return _Groups({name: found for name, found in groups.items() if found}, wanted, gap * is_clear)


def _shares_given(sizes: Mapping[str | None, int], wanted: _Shares) -> _Shares:
    """A segment with few labels stands only partly on its own. All share the rest of its weight."""
    own = {name: size / (size + _LIKENESS) for name, size in sizes.items()}
    left = 1 - fsum(wanted[name] * trust for name, trust in own.items())
    spread = left / fsum(own.values()) if own else 0
    return {name: trust * (wanted[name] + spread) for name, trust in own.items()}


def _steadied(weighted: tuple[float, float], plain: tuple[float, float]) -> tuple[float, float]:
    """Weights that move a rate by under half its standard error would only add noise to it."""
    size, whole = sum(weighted), sum(plain)
    if not (size and whole):
        return weighted
    is_near = (weighted[0] / size - plain[0] / whole) ** 2 < smoothed(*weighted)[1] / 4
    return (plain[0] * size / whole, plain[1] * size / whole) if is_near else weighted


def _shrunk(hits: float, misses: float, unsure: float) -> tuple[float, float]:
    """Segments differ, so 1/n grows by Σ (share wanted - share given)² / likeness."""
    factor = 1 / (1 + (hits + misses) * unsure / _LIKENESS)
    return hits * factor, misses * factor


def _shrunk_cells(cells: Cells, axis: int, unsure: float) -> Cells:
    """Each against the others that share its human's label (0), or its verdict (1)."""
    sizes = {cell[axis]: fsum(c[2] for c in cells if c[axis] == cell[axis]) for cell in cells}
    return tuple((*c[:2], _shrunk(c[2], sizes[c[axis]] - c[2], unsure)[0]) for c in cells)
