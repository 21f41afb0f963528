"""Every command, public function and route, in a small project and in a large one."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from statistics import median
from typing import NamedTuple

import polars as pl

import judgelib
from benchmarks.batch_service import BatchService
from benchmarks.harness import DAY, JUDGELIB, Bench, bench, measure, show, simulated_judge
from benchmarks.labelling import drawn_commands, near_the_judge

Step = tuple[str, Callable[[], object]]
_ONCE = ("labels import", "labels sample", "labels retire", "run, new", "sample_audit")


class Size(NamedTuple):
    rows: int  # on the last day
    days: int  # before it, of 200 rows each
    labels: int


SIZES = Size(500, 6, 200), Size(1_000_000, 364, 10_000)


def interfaces() -> None:
    """The median of three, after a first run that fills the cache. Some can run only once."""
    seconds: dict[str, list[float]] = defaultdict(list)
    for size in SIZES:
        with bench() as b:
            _fill(b, size)
            for interface in _commands, _functions:
                for name, step in interface(b, size):
                    times = [_timed(step) for _ in range(1 if name.startswith(_ONCE) else 4)]
                    seconds[f"{interface.__name__[1:-1]} {name}"].append(median(times[-3:]))
    for name, (small, large) in seconds.items():
        show(name, f"{small:.3f} s small, {large:.3f} s large")


def batch() -> None:
    """The Batch API, against a simulated service that ends a batch at the second look."""
    for rows in 500, 100_000:
        with bench(routes=BatchService(simulated_judge)) as b:
            b.write(rows)
            b.configure()
            before = os.times()
            seconds = b.run("--batch").seconds
            cpu = sum(os.times()[2:4]) - sum(before[2:4])
            show(f"--batch, {rows:,} rows", f"{seconds:.1f} s, with {cpu:.1f} s of our CPU")


def _timed(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def _fill(b: Bench, size: Size) -> None:
    b.write(size.rows, per_file=100_000)
    for back in range(1, size.days + 1):
        b.write(200, day=DAY - timedelta(back))
    b.configure()
    measure(b.command("backfill", "--from", DAY - timedelta(size.days), "--to", DAY, "--yes"))
    verdicts = pl.read_parquet(b.folder / f"store/verdicts/dt={DAY}/good.parquet")
    verdicts.select("id", "reasoning", judge="label").write_csv(b.folder / "verdicts.csv")
    labelled = near_the_judge(verdicts.sample(size.labels, seed=0).select("id", "label"))
    labelled.write_csv(b.folder / "test.csv")
    labelled.drop("judge").write_csv(b.folder / "more.csv")


def _commands(b: Bench, size: Size) -> Iterator[Step]:
    day, days = ("--date", DAY), ("--from", DAY - timedelta(size.days), "--to", DAY)
    with_config = {
        "labels import": [b.folder / "more.csv"],
        "labels status": [],
        "labels export": [b.folder / "out.csv", "--force"],
        "align": [],
        "calibrate": [],
        "plan": day,
        "backfill": [*days, "--yes"],
        "backfill --shadow": [*days, "--yes"],
        "run": day,
        "nightly": day,
        "drift": [],
        "labels sample": [*day, "--out", b.folder / "audit.csv"],
        "explain": day,
        "report": ["--out", b.folder / "report.html"],
        "store size": [],
        "store prune": ["--dry-run"],
    }
    for name, options in with_config.items():
        yield name, partial(measure, b.command(name, *options))
    for name, arguments in drawn_commands(b.path, DAY - timedelta(size.days)):
        yield name, partial(measure, [*JUDGELIB, *arguments])
    for verdicts in "verdicts.csv", f"store/verdicts/dt={DAY}/good.parquet":
        files = "--test", b.folder / "test.csv", "--verdicts", b.folder / verdicts
        yield (
            f"estimate, {verdicts.split('.')[-1]}",
            partial(measure, [*JUDGELIB, "estimate", *files]),
        )
    few_shot = b.path.with_stem("few-shot")
    few_shot.write_text(b.path.read_text().replace("  good:\n", "  good:\n    few_shot: {}\n"))
    yield "labels examples", partial(measure, [*JUDGELIB, "labels", "examples", few_shot])
    yield "schema", partial(measure, [*JUDGELIB, "schema", "--dialect", "duckdb"])
    yield "init", lambda: measure([*JUDGELIB, "init", b.logs, "--out", _new_name(b)])


def _functions(b: Bench, size: Size) -> Iterator[Step]:
    config = judgelib.load_config(b.path)
    counts = {"passed": 0.8 * size.rows, "judged": size.rows, "tp": 46, "fn": 4, "tn": 44, "fp": 6}
    segments = pl.DataFrame({"segment": map(str, range(size.labels))}).with_columns(**counts)
    steps = [
        partial(judgelib.load_config, b.path),
        partial(judgelib.estimate_rate, **counts),
        partial(judgelib.estimate_segments, segments),
        partial(judgelib.import_labels, config, b.folder / "more.csv"),
        partial(judgelib.label_status, config),
        partial(judgelib.export_labels, config, b.folder / "out.csv", overwrite=True),
        partial(judgelib.align, config),
        partial(judgelib.calibrate, config),
        partial(judgelib.plan, config, DAY),
        partial(judgelib.backfill, config, DAY - timedelta(size.days), DAY),
        partial(judgelib.run, config, DAY),
        partial(judgelib.check_drift, config),
        partial(judgelib.sample_audit, config, DAY, b.folder / "audit.csv", overwrite=True),
        partial(judgelib.retire_labels, config, DAY - timedelta(size.days)),
        partial(judgelib.explain, config, DAY),
        partial(judgelib.read_metrics, config),
        partial(judgelib.write_report, config, b.folder / "report.html"),
    ]
    yield from ((step.func.__name__, step) for step in steps)
    yield "init", lambda: judgelib.init(b.logs, _new_name(b))


def _new_name(b: Bench) -> os.PathLike[str]:
    return b.folder / f"{time.time_ns()}.yaml"
