"""Grouping reasons by their wording.

Texts become TF-IDF vectors, reduced by SVD. K-means makes many small groups, the leaves, and
average linkage joins those in a tree. None of that sees which day a text is from, so any branch can
be tested for being new. A new branch is a group of its own, and the rest are cut where they stop
being alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr, rel_entr

from judgelib.stats.draws import Floats
from judgelib.stats.phrases import GAP, sentences_of, terms_of, without_particulars

Numbers = NDArray[np.intp]

OTHER = -1  # the group of a text that is like no others
_TERMS, _DIMENSIONS, _LEAVES = 20_000, 60, 80
# Two branches are one group if their mean cosine is this much above the median, within limits.
_MARGIN, _LEAST_ALIKE, _MOST_USUAL = 0.04, 0.15, 0.26
_MOST_GROUPS, _LEAST_SHARE = 20, 0.02
_FALSE_NEW = 0.01  # the chance that any branch is taken to be new, if none is
_TYPICAL_TEXTS, _NAME_LENGTH = 30, 160


class Description(NamedTuple):
    """What a person is shown of a group."""

    name: str | None  # the sentence that best tells it from the rest
    typical: Numbers  # the places of its texts, the most typical first


@dataclass(frozen=True)
class Grouping:
    """A rule that gives any text its group, whichever texts come with it."""

    vectorizer: Any
    leaves: Floats  # [term, leaf]
    group_of_leaf: Numbers

    def assign(self, texts: pl.Series) -> Numbers:
        scores = self._vectors(without_particulars(texts)) @ self.leaves
        groups: Numbers = np.where(scores.max(1) > 0, self.group_of_leaf[scores.argmax(1)], OTHER)
        return groups

    def describe(self, texts: pl.Series, groups: Numbers) -> Iterator[Description]:
        """Each of the texts' groups, in order."""
        plain = without_particulars(texts)
        vectors = self._vectors(plain)
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            centre = _mean(vectors[members])
            typical = members[np.argsort(-(vectors[members] @ centre), kind="stable")]
            contrast = centre - _mean(vectors[groups != group])
            texts = plain.gather(typical[:_TYPICAL_TEXTS])
            yield Description(None if group == OTHER else self._name(texts, contrast), typical)

    def _name(self, plain: pl.Series, contrast: Floats) -> str:
        sentences = sentences_of(plain)
        name: str = sentences[int((self._vectors(sentences) @ contrast).argmax())]
        return name if len(name) <= _NAME_LENGTH else name[:_NAME_LENGTH] + GAP

    def _vectors(self, plain: pl.Series) -> Any:
        distinct, place = _distinct(plain)
        return self.vectorizer.transform(terms_of(distinct))[place]


def fit_grouping(texts: pl.Series, is_today: NDArray[np.bool_], steady: float) -> Grouping | None:
    """None if no text has a word.

    Of a group whose share of the traffic is unchanged, `steady` is the part that would be today's.
    """
    distinct, place = _distinct(without_particulars(texts))
    terms = terms_of(distinct)
    if not any(terms):
        return None
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits

    vectorizer = TfidfVectorizer(analyzer=list, max_features=_TERMS, binary=True)
    rows = vectorizer.fit_transform(terms[own] for own in place)
    has_words = rows.getnnz(1) > 0
    rows, is_today = rows[has_words], is_today[has_words]
    with threadpool_limits(1):  # Sums differ in their last bits with the number of threads.
        axes = randomized_svd(rows, min(_DIMENSIONS, *rows.shape), n_iter=3, random_state=0)[2]
        points, sizes = np.unique(_unit(rows @ axes.T).round(6), axis=0, return_counts=True)
        means = KMeans(min(_LEAVES, len(points)), n_init=1, max_iter=20, random_state=0)
        centres = _unit(means.fit(points, sample_weight=sizes).cluster_centers_)
        leaves = axes.T @ centres.T
        leaf = (rows @ leaves).argmax(1)
        counts = np.array(
            [np.bincount(leaf[own], minlength=len(centres)) for own in (is_today, ~is_today)]
        )
        used = counts.any(0)
        groups = _group_leaves(centres[used], counts[:, used], steady)
    return Grouping(vectorizer, np.ascontiguousarray(leaves[:, used]), groups)


def _group_leaves(centres: Floats, counts: Numbers, steady: float) -> Numbers:
    """`counts` is [(today, before), leaf]."""
    cosines, sizes = centres @ centres.T, counts.sum(0)
    # Any two texts in a script with few characters, or with one opening, are somewhat alike.
    pairs = np.outer(sizes, sizes).ravel()
    usual = min(
        np.quantile(cosines.ravel(), 0.5, weights=pairs, method="inverted_cdf"), _MOST_USUAL
    )
    alike = max(usual + _MARGIN, _LEAST_ALIKE)
    new = _new_branches(_join(cosines, sizes, list(range(len(sizes))), usual)[1], counts, steady)
    old = sorted(set(range(len(sizes))).difference(*new))
    groups = sorted(_join(cosines, sizes, old, alike)[0], key=lambda own: -counts[0, own].sum())
    least = _LEAST_SHARE * counts[0].sum()
    kept = new + [own for own in groups if counts[0, own].sum() >= least]
    group_of_leaf = np.full(len(sizes), OTHER)
    for number, own in enumerate(kept[:_MOST_GROUPS]):
        group_of_leaf[own] = number
    return group_of_leaf


def _join(
    cosines: Floats, sizes: Numbers, leaves: list[int], least: float
) -> tuple[list[list[int]], list[list[int]]]:
    """Average linkage while the cosine is above `least`: the last branches, and all of them."""
    groups = [[leaf] for leaf in leaves]
    branches = groups.copy()
    while groups[1:]:
        weights = np.zeros((len(groups), len(sizes)))
        for row, own in zip(weights, groups, strict=True):
            row[own] = sizes[own] / sizes[own].sum()
        alike = weights @ cosines @ weights.T - 3 * np.tri(len(groups))
        if alike.max() < least:
            break
        first, second = divmod(int(alike.argmax()), len(groups))
        groups[first] = groups[first] + groups.pop(second)
        branches.append(groups[first])
    return groups, branches


def _new_branches(branches: Sequence[list[int]], counts: Numbers, steady: float) -> list[list[int]]:
    """Those with the most of today's texts beyond chance, each tested without those before it.

    A branch must have grown against the other failures, and against the traffic too: else it would
    seem new whenever another had gone.
    """
    found, counts = [], counts.copy()
    while counts.any(1).all():
        usual = max(counts[0].sum() / counts.sum(), steady)
        seen = np.array([counts[:, own].sum(1) for own in branches])
        expected = np.outer(seen.sum(1), [usual, 1 - usual])
        deviance = 2 * rel_entr(seen, expected).sum(1).clip(0) * (seen[:, 0] > expected[:, 0])
        best = int(deviance.argmax())
        if ndtr(-np.sqrt(deviance[best])) * len(branches) > _FALSE_NEW:
            break
        found.append([leaf for leaf in branches[best] if counts[:, leaf].any()])
        counts[:, branches[best]] = 0
    return found


def _distinct(texts: pl.Series) -> tuple[pl.Series, Numbers]:
    distinct = texts.unique().sort()
    return distinct, distinct.search_sorted(texts).to_numpy().astype(np.intp)


def _mean(vectors: Any) -> Floats:
    return np.asarray(vectors.sum(0)).ravel() / max(1, vectors.shape[0])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))
