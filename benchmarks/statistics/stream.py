"""The drawn stream through a real store: one labeller, three criteria, and failures read first.

Days are published once. Each run gives their rows new true labels, and starts with no human labels.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice, zip_longest
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import yaml
from numpy.typing import NDArray

import judgelib
from benchmarks.statistics.labelled_days import FIRST_DAY, Day, Flags, Labels, Places, Rows
from benchmarks.statistics.score import Row, Trial, score
from judgelib.alignment.criteria import resolve_criterion
from judgelib.alignment.judges import current_judge
from judgelib.engine.executors.placement import Placement
from judgelib.labelling.drawing.forecast import MORE_LABELS, Forecast
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labelling.drawing.stream import DrawnStream
from judgelib.labels.records import Item, LabelChange, Vote
from judgelib.labels.shared import SharedLabels
from judgelib.stats.allocation import Traffic, draw_rows, pass_share
from judgelib.store.calibrations import Trial as LabelledRow
from judgelib.testing import Simulator, verdict

ROWS, READ, TRACES, LABELLER = 2000, 300, 150, "annotator 1"
BINARY = ("fail", "pass")
RAW_RATES = {"a": 0.7, "b": 0.85, "c": 0.95}
KINDS: dict[str, dict[str, Any]] = {
    "binary": {"labels": list(BINARY)},
    "scale": {"labels": ["1", "2", "3", "4", "5"]},
    "classes": {"labels": ["x", "y", "z"]},
    "not applicable": {"labels": [*BINARY, "n/a"], "not_applicable": ["n/a"]},
}
_SHARES = {
    "binary": [0.2, 0.8],
    "scale": [0.05, 0.1, 0.2, 0.35, 0.3],
    "classes": [0.1, 0.3, 0.6],
    "not applicable": [0.15, 0.6, 0.25],
}
_PAGE, _TRUTHS, _TRUTHS_FOR_RIVALS = 25, 30, 5

Numbers = Mapping[str, NDArray[np.intp]]
"""By criterion, the number of each row's label."""
_Intervals = list[Trial]


