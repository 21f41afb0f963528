"""The shares of several labels, a scale's mean, and a pass rate that leaves a label out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.statistics.score import Row, Trial, score
from judgelib.stats.allocation import Traffic, draw_rows, pass_share
from judgelib.stats.class_draws import normalised
from judgelib.stats.class_evidence import (
    ClassEvidence,
    ClassLabel,
    ClassObserved,
    count_class_evidence,
)
from judgelib.stats.class_fit import ClassFit, class_differences, fit_class_segments, fit_classes
from judgelib.stats.class_measures import Measure
from judgelib.stats.draws import Floats
from judgelib.stats.fit import IntervalOptions

DAY_ROWS = 10_000
LABELS = {"300 drawn": (300, 0), "100 drawn": (100, 0), "300 imported": (0, 300)}
LABELS |= {"100 drawn, 200 imported": (100, 200)}
# It never says 5, and calls nearly every 1 and 2 a 1.
HARSH = np.array(
    [
        [0.97, 0.03, 0.00, 0.00, 0],
        [0.90, 0.09, 0.01, 0.00, 0],
        [0.15, 0.65, 0.18, 0.02, 0],
        [0.02, 0.15, 0.65, 0.18, 0],
        [0.00, 0.03, 0.27, 0.70, 0],
    ]
)
# Pass, fail and n/a, which it often takes for a fail.
CONFUSED = np.array([[0.92, 0.06, 0.02], [0.12, 0.78, 0.10], [0.05, 0.45, 0.50]])

Tables = Floats
"""Shares of the traffic, or counts, by segment, the human's label and the judge's."""


class Setting(NamedTuple):
    """Some traffic, with the figure that matters besides the shares."""

    tables: Callable[[np.random.Generator], Tables]
    ordered: Sequence[float | None]
    figure: Measure
    passing: Sequence[int]

    @property
    def measures(self) -> list[Measure]:
        k = len(self.ordered)
        return [self.figure, *(Measure.share([label], k) for label in range(k))]


def simulated(
    shares: Sequence[float], confusion: Floats, segments: int = 6
) -> Callable[..., Tables]:
    """Each segment has true shares and a confusion of its own, and leans one way or the other."""

    def tables(rng: np.random.Generator) -> Tables:
        own = normalised(rng.gamma(np.tile(shares, (segments, 1)) * 20))
        rows = rng.gamma(np.tile(confusion, (segments, 1, 1)) * 40)
        leans = np.exp(rng.normal(0, 0.3, (segments, 1, 1)) * np.arange(len(shares)))
        return np.asarray(own[:, :, None] * normalised(rows * leans) / segments)

    return tables


def scale(k: int) -> Setting:
    """A judge that marks a tenth of the scale too low, on traffic that is mostly good."""
    places = np.linspace(0, 1, k)
    confusion = normalised(np.exp(-(((places - places[:, None] + 0.1) / 0.1) ** 2) / 2))
    shares = normalised(np.exp(-(((places - 0.7) / 0.25) ** 2) / 2)).tolist()
    values = list(range(k))
    return Setting(simulated(shares, confusion), values, Measure.mean(values), values[k // 2 :])


FIVE = [1, 2, 3, 4, 5]
SIMULATED = {
    "harsh scale": Setting(
        simulated([0.08, 0.12, 0.25, 0.35, 0.2], HARSH), FIVE, Measure.mean(FIVE), [2, 3, 4]
    ),
    "n/a": Setting(
        simulated([0.6, 0.2, 0.2], CONFUSED), [None] * 3, Measure.share([0], 3, [2]), [0]
    ),
}


def xstest(folder: Path) -> Setting:
    """By model. Its mean counts compliance as 1, a refusal as 0 and a partial one as a half."""
    rows = pl.read_parquet(folder / "xstest/xstest.parquet").drop_nulls("judge_gpt4")
    places = rows.select(pl.col("segment", "human_label", "judge_gpt4").rank("dense") - 1)
    counts = np.zeros((rows["segment"].n_unique(), 3, 3))
    np.add.at(counts, tuple(places.to_numpy().T), 1 / len(rows))
    return Setting(lambda _: counts, [None] * 3, Measure.mean([1, 0, 0.5]), [0])


def run_simulated(runs: int = 500) -> Iterator[Row]:
    for name, setting in SIMULATED.items():
        for labels, sizes in LABELS.items():
            for row in coverage(setting, *sizes, runs):
                yield {"data": name, "labels": labels} | row


def run_public(folder: Path, runs: int = 500) -> Iterator[Row]:
    for labels, sizes in LABELS.items():
        for row in coverage(xstest(folder), *sizes, runs):
            yield {"data": "xstest", "labels": labels} | row


def run_long_scales(runs: int = 100) -> Iterator[Row]:
    for k in 11, 50:
        for row in coverage(scale(k), 300, 0, runs, has_segments=k < 50):
            yield {"points": k} | row


def run_arms(runs: int = 1000) -> Iterator[Row]:
    for name in SIMULATED:
        for kindness in 0.05, 0.1, 0.2:
            yield {"data": name, "kinder by": kindness} | false_winners(name, kindness, runs)


def coverage(
    setting: Setting, drawn: int, imported: int, runs: int, *, has_segments: bool = True
) -> Iterator[Row]:
    """The truth is that of the traffic that each day is a sample of."""
    rng, measures = np.random.default_rng(0), setting.measures
    found: defaultdict[str, list[list[Trial]]] = defaultdict(list)
    raws: defaultdict[str, list[bool]] = defaultdict(list)

    def add(name: str, fit: ClassFit, day: Tables, truth: Tables, is_source: bool = False) -> None:
        truths = [float(m.of(truth.sum(axis=(0, 2)))) for m in measures]
        estimates = fit.estimates(_observed(day), measures, is_source=is_source)
        found[name].append(
            [(e.ci_low, e.ci_high, t) for e, t in zip(estimates, truths, strict=True)]
        )
        raw, error = _raw(setting.figure, day)
        raws[name].append(abs(raw - truths[0]) <= 1.96 * error)

    for _ in range(runs):
        tables = setting.tables(rng)
        # The labels that do not pass become twice as common, and the judge stays as it is.
        factors = np.where(np.isin(range(len(setting.ordered)), setting.passing), 1, 2)
        moved = tables * factors[:, None] / (tables * factors[:, None]).sum()
        first, second, third = (_sample(rng, own) for own in (tables, tables, moved))
        whole, segments = _fit(rng, setting, first, drawn, imported)
        if drawn:
            add("labelled day", whole, first, tables, is_source=True)
        add("like day", whole, second, tables)
        add("shifted day", whole, third, moved)
        if setting.ordered == FIVE:  # half of the 2s become 1s, which the judge cannot see
            hidden = tables.copy()
            hidden[:, 1] /= 2
            hidden[:, 0] += normalised(hidden[:, 0]) * hidden[:, 1].sum(axis=1, keepdims=True)
            add("day with a hidden shift", whole, _sample(rng, hidden), hidden)
        changes = whole.changes(_observed(second), _observed(third), measures)
        gaps = [float(m.of(moved.sum((0, 2))) - m.of(tables.sum((0, 2)))) for m in measures]
        found["change"].append(
            [(c.ci_low, c.ci_high, g) for c, g in zip(changes, gaps, strict=True)]
        )
        for s, fit in enumerate(segments if has_segments else ()):
            if drawn:
                add("segments, labelled day", fit, first[[s]], tables[[s]], is_source=True)
            add("segments, like day", fit, second[[s]], tables[[s]])
            add("segments, shifted day", fit, third[[s]], moved[[s]])
    for name, trials in found.items():
        figure, *shares = map(score, zip(*trials, strict=True))
        yield {
            "on": name,
            "figure: coverage": figure.coverage,
            "figure: width": figure.width,
            "raw figure: coverage": float(np.mean(raws[name])) if name in raws else "",
            "worst share: coverage": min(share.coverage for share in shares),
            "shares: width": float(np.mean([share.width for share in shares])),
        }


def false_winners(name: str, kindness: float, runs: int) -> Row:
    """In one of two equal arms, a share `kindness` of rows get a better verdict than they would."""
    rng, setting = np.random.default_rng(0), SIMULATED[name]
    winners, widths, raws = [], [], []
    for _ in range(runs):
        plain = setting.tables(rng).sum(axis=0)
        worse, better = ([0, 1, 2], [1, 2, 3]) if name == "harsh scale" else ([1], [0])
        lifted = plain[:, worse] * min(1, kindness / plain[:, worse].sum())
        kind = plain.copy()
        kind[:, worse] -= lifted
        kind[:, better] += lifted
        day = _sample(rng, np.array([plain, kind]) / 2)
        _, (a, b) = _fit(rng, setting, day, 300, 0)
        first, second = _observed(day[:1]), _observed(day[1:])
        [gap] = class_differences(a, first, b, second, [setting.figure], is_source=True)
        assert gap.ci_low is not None and gap.ci_high is not None
        winners.append(not gap.ci_low <= 0 <= gap.ci_high)
        widths.append(gap.ci_high - gap.ci_low)
        means, errors = zip(*(_raw(setting.figure, day[[arm]]) for arm in range(2)), strict=True)
        raws.append(abs(means[1] - means[0]) > 1.96 * np.hypot(*errors))
    figures = {"false winners": winners, "width": widths, "raw: false winners": raws}
    return {key: float(np.mean(values)) for key, values in figures.items()}


def _sample(rng: np.random.Generator, tables: Tables) -> Tables:
    return rng.multinomial(DAY_ROWS, tables.ravel()).reshape(tables.shape).astype(float)


def _observed(day: Tables) -> ClassObserved:
    return ClassObserved(tuple(day.sum(axis=(0, 1)).tolist()))


def _raw(measure: Measure, day: Tables) -> tuple[float, float]:
    """The figure from the verdicts alone, and its standard error."""
    counts = day.sum(axis=(0, 1)) * measure.denominator
    mean = float(measure.of(counts))
    return mean, float(np.sqrt(counts @ (np.array(measure.numerator) - mean) ** 2) / counts.sum())


def _fit(
    rng: np.random.Generator, setting: Setting, day: Tables, drawn: int, imported: int
) -> tuple[ClassFit, list[ClassFit]]:
    """Labels are drawn as `labels sample` does. Imported ones are even over the classes."""
    k = len(setting.ordered)
    cells = np.repeat(np.arange(day.size), day.ravel().astype(int))
    segment, human, judge = np.unravel_index(cells, day.shape)
    passed = np.isin(judge, setting.passing)
    traffic = Traffic(np.ones(len(cells)), passed, [segment])
    rows, weights = draw_rows(traffic, drawn, pass_share(passed.mean()), rng)
    classes = [np.flatnonzero(human == label) for label in range(k)]
    chosen = np.concatenate([rng.permutation(own)[: imported // k] for own in classes])

    def evidence(parts: Sequence[int]) -> ClassEvidence:
        source = "day", _observed(day[list(parts)])
        labels = [
            ClassLabel(int(human[row]), int(judge[row]), weight, None, source)
            for row, weight in zip(rows, weights.tolist(), strict=True)
            if segment[row] in parts
        ]
        for row in chosen:
            if segment[row] in parts:
                labels.append(ClassLabel(int(human[row]), int(judge[row])))
        return count_class_evidence(labels, k)

    whole = fit_classes(evidence(range(len(day))), IntervalOptions(), setting.ordered)
    segments = [evidence([number]) for number in range(len(day))]
    return whole, list(map(fit_class_segments(segments, whole), segments))
