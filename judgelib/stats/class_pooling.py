"""Partial pooling of a judge with several labels, which may treat each segment in its own way.

Before a segment's labels are seen, each row of its confusion is Dirichlet(κ · the whole's row), and
on a scale all its rows also lean up or down together. κ is learned from how the segments differ.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import gammaln, softmax

from judgelib.stats.class_draws import DRAWS, Stream, draw_errors, normalised
from judgelib.stats.class_evidence import ClassEvidence, as_table
from judgelib.stats.class_judge import ClassJudge, count_rows, likely_confusion, with_drawn
from judgelib.stats.class_shift import BETWEEN_SEGMENTS, ConfusionDraws
from judgelib.stats.draws import Floats

_KAPPAS = np.geomspace(1, 50, 12)  # a few labels cannot show that segments are more alike
_UNLIKE = 0.2  # the chance that a segment's κ is not that of the rest


class ClassPool:
    """The judge in each segment of one breakdown."""

    def __init__(
        self,
        segments: Sequence[ClassEvidence],
        whole: ClassJudge,
        ordered: Sequence[float | None],
        seed: int,
    ) -> None:
        self._whole, self._ordered, self._seed = whole, ordered, seed
        self._likely = likely_confusion(ordered)
        mean, sizes = whole.confusion.draws[0], whole.confusion.sizes
        self._usual = normalised(mean * sizes[:, None] + self._likely)
        labelled = sorted(own for own in segments if own != ClassEvidence())
        self._total = sum(count_rows(own, len(ordered)) for own in labelled)
        self._all_fits = sum(self._log_fits(count_rows(own, len(ordered))) for own in labelled)
        self._unlabelled: dict[int, ClassJudge] = {}

    def judge(self, evidence: ClassEvidence, side: int) -> ClassJudge:
        """Draws that share the whole's errors, and have errors of their own for each `side`."""
        if evidence != ClassEvidence():
            return self._draw(evidence, side)
        if side not in self._unlabelled:
            self._unlabelled[side] = self._draw(evidence, side)
        return self._unlabelled[side]

    def _draw(self, evidence: ClassEvidence, side: int) -> ClassJudge:
        k, random = len(self._usual), Stream.SEGMENT.random(self._seed, side)
        imported = as_table(evidence.by_class, k)
        kappas = self._draw_kappas(count_rows(evidence, k), random)[:, None, None]
        confusion = self._confusion(imported, kappas, random)
        if anchor := self._whole.anchor:
            shares = anchor.shares.draws
            own = confusion.verdicts(shares) - self._whole.confusion.verdicts(shares)
            anchor = anchor._replace(verdicts=anchor.verdicts + own, spread=BETWEEN_SEGMENTS)
        inferred = ClassJudge(confusion, anchor)
        if not evidence.has_drawn:
            return inferred
        worth = kappas + imported.sum(axis=1, keepdims=True)
        return with_drawn(evidence, self._likely, inferred, worth, random)

    def _confusion(
        self, rows: Floats, kappas: Floats, random: np.random.Generator
    ) -> ConfusionDraws:
        whole, sizes = self._whole.confusion, rows.sum(axis=1, keepdims=True)
        borrowed = kappas / (kappas + sizes)
        leans = random.standard_normal(kappas.shape) / np.sqrt(kappas + 1)
        leans[0] = 0
        centre = borrowed * (whole.draws + leans * self._lean) + (1 - borrowed) * normalised(rows)
        errors = draw_errors(kappas * self._usual + rows, random)
        return ConfusionDraws(centre + errors, sizes.ravel() + whole.sizes)

    def _draw_kappas(self, rows: Floats, random: np.random.Generator) -> Floats:
        """By the other segments, unless this one's labels show it to be unlike them."""
        own = self._log_fits(rows)
        others = (1 - _UNLIKE) * softmax(self._all_fits - own) + _UNLIKE / len(_KAPPAS)
        chances = softmax(np.log(others) + own)
        kappas = random.choice(_KAPPAS, DRAWS, p=chances)
        kappas[0] = 1 / (chances @ (1 / _KAPPAS))
        return np.asarray(kappas)

    def _log_fits(self, rows: Floats) -> Floats:
        """For each κ, how well other segments' labels foretell these (Dirichlet-multinomial)."""
        others = (self._total - rows).clip(0) + self._likely
        prior = others / (1 + (others.sum(axis=1, keepdims=True) + 1) / _KAPPAS[:, None, None])
        cells = gammaln(prior + rows) - gammaln(prior)
        totals = gammaln((prior + rows).sum(axis=2)) - gammaln(prior.sum(axis=2))
        return np.asarray(cells.sum(axis=(1, 2)) - totals.sum(axis=1))

    @cached_property
    def _lean(self) -> Floats:
        """How each row moves if its mean verdict rises by one standard deviation."""
        values = np.array(self._ordered, float)
        usual, values = self._usual * np.isfinite(values), np.nan_to_num(values)
        gaps = values - (normalised(usual) @ values)[:, None]
        deviations = np.sqrt((usual * gaps**2).sum(axis=1, keepdims=True))
        return np.asarray(usual * gaps / np.maximum(deviations, 1e-300))
