"""Labels of draws that were aimed at a comparison, beside each other and the rest.

Such a draw gives its two sides many rows of little weight, and the other traffic a few of great
weight. Added as they are, the heavy ones would make every other figure less sure, and the light
ones would hardly count. So in each part of the traffic the weights of each aimed draw, and of all
the other draws together, are scaled by Σw / Σw², to add up to the labels that they are worth there.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import fsum

from judgelib.store.calibrations import SourceKey, Trial
from judgelib.store.day_counts import WHOLE_DAY, Part

_OTHERS = ""  # in place of a draw's id
_LEAST_MASS = 0.25  # of the weight that a draw's rows in a part are expected to have

Sizes = Mapping[SourceKey | None, Mapping[Part, int]]
"""The rows of each part of the days that were drawn from."""


class AimedDraws:
    """Weighs some trials for any part of the traffic. With no aimed draw, they stay as they are."""

    def __init__(self, trials: Sequence[Trial], sizes: Sizes) -> None:
        self._rows = Counter(draw for trial in trials for draw in trial.aimed)
        self._days: defaultdict[str, dict[SourceKey | None, Mapping[Part, int]]] = defaultdict(dict)
        for trial in trials:
            for draw in trial.aimed if trial.source_key in sizes else ():
                self._days[draw][trial.source_key] = sizes[trial.source_key]

    def within(self, part: Part, trials: Sequence[Trial]) -> Sequence[Trial]:
        """The trials of one part, with their weights for it."""
        if not self._rows:
            return trials
        shares, weights = list(map(_by_draw, trials)), defaultdict(list)
        for own in shares:
            for draw, weight in own.items():
                weights[draw].append(weight)
        scales = {draw: self._scale(draw, part, own) for draw, own in weights.items()}
        weighted = []
        for trial, own in zip(trials, shares, strict=True):
            if not trial.drawn:
                weighted.append(trial)
            elif weight := fsum(scales[draw] * share for draw, share in own.items()):
                weighted.append(replace(trial, drawn=trial.drawn._replace(weight=weight)))
        return weighted

    def _scale(self, draw: str, part: Part, weights: Sequence[float]) -> float:
        """A draw that has none of its heavy rows in a part would speak only for its sides there."""
        days = self._days[draw].values()
        rows, whole = (sum(day.get(own, 0) for day in days) for own in (part, WHOLE_DAY))
        if fsum(weights) * whole < _LEAST_MASS * self._rows[draw] * rows:
            return 0
        return fsum(weights) / fsum(weight**2 for weight in weights)


def _by_draw(trial: Trial) -> dict[str, float]:
    """A row that several draws chose has a weight from each."""
    rest = trial.drawn.weight - fsum(trial.aimed.values()) if trial.drawn else 0
    return trial.aimed | ({_OTHERS: rest} if rest > 1e-9 else {})
