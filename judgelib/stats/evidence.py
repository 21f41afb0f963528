"""All that the human labels say about the judge in one part of the traffic, as counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import asin, fsum, sqrt
from statistics import fmean
from typing import NamedTuple

import polars as pl

from judgelib.stats.counts import NO_LABELS, Confusion, Observed
from judgelib.stats.design import effective_counts

_MOST_DEVIATIONS = 3.3  # one random sample in a thousand lies further out


class Label(NamedTuple):
    """A human's label and the judge's verdict on one row, each as whether it passed."""

    human: bool
    judge: bool
    weight: float = 1.0
    family: str | None = None  # shared by labels that are not independent
    # For a drawn label, the judge's verdicts on the traffic that it was drawn from.
    source: tuple[object, Observed] | None = None  # with a name for that traffic


class Evidence(NamedTuple):
    """Effective counts of labels, apart by how they were chosen.

    A label chosen by its human class is a draw of the judge's verdict, with chance TPR or FPR. One
    drawn among the judge's passes, or its fails, is a draw of the human's.
    """

    by_class: Confusion = NO_LABELS
    by_verdict: Confusion = NO_LABELS
    source: Observed = Observed(0, 0)  # the judge's verdicts on the traffic that was drawn from

    @property
    def has_drawn(self) -> bool:
        return any(self.by_verdict)


def count_evidence(labels: Sequence[Label], *, is_source: bool = False) -> Evidence:
    """Drawn labels whose source is not known count by class, with their weights.

    Drawn rows of one text say as much as any others of the traffic that they were drawn from, which
    `is_source` says this evidence is for. Of other traffic, they say as much as one.
    """
    chosen = [label for label in labels if not label.source]
    drawn = [label for label in labels if label.source]
    tp, fn = _by_class([label for label in chosen if label.human])
    fp, tn = _by_class([label for label in chosen if not label.human])
    by_class = Confusion(tp, fn, tn, fp)
    tp, fp = _by_verdict([label for label in drawn if label.judge], is_source)
    fn, tn = _by_verdict([label for label in drawn if not label.judge], is_source)
    return Evidence(by_class, Confusion(tp, fn, tn, fp), _pool_sources(drawn))


def effective(outcomes: Sequence[tuple[bool, float]]) -> tuple[float, float]:
    """The hits and misses of equal weight that would measure a proportion m as well.

    They add up to Σw / ((1 - m)·w₁ + m·w₀), where w₁ and w₀ are Σw²/Σw among the hits and among the
    misses. Each also counts one outcome of typical weight, since either may have none.
    """
    hits = [weight for is_hit, weight in outcomes if is_hit]
    misses = [weight for is_hit, weight in outcomes if not is_hit]
    if len({*hits, *misses}) <= 1:
        return len(hits), len(misses)
    sums = fsum(hits), fsum(misses)
    squares = fsum(w * w for w in hits), fsum(w * w for w in misses)
    total = sum(sums)
    typical, share = sum(squares) / total, sums[0] / total
    of_hit, of_miss = ((q + typical**2) / (s + typical) for s, q in zip(sums, squares, strict=True))
    size = min(total / ((1 - share) * of_hit + share * of_miss), len(outcomes))
    return size * share, size * (1 - share)


def is_like_its_source(labels: Sequence[Label]) -> bool:
    """Whether the judge passes a simple random sample about as often as it does the traffic."""
    drawn = [label for label in labels if label.source]
    if (rate := _pool_sources(drawn).rate) is None:
        return True
    # As angles, arcsin √x, shares of n rows have the standard deviation 1 / (2√n).
    passed = fmean([label.judge for label in drawn], [label.weight for label in drawn])
    gap = asin(sqrt(min(passed, 1))) - asin(sqrt(rate))
    return 2 * sqrt(len(drawn)) * abs(gap) < _MOST_DEVIATIONS


def pool_observed(weights: Sequence[float], parts: Sequence[Observed]) -> Observed:
    """With shares m of the weight, p = Σ m·p and n = 1 / Σ (m² / n)."""
    total = fsum(weights)
    shares = [(weight / total, part) for weight, part in zip(weights, parts, strict=True)]
    rate = fsum(share * part.passed / part.judged for share, part in shares)
    size = 1 / fsum(share**2 / part.judged for share, part in shares)
    return Observed(min(rate, 1) * size, size)


def _by_verdict(labels: Sequence[Label], is_source: bool) -> tuple[float, float]:
    passed, failed = effective([(label.human, label.weight) for label in labels])
    texts = len({label.family or number for number, label in enumerate(labels)})
    if is_source or texts == len(labels):
        return passed, failed
    return passed * texts / len(labels), failed * texts / len(labels)


def _by_class(labels: Sequence[Label]) -> tuple[float, float]:
    """Relatives tend to be judged alike, so they are worth fewer labels, as clustered rows are."""
    passed, failed = effective([(label.judge, label.weight) for label in labels])
    families: defaultdict[object, list[bool]] = defaultdict(list)
    for number, label in enumerate(labels):
        families[label.family or number].append(label.judge)
    if len(families) == len(labels):
        return passed, failed
    alike = Counter((sum(verdicts), len(verdicts)) for verdicts in families.values())
    units = [(*verdicts, count, 0, 1) for verdicts, count in alike.items()]
    frame = pl.DataFrame(units, ["passed", "judged", "units", "unjudged", "weight"], orient="row")
    worth = min(1.0, effective_counts(frame, [])["judged"][0] / len(labels))
    return worth * passed, worth * failed


def _pool_sources(drawn: Sequence[Label]) -> Observed:
    weights: defaultdict[tuple[object, Observed], float] = defaultdict(float)
    for label in drawn:
        if label.source:
            weights[label.source] += label.weight
    if len(weights) <= 1:
        return next((Observed(*source[:2]) for _, source in weights), Observed(0, 0))
    return pool_observed(list(weights.values()), [source for _, source in weights])
