"""Cuts in time, at each of which the newer labels are tested against the older."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise
from math import ceil
from statistics import fmean, median_low
from typing import NamedTuple

from judgelib.store.calibrations import Trial

FEWEST_TESTED = 20  # labels on each side
LONG_GAP = 14  # days without a label
_MOST_CUTS = 16  # besides those at long gaps
_PROMISING = 0.001  # a p-value at which the neighbouring cuts are worth testing too

Test = Callable[[Sequence[Trial], Sequence[Trial]], float]
"""The p-value that newer labels, and older ones, are of one judge."""


class Cut(NamedTuple):
    """A time between two labelled days. The least is the likeliest change."""

    p_value: float
    last_older: date
    first_newer: date
    days_apart: float = 0  # between the two sides' mean dates
    is_inside_a_draw: bool = False  # one draw gave most of both sides

    @property
    def gap(self) -> int:
        return (self.first_newer - self.last_older).days

    def sides(self, trials: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
        """The older, with those that have no date, and the newer."""
        newer = [trial for trial in trials if trial.day and trial.day > self.last_older]
        return [t for t in trials if not t.day or t.day <= self.last_older], newer

    def side_of(self, day: date, trials: Sequence[Trial]) -> list[Trial]:
        return self.sides(trials)[day > self.last_older]


def find_cuts(trials: Sequence[Trial], test: Test, least_gap: int) -> list[Cut]:
    """In order of time: every long gap, others evenly from the newest, and all near the best."""
    gaps = [cut for days in pairwise(days_of(trials)) if (cut := Cut(1, *days)).gap >= least_gap]
    step = ceil(len(gaps) / _MOST_CUTS) or 1
    long = (n for n, cut in enumerate(gaps) if cut.gap >= LONG_GAP)
    cuts = {n: _tested(gaps[n], trials, test) for n in {*range(len(gaps))[::-step], *long}}
    if found := sorted((cut, n) for n, cut in cuts.items() if cut and cut.p_value < _PROMISING):
        near = range(len(gaps))[max(found[0][1] - step + 1, 0) : found[0][1] + step]
        cuts |= {n: _tested(gaps[n], trials, test) for n in near if n not in cuts}
    return [cut for _, cut in sorted(cuts.items()) if cut]


def _tested(gap: Cut, trials: Sequence[Trial], test: Test) -> Cut | None:
    older, newer = sides = gap.sides(trials)
    if min(map(known, sides)) < FEWEST_TESTED:
        return None
    first, second = (median_low(t.drawn.draw if t.drawn else -1 for t in side) for side in sides)
    return gap._replace(
        p_value=test(newer, older),
        days_apart=days_after(newer, older),
        is_inside_a_draw=first == second >= 0,
    )


def days_of(trials: Sequence[Trial]) -> list[date]:
    return sorted({trial.day for trial in trials if trial.day})


def days_after(newer: Sequence[Trial], older: Sequence[Trial]) -> float:
    """From the one's mean date to the other's; 0 if either has none."""
    first, last = ([t.day.toordinal() for t in side if t.day] for side in (older, newer))
    return fmean(last) - fmean(first) if first and last else 0.0


def known(trials: Sequence[Trial]) -> int:
    """How many have a label."""
    return sum(1 for trial in trials if trial.human)
