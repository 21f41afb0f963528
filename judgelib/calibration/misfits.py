"""Testing newer labels against older ones, and drawn against imported, and choosing between them.

A test finds only a large change. So where one merely hints at a change, all the labels still count,
and the interval also holds what the nearer labels give alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from math import ceil
from statistics import fmean, median_low
from typing import NamedTuple

from judgelib.store.calibrations import Trial
from judgelib.store.misfits import Misfit

MISFIT = 0.01  # the p-value, adjusted for the number of tests, under which labels stop counting
DOUBT = 0.3  # the plain one that is a hint, between labels that lie long apart
IMPORTED_DOUBT = 0.05  # imported labels may be unfair at any age
FEWEST_TESTED, FEWEST_ALONE = 20, 40  # labels on a side: to test it, and to doubt the other by it
_LONG_APART = 21  # days
_BATCH_GAP = 14  # days without an imported label, which part two batches
_MOST_CUTS = 16
_RAW_GAP = 0.03  # between two periods' raw rates, to tell their days apart by
_AS_LIKELY = 20  # a cut whose p-value is within this factor of the least may be the true one

Test = Callable[[Sequence[Trial], Sequence[Trial]], float]
"""The p-value that newer labels, and older ones, are of one judge."""


@dataclass
class Choice:
    """The labels that count for a day."""

    trials: list[Trial]
    others: list[list[Trial]] = field(default_factory=list)  # that might be the right ones instead
    misfits: list[Misfit] = field(default_factory=list)
    p_value: float | None = None  # the least of the tests, adjusted

    def is_misfit(self, p_value: float, days: int) -> bool:
        """Each labelled day brings a test, and a night on which to make it (Bonferroni)."""
        adjusted = float(p_value * days)
        self.p_value = min(adjusted, self.p_value or 1.0)
        return adjusted < MISFIT

    def doubt(self, nearer: Sequence[list[Trial]]) -> None:
        """Allow for the smallest of these that is enough by itself."""
        self.others += sorted((own for own in nearer if _count(own) >= FEWEST_ALONE), key=len)[:1]


class _Cut(NamedTuple):
    p_value: float
    last_older: date
    first_newer: date
    is_hint: bool = False

    def sides(self, trials: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
        """The older, with those that have no date, and the newer."""
        newer = [trial for trial in trials if trial.day and trial.day > self.last_older]
        return [t for t in trials if not t.day or t.day <= self.last_older], newer

    def side_of(self, day: date, trials: Sequence[Trial]) -> list[Trial]:
        return self.sides(trials)[day > self.last_older]


class Chooser:
    """Finds where the judge changed. It keeps its tests, which serve many days."""

    def __init__(self, test: Test, raw_rate: Callable[[Sequence[Trial]], float | None]) -> None:
        """`raw_rate` gives that of the traffic which some labels were drawn from."""
        self._test, self._raw_rate = test, raw_rate
        self._known_cuts: dict[tuple[int, ...], list[_Cut]] = {}

    def choose(self, trials: Sequence[Trial], day: date, raw_rate: float | None) -> Choice:
        """Labels stop counting for the days on the other side of a misfit, and only for those."""
        choice, days = Choice(list(trials)), len(_days([t for t in trials if t.drawn]))
        self._follow_cuts(choice, day, raw_rate, is_drawn=True)
        self._follow_cuts(choice, day, raw_rate, is_drawn=False)
        drawn = [trial for trial in choice.trials if trial.drawn]
        imported = [trial for trial in choice.trials if not trial.drawn]
        if not imported or _count(drawn) < FEWEST_TESTED // 2:
            return choice
        p_value, apart = self._test(drawn, imported), _days_after(drawn, imported)
        if choice.is_misfit(p_value, days):
            choice.trials, own = drawn, _days(drawn)
            choice.misfits.append(Misfit(None, own[0], _count(imported), _count(drawn), p_value))
            if apart < -_BATCH_GAP and day > own[-1]:  # the judge may have changed since the draw
                choice.others.append(imported)
        elif p_value < max(IMPORTED_DOUBT, _hint(apart, days)) and _count(drawn) >= FEWEST_ALONE:
            choice.others.append(drawn)
        return choice

    def _follow_cuts(
        self, choice: Choice, day: date, raw_rate: float | None, *, is_drawn: bool
    ) -> None:
        def of_kind() -> list[Trial]:
            return [t for t in choice.trials if t.day and bool(t.drawn) == is_drawn]

        days = len(_days(of_kind()))
        while cuts := self._cuts(own := of_kind(), 1 if is_drawn else _BATCH_GAP):
            best = min(cuts)
            likely = [cut for cut in cuts if cut.p_value <= _AS_LIKELY * best.p_value]
            if not choice.is_misfit(best.p_value, days if is_drawn else len(cuts)):
                choice.doubt([cut.side_of(day, own) for cut in likely if cut.is_hint])
                return
            after, by, sides = likely[0].last_older, likely[-1].first_newer, best.sides(own)
            choice.misfits.append(
                Misfit(after, by, _count(sides[0]), _count(sides[1]), best.p_value)
            )
            is_newer = day > best.last_older
            if best.last_older < day < best.first_newer:
                is_newer = not self._looks_older(raw_rate, sides)
            if after < day < by:
                choice.others.append(sides[not is_newer])
            else:  # the change may have come nearer to the day than it seems
                fewer = (cut.side_of(day, own) for cut in likely)
                choice.doubt([side for side in fewer if len(side) < 0.8 * len(sides[is_newer])])
            # Imported labels may differ for reasons of their own, so they retire no drawn ones.
            kept = [trial for trial in choice.trials if trial.drawn and not is_drawn]
            choice.trials = best.sides(choice.trials if is_drawn else own)[is_newer] + kept

    def _looks_older(self, raw_rate: float | None, sides: Sequence[Sequence[Trial]]) -> bool:
        """For a day between the two. A change of the judge usually moves its raw rate too."""
        older, newer = map(self._raw_rate, sides)
        if raw_rate is None or older is None or newer is None or abs(older - newer) < _RAW_GAP:
            return False
        return abs(raw_rate - older) < abs(raw_rate - newer)

    def _cuts(self, trials: Sequence[Trial], least_gap: int) -> list[_Cut]:
        """In order of time, between days that have enough labels on either side."""
        if (key := tuple(map(id, trials))) not in self._known_cuts:
            days, cuts = _days(trials), []
            gaps = [gap for gap in pairwise(days) if (gap[1] - gap[0]).days >= least_gap]
            for gap in _spread(gaps):
                older, newer = _Cut(1, *gap).sides(trials)
                if min(_count(older), _count(newer)) >= FEWEST_TESTED:
                    p_value = self._test(newer, older)
                    hint = _hint(_days_after(newer, older), len(gaps))
                    cuts.append(
                        _Cut(p_value, *gap, p_value < hint and not _is_one_draw(older, newer))
                    )
            self._known_cuts[key] = cuts
        return self._known_cuts[key]


def _spread(gaps: list[tuple[date, date]]) -> list[tuple[date, date]]:
    """Evenly from the newest, and every long one, since a change is likeliest in those."""
    step = ceil(len(gaps) / _MOST_CUTS) or 1
    return sorted({*gaps[::-step], *(gap for gap in gaps if (gap[1] - gap[0]).days >= _BATCH_GAP)})


def _hint(days_apart: float, tests: int) -> float:
    """The p-value that is a hint. A judge seldom changes within a few days."""
    return float(DOUBT * min(1, abs(days_apart) / _LONG_APART) ** 2 / tests**0.25)


def _is_one_draw(older: Sequence[Trial], newer: Sequence[Trial]) -> bool:
    """Whether one draw gave most of both. Its many cuts would give hints by chance alone."""
    first, second = (
        median_low(t.drawn.draw if t.drawn else -1 for t in side) for side in (older, newer)
    )
    return first == second >= 0


def _days(trials: Sequence[Trial]) -> list[date]:
    return sorted({trial.day for trial in trials if trial.day})


def _days_after(newer: Sequence[Trial], older: Sequence[Trial]) -> float:
    """From the one's mean date to the other's; 0 if either has none."""
    first, last = ([t.day.toordinal() for t in side if t.day] for side in (older, newer))
    return fmean(last) - fmean(first) if first and last else 0.0


def _count(trials: Sequence[Trial]) -> int:
    return sum(1 for trial in trials if trial.human)
