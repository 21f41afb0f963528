"""Testing newer drawn labels against older and imported ones, and choosing between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from math import ceil
from statistics import median_low
from typing import NamedTuple

from judgelib.store.calibrations import Trial
from judgelib.store.misfits import Misfit

MISFIT = 0.01  # the adjusted p-value under which labels stop counting
DOUBT = 0.1  # the plain one under which the interval also holds that of the nearer labels
FEWEST_TESTED, FEWEST_ALONE = 20, 40  # labels on a side: to test it, and to doubt the other by it
_MOST_CUTS = 30
_LOOKS = 0.75  # Neighbouring cuts give much the same test, so n days count as n to this power.
_AS_LIKELY = 20  # a cut whose p-value is within this factor of the least may be the true one

Test = Callable[[Sequence[Trial], Sequence[Trial]], float]
"""The p-value that newer labels, and older ones, are of one judge."""


@dataclass
class Choice:
    """The labels that count for a day."""

    trials: list[Trial]
    others: list[list[Trial]] = field(default_factory=list)  # that might be the right ones instead
    misfits: list[Misfit] = field(default_factory=list)
    p_value: float | None = None  # the least of the tests, adjusted for their number


class _Cut(NamedTuple):
    p_value: float
    last_older: date
    first_newer: date


class Chooser:
    """Finds where the judge changed. It keeps its tests, which serve many days."""

    def __init__(self, test: Test) -> None:
        self._test = test
        self._known_cuts: dict[tuple[date, ...], list[_Cut]] = {}

    def choose(self, trials: Sequence[Trial], day: date) -> Choice:
        """Labels stop counting for the days on the other side of a misfit, and only for those."""
        drawn = [trial for trial in trials if trial.drawn]
        imported = [trial for trial in trials if not trial.drawn]
        choice, looks = Choice([]), float(len(_days(drawn)) ** _LOOKS)

        def is_misfit(p_value: float) -> bool:
            choice.p_value = min(p_value * looks, choice.p_value or 1.0)
            return p_value * looks < MISFIT

        while (cuts := self._cuts(drawn)) and is_misfit((best := min(cuts)).p_value):
            likely = [cut for cut in cuts if cut.p_value <= _AS_LIKELY * best.p_value]
            after, by = likely[0].last_older, likely[-1].first_newer
            older, newer = _sides(drawn, best)
            choice.misfits.append(Misfit(after, by, _count(older), _count(newer), best.p_value))
            side = int(day > best.last_older)
            drawn, imported = (older, newer)[side], _sides(imported, best)[side]
            if after < day < by:
                choice.others.append((newer, older)[side])
        doubted = (
            _sides(drawn, cut)[day > cut.last_older] for cut in sorted(cuts) if cut.p_value < DOUBT
        )
        if nearer := next((own for own in doubted if _count(own) >= FEWEST_ALONE), None):
            choice.others.append(nearer)

        if imported and _count(drawn) >= FEWEST_TESTED // 2:
            p_value, days = self._test(drawn, imported), _days(drawn)
            if is_misfit(p_value):
                misfit = Misfit(None, days[0], _count(imported), _count(drawn), p_value)
                choice.misfits.append(misfit)
                if min(day, median_low(t.day or date.min for t in imported)) > days[-1]:
                    choice.others.append(imported)  # they are newer, and the judge may have changed
                imported = []
            elif p_value < DOUBT and _count(drawn) >= FEWEST_ALONE:
                choice.others.append(drawn)
        choice.trials = imported + drawn
        return choice

    def _cuts(self, drawn: Sequence[Trial]) -> list[_Cut]:
        """In order of time, between days that have enough labels on either side."""
        days = _days(drawn)
        if days not in self._known_cuts:
            gaps, cuts = list(pairwise(days)), []
            # Counted from the newest, where a change is most often sought.
            for gap in gaps[:: -ceil(len(gaps) / _MOST_CUTS) or 1]:
                older, newer = _sides(drawn, _Cut(1, *gap))
                if min(_count(older), _count(newer)) >= FEWEST_TESTED:
                    cuts.append(_Cut(self._test(newer, older), *gap))
            self._known_cuts[days] = cuts[::-1]
        return self._known_cuts[days]


def _days(trials: Sequence[Trial]) -> tuple[date, ...]:
    return tuple(sorted({trial.day for trial in trials if trial.day}))


def _sides(trials: Sequence[Trial], cut: _Cut) -> tuple[list[Trial], list[Trial]]:
    """The older, with those that have no date, and the newer."""
    newer = [trial for trial in trials if trial.day and trial.day > cut.last_older]
    return [trial for trial in trials if not trial.day or trial.day <= cut.last_older], newer


def _count(trials: Sequence[Trial]) -> int:
    return sum(1 for trial in trials if trial.human)
