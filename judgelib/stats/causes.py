"""Which slices of the traffic explain a day's change, in raw rates.

A slice is one value of one column. All are tested at once, each by `measure_falls`, so each is
held to its own ordinary spread between days. The strongest is taken out, and the search repeats.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from judgelib.stats.arrays import divide
from judgelib.stats.draws import Floats
from judgelib.stats.drop import HISTORY_DAYS, measure_falls

FALSE_CAUSES = 0.05  # the most quiet days on which anything may be named
MOST_CAUSES = 5
FEWEST_ROWS = 10  # judged, as effective counts
NEW = 0.1  # a slice is new if its share used to be under so much of today's
_BEYOND_REST = 1.5  # a change everywhere is not the same size everywhere
_BEYOND_USUAL = 1.25  # nor is a slice's share the same every day, as odds
_FEW_DAYS, _UNKNOWN_WOBBLE = 4, 0.02  # with fewer days, a slice must move by so much more
_FEW_VALUES = 5  # too few for their scatter to stand in for a history
_MATERIAL = 0.0025  # the least effect of a shift on the overall rate
_SURE_GAP = 3  # standard errors between the rates of slices that traded places
_NEW_TOGETHER = 0.025  # the p-value for all of a column's new values as one
_SAME_ROWS = 0.02  # the share of their rows in which two slices may differ, and be one

Kind = Literal["rate", "mix"]
Flags = NDArray[np.bool_]


class Slice(NamedTuple):
    """The rows that have one value in one column."""

    column: str
    value: str


class Table(NamedTuple):
    """Every value of some columns, on a day and on the days before it."""

    slices: list[Slice]
    counts: Floats  # [(passed, judged, unjudged, rows), age in days, slice]; a missing day is zeros

    def without(self, gone: Slice) -> Table:
        """The other values of that slice's column."""
        return self._where([s.column == gone.column and s != gone for s in self.slices])

    def only(self, columns: Sequence[str]) -> Table:
        return self._where([s.column in columns for s in self.slices])

    def rows(self, part: Slice, ages: slice) -> float:
        found = self.counts[3, ages, self.slices.index(part)] if part in self.slices else 0
        return float(np.sum(found))

    def _where(self, is_kept: list[bool]) -> Table:
        return Table(
            list(compress(self.slices, is_kept)), self.counts[..., np.array(is_kept, bool)]
        )


@dataclass(frozen=True)
class Finding:
    """A slice whose rate changed, or whose share did."""

    slice: Slice
    kind: Kind
    effect: float  # on the overall raw rate
    is_new: bool = False
    traded_with: tuple[tuple[str, float], ...] = ()  # values that moved the other way, and weights
    same_rows: tuple[Slice, ...] = ()  # of other columns


Recount = Callable[[Sequence[Slice], Sequence[str]], Table | None]
"""Some columns, less the rows of some slices. None if that cannot be known."""


def find_causes(table: Table, recount: Recount) -> list[Finding]:
    """In the order in which they were taken out."""
    is_tested = table.counts[1].sum(0) >= FEWEST_ROWS
    sizes = Counter(part.column for part in compress(table.slices, is_tested)).values()
    # Bonferroni, over two kinds and two directions. A column's scatter may vouch for its values.
    tested = sum(sizes), sum(1 if size >= _FEW_VALUES else size for size in sizes)
    levels = [FALSE_CAUSES / 4 / max(1, count) for count in tested]
    found: list[Finding] = []
    while len(found) < MOST_CAUSES and table.counts[1, 0].any() and table.counts[1, 1:].any():
        tests = _Tests(table, *levels)
        if not (strongest := tests.strongest()):
            break
        gone, suspects = strongest[0].slice, tests.suspects()
        columns = list(dict.fromkeys(part.column for part in suspects))
        taken = [*dict.fromkeys(finding.slice for finding in found), gone]
        if columns != [gone.column] and (rest := recount(taken, columns)):
            others = (part for part in suspects if part.column != gone.column)
            same = tuple(part for part in others if _is_same(part, gone, table, rest))
            found += [replace(finding, same_rows=same) for finding in strongest]
        else:
            rest = table.without(gone)
            found += strongest
        table = rest
    return found


def rank(contribution: float, change: float) -> tuple[bool, float]:
    """Causes that go the way of the day's change come first, and then the largest."""
    return contribution * change < 0, -abs(contribution)


