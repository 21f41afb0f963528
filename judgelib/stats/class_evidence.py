"""All that the human labels say about a judge with several labels, in one part of the traffic.

Labels are numbered from 0, in the order of the config.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum
from typing import NamedTuple

import numpy as np

from judgelib.stats.draws import Floats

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
    cells: list[defaultdict[tuple[int, int], float]] = [defaultdict(float), defaultdict(float)]
    for label in labels:
        cells[bool(label.source)][label.human, label.judge] += 1
    by_class, by_verdict = (tuple((*at, n) for at, n in sorted(own.items())) for own in cells)
    sources = {label.source for label in labels if label.source}
    source = np.sum([observed.judged for _, observed in sources], axis=0, dtype=float)
    return ClassEvidence(by_class, by_verdict, tuple(source.tolist()) if sources else ())


def as_table(cells: Cells, k: int) -> Floats:
    """A row for each of the human's labels, and a column for each of the judge's."""
    table = np.zeros((k, k))
    for human, judge, count in cells:
        table[human, judge] = count
    return table
