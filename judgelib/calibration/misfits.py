"""Choosing between newer labels and older ones, and drawn and imported, where they disagree.

A test finds only a large change. So where one merely hints at a change, all the labels still count,
and the interval also holds what the nearer labels give alone.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from statistics import median_low

from judgelib.calibration.cuts import (
    FEWEST_TESTED,
    LONG_GAP,
    Cut,
    Test,
    days_after,
    days_of,
    find_cuts,
    known,
)
from judgelib.store.calibrations import Trial
from judgelib.store.misfits import Misfit

MISFIT = 0.01  # the p-value, adjusted for the number of tests, under which labels stop counting
_MOST_TESTS = 100  # beyond which they overlap too much to add false misfits
# The plain p-value that is a hint: between labels of nearly the same days, and far apart.
_NEAR_HINT, _FAR_HINT, _FAR_DAYS = 0.1, 0.3, 21
_OWN_HINT = 0.2  # between a day's own draw and the rest
_FEWEST_ALONE = 40  # labels that may widen an interval, unless a long gap sets them apart
_AS_LIKELY = 20  # a cut whose p-value is within this factor of the least may be the true one
_RAW_GAP = 0.03  # between two periods' raw rates, to tell their days apart by


@dataclass
class Choice:
    """The labels that count for a day."""

    day: date
    raw_rate: float | None
    trials: list[Trial]
    others: list[list[Trial]] = field(default_factory=list)  # that might be the right ones instead
    misfits: list[Misfit] = field(default_factory=list)
    p_value: float | None = None  # the least of the tests, adjusted

    @property
    def drawn(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.drawn]

    @property
    def imported(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.drawn]

    def is_misfit(self, p_value: float, tests: int) -> bool:
        adjusted = p_value * min(tests, _MOST_TESTS)  # Bonferroni
        self.p_value = min(adjusted, self.p_value or 1.0)
        return adjusted < MISFIT

    def allow_for(self, cuts: Iterable[Cut], trials: Sequence[Trial]) -> None:
        """The smallest of the day's sides of these cuts that is enough by itself."""
        sides = ((cut.side_of(self.day, trials), cut.gap >= LONG_GAP) for cut in cuts)
        enough = (side for side, is_apart in sides if is_apart or known(side) >= _FEWEST_ALONE)
        self.others += sorted(enough, key=len)[:1]