def _is_same(part: Slice, gone: Slice, table: Table, rest: Table) -> bool:
    """On the day itself, or before it for a slice that has left."""
    ages = slice(1) if table.rows(gone, slice(1)) >= FEWEST_ROWS else slice(None)
    outside = rest.rows(part, ages)
    lacking = table.rows(gone, ages) - (table.rows(part, ages) - outside)
    return outside + lacking <= _SAME_ROWS * table.rows(gone, ages)


class _Tests:
    """Arrays end in an axis of slices. A new slice has the history of the traffic it displaced."""

    def __init__(self, table: Table, level: float, looser_level: float) -> None:
        self._slices, self._level, self._looser_level = table.slices, level, looser_level
        self._column = np.unique([s.column for s in table.slices], return_inverse=True)[1]
        self._members = 1.0 * (self._column[:, None] == np.arange(self._column.max() + 1))
        counts, self._rows = table.counts[:3], table.counts[3]
        self._after = self._shares(self._rows[0])
        self._before = self._shares(self._rows[1:].sum(0))
        self._growth = self._after - self._before
        self._is_new = self._before < NEW * self._after
        self._sampled = self._total(counts[1:].sum(0))
        displaced = self._total(counts * divide(-self._growth, self._before).clip(0))
        displaced[:, 0] = counts[:, 0]
        self._counts = np.where(self._is_new, displaced, counts)
        self._rates = divide(*self._counts[:2])
        self._usual = divide(*self._counts[:2, 1:].sum(1))
        self._days = np.flatnonzero(self._rows[1:].any(1)) + 1
        self._spread = (rate := counts[0].sum() / counts[1].sum()) * (1 - rate) + 1e-9

    def suspects(self) -> list[Slice]:
        return [self._slices[n] for n in np.flatnonzero(self._may_have_moved | self._has_shifted)]

    def strongest(self) -> list[Finding]:
        """One slice, which may be a cause of both kinds.

        A shift moves the rates of the slices around it, and no rate moves a share. So a shift is
        taken first, unless it is too small to be why a rate moved.
        """
        explained = self._contrast**2 * self._after * (1 - self._after)
        # Of two values that traded places, the one that grew is the news.
        shifted = abs(self._mix_effect) * np.where(self._growth > 0, 1, 0.9)
        # Chance may make a shadow sure, and leave its cause just short of that.
        moved = list(self._best(self._may_have_moved & self._has_moved.any(), explained, "rate"))
        shifts = list(self._best(self._has_shifted, shifted, "mix"))
        if moved and shifts and moved[0].slice != shifts[0].slice:
            return shifts if 2 * abs(shifts[0].effect) >= abs(moved[0].effect) else moved
        return shifts + moved

    def _best(self, among: Flags, score: Floats, kind: Kind) -> Iterator[Finding]:
        if not among.any():
            return
        n = int(np.where(among, score, -1).argmax())
        effect = (self._mix_effect if kind == "mix" else self._after * self._gaps[0])[n]
        if kind == "rate" and not self._is_new[n]:
            yield Finding(self._slices[n], kind, float(effect))
            return
        weights = (self._column == self._column[n]) * (-np.sign(self._growth[n]) * self._growth)
        weights = weights.clip(0) / weights.clip(0).sum()
        others = tuple((self._slices[m].value, float(weights[m])) for m in np.flatnonzero(weights))
        yield Finding(self._slices[n], "mix", float(effect), bool(self._is_new[n]), others)

    @cached_property
    def _gaps(self) -> Floats:
        """Each day's rate less the usual one."""
        return np.where(self._weights > 0, self._rates - self._usual, 0)

    @cached_property
    def _weights(self) -> Floats:
        return np.asarray(self._counts[1] * self._counts[1, 1:].any(0))

    @cached_property
    def _rest(self) -> Floats:
        """The same within the column's other values, less that of their middle day."""
        weighted = self._weights * self._gaps
        rest = divide(self._total(weighted) - weighted, self._total(self._weights) - self._weights)
        return np.asarray(rest - np.median(rest[self._days], axis=0))

    @property
    def _contrast(self) -> Floats:
        return np.asarray(self._gaps[0] - self._rest[0])

    @cached_property
    def _may_have_moved(self) -> Flags:
        return self._moved_p_values < self._looser_level

    @cached_property
    def _has_moved(self) -> Flags:
        """A week says little of a slice's spread, so the other values of its column may help."""
        by_itself = (self._moved_p_values < self._level) & self._has_history & ~self._is_new
        is_outlier = abs(self._scattered) > -ndtri(self._level)
        return np.asarray(by_itself | (self._may_have_moved & is_outlier))

    @property
    def _has_history(self) -> Flags:
        return np.asarray((self._counts[1, 1:] > 0).sum(0) >= _FEW_DAYS)

    @cached_property
    def _worth(self) -> Floats:
        """The noise of the rest makes a slice's rows worth fewer."""
        return 1 - self._shares(self._weights[0])

    @cached_property
    def _moved_p_values(self) -> Floats:
        """That a slice's rate moved either way, and by well more than that of the rest."""
        found = np.ones(len(self._slices))
        for sign in 1, -1:
            moves = _BEYOND_REST * (sign * self._rest[0]).clip(max=0) - sign * self._rest[1:]
            moves -= _UNKNOWN_WOBBLE * ~self._has_history
            p_values = _p_values(self._counts * self._worth, sign, moves)
            if self._is_new.any():
                # A new column, or new names for old slices, may sort the rows and change nothing.
                together = _p_values(self._total(self._counts * self._is_new), sign)
                p_values = np.where(self._is_new & (together > _NEW_TOGETHER), 1, p_values)
            found = np.minimum(found, p_values)
        return np.where(self._weights[0] * self._worth >= FEWEST_ROWS, found, 1)

    @cached_property
    def _scattered(self) -> Floats:
        """Each change in standard errors, or in units of its column's scatter if that is more."""
        today, before = self._weights[0], self._weights[1:].sum(0)
        root = np.sqrt(divide(today * before, today + before) / self._spread)
        scores = self._contrast * root * np.sqrt(self._worth)
        for members in self._members.T:
            if len(own := np.flatnonzero(members * today >= FEWEST_ROWS)) >= _FEW_VALUES:
                gaps = self._gaps[0, own] - np.median(self._gaps[0, own])
                scatter = 1.48 * float(np.median(abs(gaps * root[own])))
                scores[own] /= max(1, 2 * scatter - 1.5)  # a large one may well be larger still
        return np.asarray(scores)

    @cached_property
    def _traded(self) -> tuple[Floats, Floats]:
        """Each usual rate less that of the values which moved the other way, and its variance."""
        noise = divide(np.full_like(self._usual, self._spread), self._weights[1:].sum(0), np.inf)
        lost, gained = (self._shares((sign * self._growth).clip(0)) for sign in (-1, 1))
        is_growing = self._growth > 0
        rate = np.where(is_growing, *(self._total(w * self._usual) for w in (lost, gained)))
        theirs = np.where(
            is_growing, *(self._total(w**2 * noise.clip(0, 1)) for w in (lost, gained))
        )
        return self._usual - rate, noise + theirs

    @cached_property
    def _mix_effect(self) -> Floats:
        return np.asarray(self._growth * self._traded[0])

    @cached_property
    def _has_shifted(self) -> Flags:
        """Whose share moved, where that moves the overall rate."""
        (gap, variance), effect = self._traded, self._mix_effect
        net = self._total(self._growth * np.where(self._is_new, self._rates[0], self._usual))
        found = (abs(gap) > _SURE_GAP * np.sqrt(variance)) & (abs(effect) >= _MATERIAL)
        found &= (2 * net * effect >= effect**2) & ~self._is_new
        if found.any():
            # As a rate that fell: the share of the rows that are outside a slice that grew.
            shares, sampled = self._shares(self._rows), self._sampled
            shares = np.where(self._growth > 0, 1 - shares, shares)
            shares[1:] /= shares[1:] + _BEYOND_USUAL * (1 - shares[1:])
            counts = np.array([shares * sampled, sampled, 0 * sampled])
            found &= _p_values(counts, 1) < self._level
        return np.asarray(found)

    def _total(self, values: Floats) -> Floats:
        """For each slice, the sum over its column."""
        return np.asarray((values @ self._members)[..., self._column])

    def _shares(self, values: Floats) -> Floats:
        return divide(values, self._total(values))


def _p_values(counts: Floats, sign: int, moves: Floats | float = 0) -> Floats:
    """Of a fall, or with a `sign` of -1 of a rise, once the earlier days' rates are moved."""
    days = np.zeros((3, HISTORY_DAYS + 1, counts.shape[2]))
    days[:, : counts.shape[1]] = counts
    passed, judged, _ = days[:, : counts.shape[1]]
    passed[:] = passed if sign > 0 else judged - passed
    passed[1:] += judged[1:] * moves
    passed[:] = passed.clip(0, judged)
    return measure_falls(days[:, 1:], days[:, 0]).p_value