class Project:
    """Published days, on which a simulated judge gave these verdicts."""

    def __init__(self, folder: Path, kinds: Mapping[str, str], verdicts: Numbers) -> None:
        self._folder, self.verdicts = folder, verdicts
        self._labels = {name: KINDS[kind]["labels"] for name, kind in kinds.items()}
        columns = {name: np.array(self._labels[name])[own] for name, own in verdicts.items()}
        rows = pl.DataFrame(columns).with_row_index("id").with_columns(pl.col("id").cast(str))
        days = [FIRST_DAY + timedelta(n // ROWS) for n in range(len(rows))]
        rows.with_columns(at=pl.Series(days)).write_parquet(folder / "logs.parquet")
        dated = zip(rows.to_dicts(), days, strict=True)
        self._items = [Item(row["id"], row, day) for row, day in dated]
        judge = {"rubric": "Repeat the first word."}
        self._settings: dict[str, Any] = {
            "logs": {"path": "logs.parquet", "id": "id", "time": "at"},
            "store": "store",
            "criteria": {
                name: judge | KINDS[kind] | {"input": f"{{{{ {name} }}}} {{{{ id }}}}"}
                for name, kind in kinds.items()
            },
        }
        with Simulator(lambda request: verdict(request.trace.split()[1])) as server:
            self._settings["endpoint"] = {"base_url": server.url, "model": "simulated-judge"}
            self.start(0)
            options = judgelib.Options(uncalibrated=True, placement=Placement(engine="local"))
            judgelib.backfill(self.config, days[0], days[-1], options)

    def start(self, seed: int) -> None:
        path = self._folder / "judgelib.yaml"
        path.write_text(yaml.safe_dump(self._settings | {"statistics": {"seed": seed}}))
        shutil.rmtree(self._folder / "store" / "labels", ignore_errors=True)
        self.config = judgelib.load_config(path)
        self._shared = SharedLabels(self.config)
        self._stream = DrawnStream(self.config, self._shared)

    def read(self, rows: Sequence[int], left: int) -> None:
        """A page at a time, until so many have been shown."""
        sightings = Sightings(self.config, self._shared)
        for start in range(0, len(rows) if left else 0, _PAGE):
            page = [self._items[row] for row in rows[start : start + _PAGE]]
            kept = zip(page, sightings.withheld(page), strict=True)
            shown = [item for item, is_withheld in kept if not is_withheld][:left]
            sightings.record(LABELLER, shown)
            if not (left := left - len(shown)):
                return

    def forecasts(self) -> list[Forecast]:
        return self._stream.forecasts()

    def label(self, truths: Numbers, count: int) -> None:
        while count:
            self._stream.top_up(LABELLER)
            with self._shared.open() as labels:
                traces = list(islice(self._stream.waiting(labels, LABELLER), count))
                votes = [
                    Vote(name, id_, LABELLER, self._labels[name][truths[name][int(id_)]], "", audit)
                    for trace in traces
                    for name, (audit, id_) in trace.links.items()
                ]
                labels.record(LabelChange(votes=votes))
            assert traces, self._stream.problem
            count -= len(traces)

    def trials(self, name: str) -> list[LabelledRow]:
        """The labels as a run would count them."""
        with self._shared.open() as labels:
            judge = current_judge(self.config, name)
            calibration = resolve_criterion(self.config, labels, name, judge).calibration
        return calibration.trials if calibration else []


def run(
    streams: int = 10, days: Sequence[int] = (1, 7), reads: Sequence[int] = (0, READ)
) -> Iterator[Row]:
    """The newest day's rates after 150 traces. Each stream is scored under 30 sets of truths."""
    for count in days:
        rng = np.random.default_rng(0)
        hardness = rng.normal(size=count * ROWS)
        scores = {name: rng.normal(size=count * ROWS) - 0.6 * hardness for name in RAW_RATES}
        passed = {n: own > np.quantile(own, 1 - RAW_RATES[n]) for n, own in scores.items()}
        with TemporaryDirectory() as folder:
            verdicts = {name: own.astype(np.intp) for name, own in passed.items()}
            project = Project(Path(folder), dict.fromkeys(passed, "binary"), verdicts)
            for read in reads:
                found: defaultdict[str, list[_Intervals]] = defaultdict(list)
                for seed in range(streams):
                    for name, intervals in _one_stream(project, seed, read, rng):
                        found[name].append(intervals)
                for name, every in found.items():
                    ours, own, plain, naive = (
                        score(filter(None, own)) for own in zip_longest(*every)
                    )
                    yield {
                        "days": count,
                        "failures read": read,
                        "raw rate": f"{RAW_RATES[name]}",
                        "coverage": ours.coverage,
                        "width": ours.width,
                        "of its own draw's": ours.width / own.width,
                        "of a random sample's": ours.width / plain.width,
                        "coverage, leaving read rows out": naive.coverage,
                    }


def _one_stream(
    project: Project, seed: int, read: int, rng: np.random.Generator
) -> Iterator[tuple[str, _Intervals]]:
    """The newest day's failures of one theme are read first, and most of them are false."""
    verdicts = project.verdicts
    count = len(verdicts["a"])
    in_theme, first = rng.random(count) < 0.25, count - ROWS
    failed = first + np.flatnonzero(~np.all(list(verdicts.values()), axis=0)[first:])
    order = failed[np.argsort(~in_theme[failed], stable=True)]
    project.start(seed)
    project.read(order.tolist(), read)
    project.label(verdicts, TRACES)  # which rows are drawn does not depend on their labels
    every, unread = np.arange(count), np.setdiff1d(np.arange(count), order[:read])
    for name, own in verdicts.items():
        passed, trials = own == 1, project.trials(name)
        for number in range(_TRUTHS):
            human = rng.random(count) < np.where(passed, 0.96, np.where(in_theme, 0.6, 0.1))
            rows = Rows(human, passed, np.zeros(count, np.intp))
            days = [Day(n, rows.take(day)) for n, day in enumerate(every.reshape(-1, ROWS))]
            ours = [replace(t, human=t.human and BINARY[int(human[int(t.id)])]) for t in trials]
            rivals = [(every, passed), (every, None), (unread, passed)]
            rivals = rivals if number < _TRUTHS_FOR_RIVALS else []
            labelled = [ours, *(_drawn(days, *rival, rng) for rival in rivals)]
            yield name, [Labels(some, days).intervals(days[-1])[0] for some in labelled]


def _drawn(
    days: Sequence[Day], among: Places, passed: Flags | None, rng: np.random.Generator
) -> list[LabelledRow]:
    """As `labels sample` would for one criterion or, with no verdicts, a simple random sample."""
    traffic = Traffic(
        np.ones(len(among)), np.ones(len(among), bool) if passed is None else passed[among]
    )
    share = None if passed is None else pass_share(traffic.passed.mean())
    places, weights = draw_rows(traffic, TRACES, share, rng)
    numbers, rows = np.divmod(among[places], ROWS)
    trials = (
        t
        for n, day in enumerate(days)
        for t in day.drawn(rows[numbers == n], weights[numbers == n].tolist())
    )
    return [replace(t, drawn=t.drawn and t.drawn._replace(draw=0)) for t in trials]


def run_forecast(runs: int = 20, sizes: Sequence[int] = (0, 50, 150)) -> Iterator[Row]:
    """Four criteria in one stream. Up to a quarter of true labels lie a step from the verdict."""
    rng = np.random.default_rng(0)
    kinds = {kind.replace(" ", "_"): kind for kind in KINDS}
    verdicts = {n: rng.choice(len(_SHARES[k]), ROWS, p=_SHARES[k]) for n, k in kinds.items()}
    found: defaultdict[tuple[str, int], list[Forecast]] = defaultdict(list)
    stops = sorted({*sizes, *(size + MORE_LABELS for size in sizes)})
    with TemporaryDirectory() as folder:
        project = Project(Path(folder), kinds, verdicts)
        for seed in range(runs):
            project.start(seed)
            steps = rng.choice([-1, 0, 1], (len(kinds), ROWS), p=[1 / 8, 3 / 4, 1 / 8])
            truths = {
                name: np.clip(own + step, 0, own.max())
                for (name, own), step in zip(verdicts.items(), steps, strict=True)
            }
            for stop, count in zip(stops, np.diff([0, *stops]).tolist(), strict=True):
                project.label(truths, count)
                for own in project.forecasts():
                    found[own.criterion, stop].append(own)
    for name, kind in kinds.items():
        for size in sizes:
            told = [own.width_after or 0 for own in found[name, size]]
            got = [(own.high or 0) - (own.low or 0) for own in found[name, size + MORE_LABELS]]
            yield {
                "labels": kind,
                "so far": size,
                "forecast": fmean(told),
                "width after 50 more": fmean(got),
                "mean error": fmean(abs(a / b - 1) for a, b in zip(told, got, strict=True)),
            }
