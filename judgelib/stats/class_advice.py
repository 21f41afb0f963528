"""What more drawn labels are likely to show of a judge with several labels."""

import numpy as np

from judgelib.stats.advice import USUAL_ACCURACY
from judgelib.stats.class_evidence import ClassEvidence, ClassObserved, as_table

_USUAL_WORTH = 2  # labels, for each verdict
_USUAL_EXACT = USUAL_ACCURACY**2  # a judge hits one of several labels less often than one of two


def after_drawing_classes(
    evidence: ClassEvidence, day: ClassObserved, size: float, values: tuple[float | None, ...]
) -> ClassEvidence:
    """The verdicts share the draw by the square roots of their traffic.

    Within each, people's labels fall as they have so far, or as for a usual judge, which on a scale
    errs by a step or two.
    """
    k, shares = len(values), np.array(day.judged) / day.size
    ranks = np.argsort(np.argsort([np.inf if value is None else value for value in values]))
    is_graded = np.array([value is not None for value in values])
    steps = np.where(np.outer(is_graded, is_graded), abs(np.subtract.outer(ranks, ranks)), 2)
    errors = (1 - np.eye(k)) * 0.25**steps * np.sqrt(shares[:, None] + 0.01)
    usual = _USUAL_EXACT * np.eye(k) + (1 - _USUAL_EXACT) * errors / errors.sum(axis=0)
    drawn, chosen = as_table(evidence.by_verdict, k), as_table(evidence.by_class, k)
    # Chosen labels are not in the traffic's mix, for which the judge's shares stand in.
    mixed = chosen / np.maximum(chosen.sum(axis=1, keepdims=True), 1) * shares[:, None]
    belief = drawn + chosen.sum() * mixed + _USUAL_WORTH * usual
    table = drawn + size * np.sqrt(shares) / np.sqrt(shares).sum() * belief / belief.sum(axis=0)
    cells = tuple((int(h), int(j), float(table[h, j])) for h, j in np.argwhere(table))
    return ClassEvidence(evidence.by_class, cells, evidence.source or day.judged)
