"""All that the human labels say about a judge with several labels, in one part of the traffic.

Labels are numbered from 0, in the order of the config.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import fsum
from statistics import harmonic_mean
from typing import NamedTuple

import numpy as np

from judgelib.stats.counts import Observed
from judgelib.stats.draws import Floats
from judgelib.stats.evidence import Label, count_evidence, pool_observed
from judgelib.stats.rate import tidy

_ANY_SOURCE = None, Observed(1, 1)

Cells = tuple[tuple[int, int, float], ...]
"""A human's label, the judge's, and their effective count. Empty cells are left out."""


class ClassObserved(NamedTuple):
    """The judge's verdicts on traffic, as effective counts for each of its labels."""

    judged: tuple[float, ...]
    unjudged: float = 0

    @property
    def size(self) -> float:
        return fsum(self.judged)

    @property
    def unjudged_share(self) -> float:
        """unjudged / (judged + unjudged), or 0 with no rows."""
        return self.unjudged / (self.size + self.unjudged) if self.unjudged else 0.0


class ClassLabel(NamedTuple):
    """A human's label and the judge's verdict on one row."""

    human: int
    judge: int
    weight: float = 1.0
    family: str | None = None  # shared by labels that are not independent
    # For a drawn label, the judge's verdicts on the traffic that it was drawn from.
    source: tuple[object, ClassObserved] | None = None  # with a name for that traffic


class ClassEvidence(NamedTuple):
    """Effective counts of labels, apart by how they were chosen. With no labels, all is empty.

    A label chosen by its human class is a draw of the judge's verdict. One drawn among the rows of
    one verdict is a draw of the human's.
    """

    by_class: Cells = ()
    by_verdict: Cells = ()
    source: tuple[float, ...] = ()  # the judge's verdicts on the traffic that was drawn from

    @property
    def has_drawn(self) -> bool:
        return bool(self.by_verdict)


def count_class_evidence(
    labels: Sequence[ClassLabel], k: int, *, is_source: bool = False
) -> ClassEvidence:
    """As `count_evidence`, for `k` labels."""
    rows: defaultdict[int, list[ClassLabel]] = defaultdict(list)
    columns: defaultdict[int, list[ClassLabel]] = defaultdict(list)
    sources: defaultdict[tuple[object, ClassObserved], float] = defaultdict(float)
    for label in labels:
        if label.source:
            columns[label.judge].append(label)
            sources[label.source] += label.weight
        else:
            rows[label.human].append(label)
    by_class, by_verdict = (
        tuple(sorted(cell for own in groups.values() for cell in _effective(own, is_source)))
        for groups in (rows, columns)
    )
    return ClassEvidence(by_class, by_verdict, _pool_sources(sources, k))


def as_table(cells: Cells, k: int) -> Floats:
    """A row for each of the human's labels, and a column for each of the judge's."""
    table = np.zeros((k, k))
    for human, judge, count in cells:
        table[human, judge] = count
    return table


def _effective(labels: Sequence[ClassLabel], is_source: bool) -> Iterator[tuple[int, int, float]]:
    """For one row or column. Its size is the mean of what each cell against the rest would have."""
    weights: defaultdict[tuple[int, int], float] = defaultdict(float)
    for label in labels:
        weights[label[:2]] += label.weight

    def size_for(cell: tuple[int, int]) -> float:
        binary = [_as_binary(label, label[:2] == cell) for label in labels]
        by_class, by_verdict, _ = count_evidence(binary, is_source=is_source)
        return sum(by_class) + sum(by_verdict)

    size = harmonic_mean(list(map(size_for, weights)), list(weights.values()))
    total = fsum(weights.values())
    return ((*cell, tidy(size * weight / total)) for cell, weight in weights.items())


def _as_binary(label: ClassLabel, is_hit: bool) -> Label:
    if label.source:
        return Label(is_hit, True, label.weight, label.family, _ANY_SOURCE)
    return Label(True, is_hit, label.weight, label.family)


def _pool_sources(weights: dict[tuple[object, ClassObserved], float], k: int) -> tuple[float, ...]:
    def pooled(label: int) -> float:
        parts = [Observed(source.judged[label], source.size) for _, source in weights]
        return tidy(pool_observed(list(weights.values()), parts).passed)

    return tuple(map(pooled, range(k))) if weights else ()