class Chooser:
    """Finds where the judge changed. It keeps its tests, which serve many days."""

    def __init__(self, test: Test, raw_rate: Callable[[Sequence[Trial]], float | None]) -> None:
        """`raw_rate` gives that of the traffic which some labels were drawn from."""
        self._test, self._raw_rate = test, raw_rate
        self._known_cuts: dict[tuple[int, ...], list[Cut]] = {}

    def choose(
        self,
        trials: Sequence[Trial],
        day: date,
        raw_rate: float | None,
        own_draws: Collection[int] | None = None,
    ) -> Choice:
        """Labels stop counting for the days on the other side of a misfit, and only for those.

        `own_draws` are by default those of the day alone.
        """
        choice = Choice(day, raw_rate, list(trials))
        # Each labelled day brings a test, and a night on which to make it.
        tests = len(days_of(choice.drawn))
        self._compare_draws(choice, tests)
        self._compare_own_draw(choice, own_draws)
        self._compare_imports(choice)
        self._compare_kinds(choice, tests)
        return choice

    def _compare_draws(self, choice: Choice, tests: int) -> None:
        while cuts := self._cuts(drawn := choice.drawn, 1):
            if not choice.is_misfit(min(cuts).p_value, tests):
                # One draw's many cuts would give hints by chance alone.
                hints = (
                    cut
                    for cut in _likely(cuts)
                    if cut.p_value < _hint(cut.days_apart, tests) and not cut.is_inside_a_draw
                )
                return choice.allow_for(hints, drawn)
            choice.trials = self._take_side(choice, cuts, drawn, choice.trials)
        return None

    def _compare_own_draw(self, choice: Choice, own_draws: Collection[int] | None) -> None:
        """A draw from this day alone needs no assumption, so others must not outvote it."""
        drawn = [(trial.drawn.draw, trial) for trial in choice.trials if trial.drawn]
        if own_draws is None:
            wider = {draw for draw, trial in drawn if trial.day != choice.day}
            own_draws = {draw for draw, _ in drawn} - wider
        # A draw for a comparison says too little of the whole day to stand alone.
        plain = {draw for draw, trial in drawn if not trial.aimed}
        kept = {max(plain.intersection(own_draws), default=None), *(set(own_draws) - plain)}
        own, rest = (
            [t for draw, t in drawn if (draw in kept) is is_own] for is_own in (True, False)
        )
        alone = known([trial for trial in own if not trial.aimed])
        if min(alone, known(rest)) >= FEWEST_TESTED and self._test(own, rest) < _OWN_HINT:
            choice.others.append(own)

    def _compare_imports(self, choice: Choice) -> None:
        """They may differ for reasons of their own, so they retire no drawn ones."""
        while cuts := self._cuts(dated := [t for t in choice.imported if t.day], LONG_GAP):
            if not choice.is_misfit(min(cuts).p_value, len(cuts)):
                # They say so little of a change that batches far apart are always in doubt.
                hints = (c for c in cuts if c.gap >= _FAR_DAYS or c.p_value < _FAR_HINT)
                return choice.allow_for(
                    () if known(choice.drawn) >= _FEWEST_ALONE else hints, dated
                )
            choice.trials = self._take_side(choice, cuts, dated, choice.imported) + choice.drawn
        return None

    def _compare_kinds(self, choice: Choice, tests: int) -> None:
        drawn, imported = choice.drawn, choice.imported
        if not imported or known(drawn) < FEWEST_TESTED // 2:
            return
        p_value, apart = self._test(drawn, imported), days_after(drawn, imported)
        if choice.is_misfit(p_value, tests):
            days = days_of(drawn)
            choice.misfits.append(Misfit(None, days[0], known(imported), known(drawn), p_value))
            choice.trials = drawn
            if not days[0] <= choice.day <= days[-1] and self._differs(choice.raw_rate, drawn):
                # They may have been right in their time, and this day may be of that time.
                own = [trial.day.toordinal() for trial in imported if trial.day]
                to_draw = min(abs(choice.day - day).days for day in days)
                if own and abs(median_low(own) - choice.day.toordinal()) < to_draw:
                    choice.trials = imported
                    choice.others.append(drawn)
                elif choice.day < days[0]:
                    choice.others.append(imported)
        elif p_value < _hint(apart, tests) and known(drawn) >= FEWEST_TESTED:
            choice.others.append(drawn)

    def _take_side(
        self, choice: Choice, cuts: list[Cut], tested: list[Trial], trials: list[Trial]
    ) -> list[Trial]:
        """Note the misfit among the `tested`, and give those of `trials` on the day's side."""
        best, likely, day = min(cuts), _likely(cuts), choice.day
        after, by, sides = likely[0].last_older, likely[-1].first_newer, best.sides(tested)
        choice.misfits.append(Misfit(after, by, known(sides[0]), known(sides[1]), best.p_value))
        is_newer = day > best.last_older
        if best.last_older < day < best.first_newer:
            is_newer = not self._looks_older(choice.raw_rate, sides)
        if after < day < by:
            choice.others.append(sides[not is_newer])
        else:  # the change may have come nearer to the day than it seems
            most = 0.8 * len(sides[is_newer])
            choice.allow_for((c for c in likely if len(c.side_of(day, tested)) < most), tested)
        return best.sides(trials)[is_newer]

    def _looks_older(self, raw_rate: float | None, sides: Sequence[Sequence[Trial]]) -> bool:
        """For a day between the two. A change of the judge usually moves its raw rate too."""
        older, newer = map(self._raw_rate, sides)
        if raw_rate is None or older is None or newer is None or abs(older - newer) < _RAW_GAP:
            return False
        return abs(raw_rate - older) < abs(raw_rate - newer)

    def _differs(self, raw_rate: float | None, drawn: Sequence[Trial]) -> bool:
        """Whether a day's raw rate is not that of the traffic which these were drawn from."""
        theirs = self._raw_rate(drawn)
        return raw_rate is None or theirs is None or abs(raw_rate - theirs) >= _RAW_GAP

    def _cuts(self, trials: Sequence[Trial], least_gap: int) -> list[Cut]:
        if (key := tuple(map(id, trials))) not in self._known_cuts:
            self._known_cuts[key] = find_cuts(trials, self._test, least_gap)
        return self._known_cuts[key]


def _likely(cuts: Sequence[Cut]) -> list[Cut]:
    return [cut for cut in cuts if cut.p_value <= _AS_LIKELY * min(cuts).p_value]


def _hint(days_apart: float, tests: int) -> float:
    """The longer the time, the likelier a change. More tests give more hints by chance."""
    level = max(_NEAR_HINT, _FAR_HINT * min(1, abs(days_apart) / _FAR_DAYS) ** 2)
    return float(level / max(tests - 1, 1) ** 0.25)
