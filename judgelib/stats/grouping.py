"""Grouping reasons by their wording.

Texts become TF-IDF vectors, reduced by SVD. K-means makes many small groups, the leaves, and
average linkage joins those in a tree. None of that sees which day a text is from, so any branch can
be tested for being new. A new branch is a group of its own, and the rest are cut where they stop
being alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr, rel_entr

from judgelib.stats.draws import Floats
from judgelib.stats.phrases import GAP, sentences_of, terms_of, without_particulars

Numbers = NDArray[np.intp]

OTHER = -1  # the group of a text that is like no others
_TERMS, _DIMENSIONS, _LEAVES = 20_000, 60, 80
_ALIKE = 0.3  # the mean cosine of two branches' leaves, from which they are one group
_MOST_GROUPS, _LEAST_SHARE = 20, 0.01
_FALSE_NEW = 0.01  # the chance that any branch is taken to be new, if none is
_TYPICAL_TEXTS, _NAME_LENGTH = 30, 160


@dataclass(frozen=True)
class Grouping:
    """A rule that gives any text its group, whichever texts come with it."""

    vectorizer: Any
    leaves: Floats  # [term, leaf]
    group_of_leaf: Numbers

    def assign(self, texts: pl.Series) -> Numbers:
        distinct, place = _distinct(without_particulars(texts))
        scores = self._vectors(distinct) @ self.leaves
        groups: Numbers = np.where(scores.max(1) > 0, self.group_of_leaf[scores.argmax(1)], OTHER)
        return groups[place]

    def describe(self, texts: pl.Series, is_member: NDArray[np.bool_]) -> tuple[str, Numbers]:
        """The sentence that best tells some of the texts from the rest; and those, best first."""
        plain = without_particulars(texts)
        vectors, members = self._vectors(plain), np.flatnonzero(is_member)
        centre = _mean(vectors[members])
        typical = members[np.argsort(-(vectors[members] @ centre), kind="stable")]
        sentences = sentences_of(plain.gather(typical[:_TYPICAL_TEXTS]).to_list())
        contrast = centre - _mean(vectors[~is_member])
        name = sentences[int((self._vectors(sentences) @ contrast).argmax())]
        return name if len(name) <= _NAME_LENGTH else name[:_NAME_LENGTH] + GAP, typical

    def _vectors(self, plain: pl.Series) -> Any:
        return self.vectorizer.transform(terms_of(plain))


def fit_grouping(texts: pl.Series, is_today: NDArray[np.bool_]) -> Grouping | None:
    """None if no text has a word."""
    distinct, place = _distinct(without_particulars(texts))
    terms = terms_of(distinct)
    if not any(terms):
        return None
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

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
        groups = _group_leaves(centres[used] @ centres[used].T, counts[:, used])
    return Grouping(vectorizer, np.ascontiguousarray(leaves[:, used]), groups)


def _group_leaves(cosines: Floats, counts: Numbers) -> Numbers:
    """`counts` is [(today, before), leaf]."""
    sizes = counts.sum(0)
    branches = _join(cosines, sizes, list(range(len(sizes))), -1)[1]
    new = _new_branches(branches, counts)
    old = sorted(set(range(len(sizes))).difference(*new))
    groups = sorted(_join(cosines, sizes, old, _ALIKE)[0], key=lambda own: -counts[0, own].sum())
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


def _new_branches(branches: Sequence[list[int]], counts: Numbers) -> list[list[int]]:
    """Those that hold the most of today's texts beyond chance, each tested without the last."""
    found, counts = [], counts.copy()
    while counts.any(1).all():
        inside = np.array([counts[:, own].sum(1) for own in branches])
        table = np.stack([inside, counts.sum(1) - inside], 1)  # [branch, (in, out), day]
        expected = table.sum(2, keepdims=True) * counts.sum(1) / counts.sum()
        deviance = 2 * rel_entr(table, expected).sum((1, 2)) * (inside[:, 0] > expected[:, 0, 0])
        best = int(deviance.argmax())
        if ndtr(-np.sqrt(max(deviance[best], 0))) * len(branches) > _FALSE_NEW:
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
