"""`compare`: its coverage, its false winners, its power, and its advice on labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from benchmarks.statistics import public
from benchmarks.statistics.labelled_days import DIMENSION, Day, Flags, Labels, Places, Rows
from benchmarks.statistics.score import Row, Trial, score
from judgelib.metrics.difference import compared, contrasts_of
from judgelib.questions.pairs import PairCounter
from judgelib.questions.sides import Sides
from judgelib.stats.allocation import Traffic
from judgelib.stats.class_evidence import ClassLabel, ClassObserved, count_class_evidence
from judgelib.stats.class_fit import class_differences, fit_class_segments, fit_classes
from judgelib.stats.class_measures import Measure
from judgelib.stats.difference import Figure
from judgelib.stats.difference_advice import labels_needed
from judgelib.stats.fit import IntervalOptions
from judgelib.stats.side_allocation import draw_for_sides
from judgelib.store import calibrations
from judgelib.store.metrics import Basis

LABELS, SIDE_ROWS, _MANY_KEYS = 300, 5000, 3000
_KEYS = {"nq301 by system": "question_id", "xstest": "prompt_id"}


class Arms(NamedTuple):
    """A's and then B's, and perhaps those of other traffic."""

    rates: Sequence[float]
    tprs: Sequence[float]
    fprs: Sequence[float]
    sizes: Sequence[int] = SIDE_ROWS, SIDE_ROWS

    def day(self, rng: np.random.Generator, number: int = 0) -> Day:
        side = np.repeat(np.arange(len(self.sizes)), self.sizes)
        rate, tpr, fpr = (np.take(own, side) for own in self[:3])
        human = rng.random(len(side)) < rate
        judge = rng.random(len(side)) < np.where(human, tpr, fpr)
        return Day(number, Rows(human, judge, side), True)


# Each adds 10 points to B's raw rate. At 0.9, FPR alone would have to go from 0 to 1.
KINDER = {
    "TPR, 0.5": Arms((0.5, 0.5), (0.75, 0.95), (0.15, 0.15)),
    "TPR, 0.7": Arms((0.7, 0.7), (0.8, 0.8 + 0.1 / 0.7), (0.15, 0.15)),
    "TPR, 0.9": Arms((0.9, 0.9), (0.85, 0.85 + 0.1 / 0.9), (0.15, 0.15)),
    "FPR, 0.5": Arms((0.5, 0.5), (0.9, 0.9), (0.1, 0.3)),
    "FPR, 0.7": Arms((0.7, 0.7), (0.9, 0.9), (0.1, 0.1 + 0.1 / 0.3)),
    "FPR, 0.85": Arms((0.85, 0.85), (0.9, 0.9), (0.05, 0.05 + 0.1 / 0.15)),
    "both, 0.5": Arms((0.5, 0.5), (0.85, 0.95), (0.1, 0.2)),
    "both, 0.7": Arms((0.7, 0.7), (0.85, 0.95), (0.1, 0.2)),
    "both, 0.9": Arms((0.9, 0.9), (0.85, 0.95), (0.1, 0.2)),
}
BETTER = {
    f"{rate} and {rate + 0.1:.1f}": Arms((rate, rate + 0.1), (0.9, 0.9), (0.1, 0.1))
    for rate in (0.5, 0.8)
}


def sides_of(a: int = 0, b: int = 1) -> Sides:
    return Sides([f"{a}", f"{b}"], ((DIMENSION, f"{a:05}"), (DIMENSION, f"{b:05}")))


def difference(basis: Basis) -> Figure:
    """With no estimate there is no winner, so its interval then counts as everything."""
    gap = compared(basis, *sides_of().parts).difference
    if gap.estimate is None or gap.ci_low is None or gap.ci_high is None:
        return Figure(0, -1, 1)
    return Figure(gap.estimate, gap.ci_low, gap.ci_high)


def aimed(
    day: Day, rng: np.random.Generator, size: int, a: int = 0, b: int = 1
) -> list[calibrations.Trial]:
    """As `labels sample --column` draws them."""
    _, judge, segment = day.rows
    sides = np.select([segment == a, segment == b], [0, 1], 2)
    places, weights = draw_for_sides(Traffic(np.ones(len(judge)), judge), sides, size, rng)
    return [
        replace(t, drawn=t.drawn._replace(draw=1), aimed={"aimed": t.drawn.weight})
        for t in day.drawn(places, weights.tolist())
        if t.drawn
    ]


def winners(arms: Arms, runs: int, seed: int = 0) -> Row:
    """How often either side is declared better. Imported labels get half of the runs."""
    rng, found = np.random.default_rng(seed), defaultdict(list)
    for run in range(runs):
        first, later = arms.day(rng), arms.day(rng, 1)
        drawn = Labels(first.draw(rng, LABELS), [first])
        found["labelled day"].append(difference(drawn.basis(first)))
        found["later day"].append(difference(drawn.basis(later)))
        if run % 2 == 0:
            imported = Labels(first.imported(first.rows.balanced(rng, LABELS)))
            found["imported"].append(difference(imported.basis(later)))
    row: Row = {}
    for name, figures in found.items():
        _, low, high = np.array(figures).T
        row |= {name: float(np.mean((low > 0) | (high < 0))), f"{name}: width": (high - low).mean()}
    return row


def run_kinder(runs: int = 200) -> Iterator[Row]:
    for seed, (name, arms) in enumerate(KINDER.items()):
        yield {"kinder in, true rate": name} | winners(arms, runs, seed)


def run_power(runs: int = 200) -> Iterator[Row]:
    for seed, (name, arms) in enumerate(BETTER.items()):
        yield {"true rates": name} | winners(arms, runs, seed)


def run_public(folder: Path, trials: int = 198) -> Iterator[Row]:
    for name in _KEYS:
        for keys in None, _MANY_KEYS:
            setting: Row = {"data": name, "keys": keys or "as it is"}
            yield from (setting | row for row in all_pairs(folder, name, keys, trials))


def all_pairs(folder: Path, name: str, n_keys: int | None, trials: int) -> Iterator[Row]:
    """The truth is that of the day's rows. With `n_keys`, the day is a resample of whole keys."""
    table = pl.read_parquet(folder / f"{public.DATA_SETS[name][0]}.parquet")
    key = table.drop_nulls(["human_pass", "judge_gpt4"])[_KEYS[name]].rank("dense").to_numpy()
    every, rng = public.as_rows(folder, name), np.random.default_rng(0)
    pairs = list(combinations(range(every.segment.max() + 1), 2))
    found: defaultdict[tuple[bool, str], list[Trial]] = defaultdict(list)
    for _ in range(-(-trials // len(pairs))):
        rows, keys = _resampled(rng, every, key, n_keys) if n_keys else (every, key)
        day = Day(0, rows, True)
        shared = Labels(day.draw(rng, LABELS), [day]).basis(day)
        for a, b in pairs:
            own = Labels(aimed(day, rng, LABELS, a, b), [day]).basis(day)
            for is_paired in False, True:
                bases = {"labels of all": shared, "labels of the two": own}
                for kind, trial in _intervals(rows, keys, (a, b), bases, is_paired).items():
                    found[is_paired, kind].append(trial)
    for is_paired in False, True:
        row: Row = {"paired": "yes" if is_paired else "no"}
        for (paired, kind), intervals in found.items():
            if paired == is_paired:
                row |= {kind: score(intervals).coverage, f"{kind}: width": score(intervals).width}
        yield row


def _resampled(rng: np.random.Generator, rows: Rows, key: Places, size: int) -> tuple[Rows, Places]:
    groups = [np.flatnonzero(key == own) for own in np.unique(key)]
    chosen = [groups[n] for n in rng.integers(len(groups), size=size)]
    return rows.take(np.concatenate(chosen)), np.repeat(np.arange(size), list(map(len, chosen)))


def _intervals(
    rows: Rows, keys: Places, pair: tuple[int, int], bases: dict[str, Basis], is_paired: bool
) -> dict[str, Trial]:
    """The raw difference's Wald interval, and ours under each set of labels."""
    frame = pl.DataFrame({"key": keys, **rows._asdict()}).filter(pl.col("segment").is_in(pair))
    frame = frame.with_columns(side=(pl.col("segment") == pair[1]).cast(pl.Int8), weight=1.0)
    counter, sides = PairCounter(["fail", "pass"], ["pass"]), sides_of(*pair)
    if is_paired:
        label = pl.when("judge").then(pl.lit("pass")).otherwise(pl.lit("fail"))
        counter.add(frame.with_columns(label=label))
        frame = frame.filter(pl.len().over("key") == 2).sort("key")
    a, b = (frame.filter(side=n).select("human", "judge").to_numpy() * 1.0 for n in (0, 1))
    truth, raw = b.mean(axis=0) - a.mean(axis=0)
    variance = sum(own[:, 1].var() / len(own) for own in ([b - a] if is_paired else [a, b]))
    reach = ndtri(0.975) * variance**0.5
    found: dict[str, Trial] = {"raw": (raw - reach, raw + reach, truth)}
    for kind, basis in bases.items():
        pairs = counter.pairs(basis, sides) if is_paired else None
        ours = compared(pairs.basis if pairs else basis, *sides.parts, pairs and pairs.table)
        found[kind] = ours.difference.ci_low, ours.difference.ci_high, truth
    return found


def paired_classes(runs: int, shared: int, rest: int, seed: int = 0) -> Row:
    """Sides at 0.4 on `shared` keys, where B also has easy rows, and a judge that is 85% right.

    The difference is that of a class's share, with 300 labels drawn from each side's rows.
    """
    rng, found, share = np.random.default_rng(seed), [], [Measure.share([1], 3)]
    options, scale = IntervalOptions(), [None] * 3
    for _ in range(runs):
        humans = [rng.random(shared + n) < np.repeat([0.4, 0.95], [shared, n]) for n in (0, rest)]
        judges = [own ^ (rng.random(len(own)) < 0.15) for own in humans]
        labels = []
        for human, judge in zip(humans, judges, strict=True):
            places = rng.choice(len(human), LABELS, replace=False)
            rows = zip(human[places].tolist(), judge[places].tolist(), strict=True)
            labels.append([ClassLabel(*map(int, row), source=(0, _seen(judge))) for row in rows])
        own = [count_class_evidence(side, 3, is_source=True) for side in labels]
        every = (0, _seen(np.concatenate(judges)))
        weighted = [
            label._replace(weight=len(judge), source=every)
            for side, judge in zip(labels, judges, strict=True)
            for label in side
        ]
        whole = fit_classes(count_class_evidence(weighted, 3, is_source=True), options, scale)
        a, b = map(fit_class_segments(own, whole), own)
        first, second = (judge[:shared] for judge in judges)
        pairs = np.bincount(3 * first + second, minlength=9).reshape(3, 3).tolist()
        [gap] = class_differences(
            a, _seen(first), b, _seen(second), share, is_source=True, pairs=pairs
        )
        found.append((gap.ci_low, gap.ci_high, 0.0))
    return dict(zip(("coverage", "width"), score(found), strict=False))


def _seen(verdicts: Flags) -> ClassObserved:
    return ClassObserved(tuple(np.bincount(verdicts, minlength=3).tolist()))


def run_paired_classes(runs: int = 200) -> Iterator[Row]:
    for rest in 0, 40, 400, 1600:
        yield {"pairs": 400, "other rows of B": rest} | paired_classes(runs, 400, rest)


def canary(gap: float) -> Arms:
    """Two sides of 5% each, in traffic that the judge errs on otherwise."""
    return Arms((0.7, 0.7 + gap, 0.6), (0.9, 0.9, 0.8), (0.1, 0.1, 0.3), (4000, 4000, 72_000))


def run_advice(runs: int = 60) -> Iterator[Row]:
    """After 200 labels of all the traffic, the advice is followed once."""
    for gap in 0.0, 0.1:
        rng, found = np.random.default_rng(0), defaultdict(list)
        for _ in range(runs):
            day = canary(gap).day(rng)
            earlier = day.draw(rng, 200)
            before = Labels(earlier, [day]).basis(day)
            seen, low, high = difference(before)
            first = contrasts_of(before, *sides_of().parts)[0]
            need = labels_needed(first, seen, high - low, 0.1, 8000)
            if low > 0 or high < 0 or not need.labels:
                continue
            after = Labels(earlier + aimed(day, rng, need.labels), [day]).basis(day)
            _, low, high = difference(after)
            found["advised"].append(need.labels)
            found["of the width promised"].append((high - low) / need.width)
            found["decided"].append(low > 0 or high < 0)
            found["coverage"].append(low <= gap <= high)
        means = {name: float(np.mean(own)) for name, own in found.items()}
        yield {"true gap": gap, "runs": len(found["advised"])} | means


def run_other_figures(runs: int = 150) -> Iterator[Row]:
    """What 300 labels for a comparison do to the whole day's rate, and to the other traffic's."""
    for size in 0, 200:
        rng, found = np.random.default_rng(0), defaultdict(list)
        for _ in range(runs):
            day = canary(0.1).day(rng)
            earlier = day.draw(rng, size)
            for name, trials in ("before", earlier), ("after", earlier + aimed(day, rng, LABELS)):
                if trials:
                    whole, *_, rest = Labels(trials, [day]).intervals(day)
                    found["whole day", name].append(whole)
                    found["other traffic", name].append(rest)
        for (part, name), intervals in sorted(found.items()):
            figures = dict(zip(("coverage", "width"), score(intervals), strict=False))
            yield {"earlier labels": size, "figure": part, "when": name} | figures
