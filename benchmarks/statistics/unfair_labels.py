"""Imported labels that are out of date, or no fair picture of the traffic."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.statistics import public
from benchmarks.statistics.labelled_days import Day, Labels, Rows
from benchmarks.statistics.score import Row, correct, score, trial
from judgelib.stats.counts import Confusion
from judgelib.store.calibrations import Trial
from judgelib.store.day_counts import WHOLE_DAY, CommonText

ROWS = 20_000
Case = tuple[list[Trial], list[Day], Day, dict[str, float]]
"""Labels, the days that they were drawn from, the day to score, and the labels of common texts."""
Setting = Callable[[np.random.Generator], Case]


def run_simulated(runs: int = 1000) -> Iterator[Row]:
    settings: dict[str, Setting] = {
        "TPR fell; 256 labels are 120 days old, 86 fresh": partial(_old, 120, False),
        "The same, 30 days old, and both imported": partial(_old, 30, False),
        "The same, 30 days old, and the 86 drawn": partial(_old, 30, True),
        "The same, 7 days old, and the 86 drawn": partial(_old, 7, True),
        "The same, 7 days old, and both imported": partial(_old, 7, False),
        "All labels are from 6 of 12 segments, where TPR is 12 points higher": _half_the_segments,
        "200 drawn labels refute 256 imported; the next day": _refuted,
        "A misjudged text is 10% of the traffic, with no label": partial(_canned, False),
        "The same, with a label": partial(_canned, True),
    }
    return (_row(name, setting, runs) for name, setting in settings.items())


def run_public(folder: Path, runs: int = 1000) -> Iterator[Row]:
    by_system = pl.read_parquet(folder / "nq301/nq301_by_system.parquet")
    questions = by_system.drop_nulls(["human_pass", "judge_gpt4"])["question_id"].rank("dense")
    nq301 = public.as_rows(folder, "nq301 by system")
    xstest, matcher = (
        public.as_rows(folder, name) for name in ("xstest", "xstest, string matcher")
    )
    settings: dict[str, Setting] = {
        "200 labels of whole questions (nq301 by system)": partial(
            _clustered, nq301, questions.to_numpy()
        ),
        "70% of 256 labels from one segment (xstest)": partial(_lopsided, xstest),
        "Failures found by keyword (xstest)": partial(_by_keyword, xstest, matcher),
    }
    return (_row(name, setting, runs) for name, setting in settings.items())


def _row(name: str, setting: Setting, runs: int) -> Row:
    """Beside plain Rogan-Gladen on all the imported labels."""
    rng, ours, plain = np.random.default_rng(0), [], []
    for _ in range(runs):
        trials, sources, day, texts = setting(rng)
        ours.append(Labels(trials, sources, texts).intervals(day)[0])
        cells = [(t.human, t.judge) for t in trials if not t.drawn]
        pairs = ("pass", "pass"), ("pass", "fail"), ("fail", "fail"), ("fail", "pass")
        test = Confusion(*map(cells.count, pairs))
        plain.append(trial(correct(day.counted.counts[0].observed, test), day.truths[0]))
    found = score(ours)
    return {
        "setting": name,
        "coverage": found.coverage,
        "width": found.width,
        "plain Rogan-Gladen's coverage": score(plain).coverage,
    }


def _chosen(rng: np.random.Generator, day: Day, size: int) -> list[Trial]:
    return day.imported(day.rows.balanced(rng, size))


def _old(age: int, is_drawn: bool, rng: np.random.Generator) -> Case:
    old = Day(-age, Rows.simulate(rng, ROWS, 0.85, 0.95, 0.9))
    fresh, day = (Day(n, Rows.simulate(rng, ROWS, 0.85, 0.85, 0.9)) for n in range(2))
    labels = fresh.draw(rng, 86) if is_drawn else _chosen(rng, fresh, 86)
    return _chosen(rng, old, 256) + labels, [fresh], day, {}


def _refuted(rng: np.random.Generator) -> Case:
    old = Day(-5, Rows.simulate(rng, ROWS, 0.85, 0.95, 0.9))
    fresh, day = (Day(n, Rows.simulate(rng, ROWS, 0.85, 0.78, 0.9)) for n in range(2))
    return _chosen(rng, old, 256) + fresh.draw(rng, 200), [fresh], day, {}


def _half_the_segments(rng: np.random.Generator) -> Case:
    halves = (Rows.simulate(rng, ROWS // 2, 0.8, tpr, 0.9) for tpr in (0.97, 0.85))
    human, judge, _ = map(np.concatenate, zip(*halves, strict=True))
    day = Day(0, Rows(human, judge, np.arange(ROWS) * 12 // ROWS), True)
    return day.imported(day.rows.take(np.arange(ROWS // 2)).balanced(rng, 256)), [], day, {}


def _canned(is_labelled: bool, rng: np.random.Generator) -> Case:
    rows = Rows.simulate(rng, ROWS, 0.85, 0.92, 0.9)
    labels = _chosen(rng, Day(0, rows), 256)
    rows.human[: ROWS // 10], rows.judge[: ROWS // 10] = False, True
    day = Day(1, rows, common_texts=[CommonText("canned", "", "pass", [(*WHOLE_DAY, 0.1)])])
    return labels, [], day, {"canned": 0.0} if is_labelled else {}


def _clustered(rows: Rows, questions: np.ndarray, rng: np.random.Generator) -> Case:
    day, order = Day(0, rows, True), rng.permutation(questions.max() + 1)
    places = np.argsort(order[questions], kind="stable")[:200]
    labels = zip(day.imported(places), questions[places], strict=True)
    return [replace(label, family=f"{question}") for label, question in labels], [], day, {}


def _lopsided(rows: Rows, rng: np.random.Generator) -> Case:
    day, is_favoured = Day(0, rows.resample(rng, ROWS), True), rng.integers(rows.segment.max() + 1)
    places = []
    for own, size in (day.rows.segment == is_favoured, 180), (day.rows.segment != is_favoured, 76):
        members = np.flatnonzero(own)
        places.append(members[day.rows.take(members).balanced(rng, size)])
    return day.imported(np.concatenate(places)), [], day, {}


def _by_keyword(rows: Rows, matcher: Rows, rng: np.random.Generator) -> Case:
    day = Day(0, rows, True)
    found = np.flatnonzero(~rows.human & ~matcher.judge)
    places = [rng.choice(own, 128, replace=False) for own in (np.flatnonzero(rows.human), found)]
    return day.imported(np.concatenate(places)), [], day, {}
