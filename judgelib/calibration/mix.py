"""Weighting labels to a day's mix of segments, where the two clearly differ.

A judge is better in some segments than in others, so its error rates on labels of one mix are
wrong for traffic of another.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import asin, fsum, sqrt
from typing import NamedTuple

from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence, Label, count_evidence
from judgelib.stats.rate import rogan_gladen, smoothed
from judgelib.store.day_counts import Counts

_LEAST_GAP, _LEAST_Z = 0.1, 3.5  # between a segment's share of the labels and of the traffic
_LIKENESS = 10  # how many of its own labels all the other segments' are worth to a segment
_DRAWN, _REST = None, None

BySegment = Mapping[str | None, Sequence[Label]]
_Kind = bool | None  # the human class that a label was chosen by; None if it was drawn
_Shares = dict[str | None, float]


class _Gap(NamedTuple):
    size: float
    dimension: str
    segments: set[str | None]  # that differ clearly
    wanted: dict[_Kind, _Shares]


def evidence_for_mix(
    plain: Evidence, labels: Mapping[str, BySegment], counts: Sequence[Counts]
) -> Evidence:
    """By the breakdown that differs most. `plain` is the evidence of the labels as they are."""
    gaps = []
    for dimension, own in labels.items():
        segments = [c for c in counts if c.dimension == dimension]
        placed = sum(len(own.get(c.segment, ())) for c in segments)
        # A breakdown that has left most labels behind, as one by release does, cannot weigh them.
        if 2 * placed > sum(map(len, own.values())):
            gaps.append(_gap(dimension, own, _wanted(plain.by_class, segments)))
    if not gaps or not (gap := max(gaps, key=lambda gap: gap.size)).size:
        return plain

    weighted, unsure = [], {}
    for kind, shares in gap.wanted.items():
        groups: defaultdict[str | None, list[Label]] = defaultdict(list)
        wanted: defaultdict[str | None, float] = defaultdict(float)
        for segment, label in _of_kind(labels[gap.dimension], kind):
            groups[segment if segment in gap.segments else _REST].append(label)
        for segment, share in shares.items():
            wanted[segment if segment in gap.segments else _REST] += share
        given = _shares_given({name: len(own) for name, own in groups.items()}, wanted)
        for name, group in groups.items():
            factor = given[name] / fsum(label.weight for label in group)
            weighted += [label._replace(weight=label.weight * factor) for label in group]
        unsure[kind] = fsum((wanted[name] - given.get(name, 0)) ** 2 for name in {*wanted, *given})
    by_class, by_verdict, source = count_evidence(weighted)
    was = plain.by_class
    tp, fn = _shrunk(*_steadied((by_class.tp, by_class.fn), (was.tp, was.fn)), unsure[True])
    fp, tn = _shrunk(*_steadied((by_class.fp, by_class.tn), (was.fp, was.tn)), unsure[False])
    by_class = Confusion(tp, fn, tn, fp)
    tp, fp = _shrunk(by_verdict.tp, by_verdict.fp, unsure[_DRAWN])
    fn, tn = _shrunk(by_verdict.fn, by_verdict.tn, unsure[_DRAWN])
    return Evidence(by_class, Confusion(tp, fn, tn, fp), source)


def _wanted(test: Confusion, counts: Sequence[Counts]) -> dict[_Kind, _Shares]:
    """Each segment's share of the true passes, of the true fails, and of all the traffic."""
    tpr, tnr = smoothed(test.tp, test.fn)[0], smoothed(test.tn, test.fp)[0]
    rows: dict[_Kind, _Shares] = {True: {}, False: {}, _DRAWN: {}}
    for c in counts:
        if c.judged:
            rate = rogan_gladen(c.passed / c.judged, tpr, tnr) if tpr + tnr > 1 else 0.5
            rate = min(max(rate, 0.05), 0.95)  # it is rough
            for kind, share in (True, rate), (False, 1 - rate), (_DRAWN, 1):
                rows[kind][c.segment] = share * c.n_rows
    totals = {kind: fsum(own.values()) for kind, own in rows.items()}
    return {kind: {s: n / totals[kind] for s, n in own.items()} for kind, own in rows.items()}


def _gap(dimension: str, labels: BySegment, wanted: dict[_Kind, _Shares]) -> _Gap:
    size, segments = 0.0, set()
    for kind, shares in wanted.items():
        own = _of_kind(labels, kind)
        if not (own and shares):
            continue
        total = fsum(label.weight for _, label in own)
        worth = total**2 / fsum(label.weight**2 for _, label in own)
        have: _Shares = dict.fromkeys(shares, 0.0)
        for segment, label in own:
            have[segment] = have.get(segment, 0) + label.weight / total
        for segment, share in have.items():
            due = shares.get(segment, 0)
            if segment is not None and abs(share - due) > _LEAST_GAP:
                angle = asin(sqrt(min(share, 1))) - asin(sqrt(min(due, 1)))
                if 2 * sqrt(worth) * abs(angle) > _LEAST_Z:
                    size += abs(share - due)
                    segments.add(segment)
    return _Gap(size, dimension, set(segments), wanted)


def _of_kind(labels: BySegment, kind: _Kind) -> list[tuple[str | None, Label]]:
    return [
        (segment, label)
        for segment, own in labels.items()
        for label in own
        if (_DRAWN if label.source else label.human) is kind
    ]


def _shares_given(sizes: Mapping[str | None, int], wanted: _Shares) -> _Shares:
    """A segment with few labels stands only partly on its own. All share the rest of its weight."""
    own = {name: size / (size + _LIKENESS) for name, size in sizes.items()}
    left = 1 - fsum(wanted.get(name, 0) * trust for name, trust in own.items())
    spread = left / fsum(own.values()) if own else 0
    return {name: trust * (wanted.get(name, 0) + spread) for name, trust in own.items()}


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
