"""Draws of a judge with several labels: its confusion, and the truth where labels were drawn.

Drawn labels give P(human | judge) a Dirichlet for each of the judge's labels, and with it the true
shares of their source, whatever the judge is like. All labels give the confusion's rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from judgelib.stats.class_draws import (
    Shares,
    covariance,
    draw_errors,
    draw_verdicts,
    for_each_draw,
    normalised,
    one_more,
)
from judgelib.stats.class_evidence import ClassEvidence, as_table
from judgelib.stats.class_shift import BETWEEN_DAYS, Anchor, ConfusionDraws, shifted, solve
from judgelib.stats.draws import Floats

_SURPRISE = 0.2  # the weight that the prior keeps, against what other labels lead one to expect
_DISTRUST = 2.0  # on the variance of inferred shares, which rest on assumptions
_STEADY = 10.0  # labels' worth of that expectation, in judging how precise drawn labels are
_ROUNDING = 1e-5  # of a share


class ClassJudge(NamedTuple):
    """The `anchor` is absent if no labels were drawn, and `humans` if none were drawn here."""

    confusion: ConfusionDraws
    anchor: Anchor | None = None
    humans: Floats | None = None  # P(human | judge), with a row for each of the judge's labels
    source_size: float = 0.0  # the rows that labels were drawn from here

    def shares(self, verdicts: Shares, of_source: float, random: np.random.Generator) -> Shares:
        """The true shares of traffic with these verdicts, which is so many of the source's rows.

        All of them need no assumption about the judge. The fewer they are, and the further their
        verdicts from the source's, the nearer this comes to a shift from the source.
        """
        if not (of_source and self.anchor) or self.humans is None:
            return shifted(self.anchor, self.confusion, verdicts, random)
        (draws, unseen), before, spread = self.anchor
        raw, apart = verdicts.draws[0], np.sqrt(max(1 - of_source / self.source_size, 0))
        gap = raw - before[0] + apart * (verdicts.draws - raw)
        if abs(gap).max() < _ROUNDING:
            return Shares(draws + (verdicts.draws - before) @ self.humans, unseen)
        like = verdicts.draws - gap
        source = Anchor(Shares(draws + (like - before) @ self.humans, unseen), like, apart * spread)
        own = verdicts._replace(unseen=apart * verdicts.unseen)
        return shifted(source, self.confusion, own, random)


def likely_confusion(ordered: Sequence[float | None]) -> Floats:
    """Before any labels, a judge is right half of the time, and on a scale errs by little."""
    places = np.argsort(np.argsort([np.inf if value is None else value for value in ordered]))
    on_scale = np.array([value is not None for value in ordered])
    steps = np.where(np.outer(on_scale, on_scale), abs(places[:, None] - places), 2)
    right = np.eye(len(ordered))
    return (right + normalised((1 - right) / np.maximum(steps, 1) ** 2)) / 2


def count_rows(evidence: ClassEvidence, k: int) -> Floats:
    """All the labels as if chosen by class. Drawn ones are weighted to their source for that."""
    rows, drawn = as_table(evidence.by_class, k), as_table(evidence.by_verdict, k)
    if not evidence.has_drawn:
        return rows
    weights = np.divide(evidence.source, np.maximum(drawn.sum(axis=0), 1e-9))
    # Kish's effective size for each row: (Σw)² / Σw²
    worth = drawn @ weights / np.maximum(drawn @ weights**2, 1e-300)
    return np.asarray(rows + drawn * weights * worth[:, None])


def draw_whole(evidence: ClassEvidence, likely: Floats, random: np.random.Generator) -> ClassJudge:
    """The judge over all the traffic."""
    rows = as_table(evidence.by_class, len(likely))
    draws = _centre(rows, likely) + draw_errors(for_each_draw(rows + likely), random)
    imported = ClassJudge(ConfusionDraws(draws, rows.sum(axis=1)))
    if not evidence.has_drawn:
        return imported
    worth = rows.sum(axis=1, keepdims=True)
    return with_drawn(evidence, likely, imported if evidence.by_class else None, worth, random)


def with_drawn(
    evidence: ClassEvidence,
    likely: Floats,
    other: ClassJudge | None,
    worth: Floats,
    random: np.random.Generator,
) -> ClassJudge:
    """From the drawn labels, and what `other` labels say, whose rows are `worth` so many."""
    k = len(likely)
    columns, verdicts = as_table(evidence.by_verdict, k).T, draw_verdicts(evidence.source, random)
    sizes, raw = columns.sum(axis=1), verdicts.draws[0]
    rows = count_rows(evidence._replace(by_class=()), k)
    centre = _centre(rows, likely)
    inferred = other.shares(verdicts, 0, random) if other else None
    if other and inferred:
        table = (inferred.draws[0].clip(0) + 0.01) * other.confusion.draws[0].T
        likely = normalised(normalised(table) + _SURPRISE * likely)

    humans, errors = _centre(columns, likely), draw_errors(for_each_draw(columns + likely), random)
    unseen = raw[:, None, None] * one_more(humans, sizes)
    if inferred:  # other labels show which kinds are too rare to allow for in full
        unseen *= np.minimum(2 * k * likely, 1)[:, :, None]
    widened = raw * np.sqrt(1 + 2 / (sizes + 2))  # a Dirichlet of n labels varies as n + 2 would
    shares = Shares(verdicts.draws @ humans + widened @ errors, np.vstack(unseen))
    # The same draws give the confusion, whose errors go with those of the shares.
    tables = normalised((normalised(columns + likely) + errors).clip(0).mT * raw)
    confusion = ConfusionDraws(centre + tables - tables[0], rows.sum(axis=1))

    if other and inferred:
        # The labels' own spread would give most weight to those that happened to look alike.
        usual, weights = normalised(columns + _STEADY * likely), raw**2 / (sizes + 1)
        shares = _combined(shares, np.diag(weights @ usual) - usual.T * weights @ usual, inferred)
        confusion = _merged(confusion, other.confusion, worth)
    anchor = Anchor(shares, verdicts.draws, BETWEEN_DAYS)
    return ClassJudge(confusion, anchor, humans, sum(evidence.source))


def _merged(own: ConfusionDraws, other: ConfusionDraws, worth: Floats) -> ConfusionDraws:
    weights = own.sizes[:, None] / (own.sizes[:, None] + worth + 1e-300)
    return ConfusionDraws(
        other.draws + weights * (own.draws - other.draws), own.sizes + other.sizes
    )


def _combined(direct: Shares, spread: Floats, inferred: Shares) -> Shares:
    """Each by its precision. The further apart they are, the less the inferred shares count."""
    gap = direct.draws - inferred.draws
    doubt = _DISTRUST * covariance(inferred.draws) + np.outer(gap[0], gap[0])
    gain = solve(doubt + spread, doubt)
    unseen = np.vstack([direct.unseen @ gain, inferred.unseen - inferred.unseen @ gain])
    return Shares(inferred.draws + gap @ gain, unseen)


def _centre(counts: Floats, likely: Floats) -> Floats:
    """The labels' own shares, which are unbiased. The prior fills only rows that have none."""
    return normalised(np.where(counts.any(axis=1, keepdims=True), counts, likely))
