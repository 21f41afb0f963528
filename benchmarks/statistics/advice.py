"""Whether advice is true when followed, and what it asks for beyond what was needed."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.statistics.score import Row
from benchmarks.statistics.simulate import Judge
from judgelib.labels.splits import SHARES
from judgelib.stats.advice import Advice, Outlook, advise
from judgelib.stats.allocation import pass_share
from judgelib.stats.counts import Observed
from judgelib.stats.evidence import Label, count_evidence
from judgelib.stats.fit import IntervalOptions, fit_whole

TARGET = 0.1
STARTS = ("none", "100 drawn", "50 + 50 imported")
_SPARE = 4  # times the advised labels are made, to find how many were needed


class Setting(NamedTuple):
    rate: float
    judge: Judge
    rows: int


SETTINGS = [
    Setting(rate, Judge(*judge), rows)
    for rate, judge, rows in product(
        (0.5, 0.7, 0.85, 0.97),
        ((0.8, 0.8), (0.85, 0.85), (0.9, 0.9), (0.97, 0.97), (0.95, 0.82), (0.85, 0.95)),
        (2000, 100_000),
    )
]


class Followed(NamedTuple):
    asked: int
    needed: int  # the first so many of the same labels would have done
    width: float
    asked_again: float


class Team:
    """It draws from one day, and is scored on another."""

    def __init__(self, setting: Setting, start: str, rng: np.random.Generator) -> None:
        self.setting, self.rng = setting, rng
        self.source, self.next_day = (setting.judge.traffic(rng, *setting[::2]) for _ in range(2))
        self.labels: list[Label] = []
        if start == "100 drawn":
            self.labels = self.draw(100)
        elif start == "50 + 50 imported":
            self.labels = self.choose(50, 50)

    def draw(self, size: int) -> list[Label]:
        fit = fit_whole(count_evidence(self.labels), IntervalOptions())
        share = pass_share(self.source.passed / self.source.judged, (fit.tpr, fit.tnr))
        return drawn_labels(self.setting, self.source, size, share, self.rng)

    def choose(self, passes: int, fails: int) -> list[Label]:
        tpr, tnr = self.setting.judge
        humans = self.rng.permutation([True] * passes + [False] * fails).tolist()
        return [Label(human, self.rng.random() < (tpr if human else 1 - tnr)) for human in humans]

    def advice(self, more: Sequence[Label] = ()) -> Advice:
        return advise(
            count_evidence([*self.labels, *more]),
            Outlook(self.source, self.source.judged),
            target_width=TARGET,
            test_share=SHARES["test"],
            options=IntervalOptions(),
        )

    def width(self, more: Sequence[Label]) -> float:
        found = fit_whole(count_evidence([*self.labels, *more]), IntervalOptions()).rate(
            self.next_day
        )
        return (
            1.0 if found.ci_low is None or found.ci_high is None else found.ci_high - found.ci_low
        )

    def follow(self, advice: Advice, route: str) -> Followed | None:
        if not (asked := _asked(advice, route)):
            return None
        if route == "drawn":
            counting, parts = 1.0, [self.draw(asked) for _ in range(_SPARE)]
        else:
            counting = SHARES["test"]
            made = advice.more_pass_labels, advice.more_fail_labels
            parts = [
                self.choose(*(round(counting * (n or 0)) for n in made)) for _ in range(_SPARE)
            ]
        stream = [label for part in parts for label in part]
        sizes = range(0, len(stream), max(1, len(stream) // 64))
        place = bisect_left(sizes, True, key=lambda size: self.width(stream[:size]) <= TARGET)
        width = self.width(parts[0])
        again = _asked(self.advice(parts[0]), route) if width > TARGET else 0
        needed = round(place * sizes.step / counting)
        return Followed(asked, needed, width, np.nan if again is None else again)


def drawn_labels(
    setting: Setting, source: Observed, size: int, share: float, rng: np.random.Generator
) -> list[Label]:
    """With a `share` of them from the judge's passes."""
    rate, judge, _ = setting
    raw, seen = judge.raw_rate(rate), source.passed / source.judged
    chance = {True: rate * judge.tpr / raw, False: rate * (1 - judge.tpr) / (1 - raw)}
    weight = {True: seen / share, False: (1 - seen) / (1 - share)}
    verdicts = rng.permutation(np.arange(size) < round(size * share)).tolist()
    return [Label(rng.random() < chance[v], v, weight[v], None, (0, source)) for v in verdicts]


def run(settings: Sequence[Setting] = SETTINGS, repeats: int = 5) -> Iterator[Row]:
    """For a width of 0.1. Runs that were asked for no labels, or told of too many, are left out."""
    rng = np.random.default_rng(0)
    for start in STARTS:
        teams = [Team(setting, start, rng) for setting in settings for _ in range(repeats)]
        advised = [(team, team.advice()) for team in teams]
        for route in "drawn", "imported":
            followed = list(filter(None, (team.follow(advice, route) for team, advice in advised)))
            asked, needed, width, again = np.array(followed).T
            missed = width > TARGET
            yield {
                "start": start,
                "route": route,
                "runs": len(followed),
                "told of too many": sum(_asked(advice, route) is None for _, advice in advised),
                "median asked": round(np.median(asked)),
                "asked / needed": float(asked.sum() / needed.sum()),
                "reached": float(1 - missed.mean()),
                "median miss": float(np.median(width[missed])) if missed.any() else 0.0,
                "95th percentile width": float(np.quantile(width, 0.95)),
                "median asked again": round(np.nanmedian(again[missed])) if missed.any() else 0,
                "most asked again": round(np.nanmax(again)),
            }


def _asked(advice: Advice, route: str) -> int | None:
    if route == "drawn":
        return advice.more_drawn_labels
    if advice.more_pass_labels is None or advice.more_fail_labels is None:
        return None
    return advice.more_pass_labels + advice.more_fail_labels
