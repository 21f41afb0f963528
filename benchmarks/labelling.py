"""How fast an import, a cached `align` and draws are, in a store with many generated labels.

python -m benchmarks.labelling [--labels 10000]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import yaml

from benchmarks.endpoint import simulator_process
from benchmarks.harness import DAY
from benchmarks.harness import measure as run_command

JUDGELIB = str(Path(sys.executable).with_name("judgelib"))
DAYS = 7


def write_project(folder: Path, url: str, labels: int) -> None:
    """Traces of about 1 KB. The simulator's verdicts are unrelated, so a third disagree."""
    generator = random.Random(0)
    ids = [f"t{number}" for number in range(2 * labels)]
    texts = [generator.randbytes(450).hex(" ", 3) for _ in ids]
    days = [DAY - timedelta(number % DAYS) for number in range(len(ids))]
    pl.DataFrame({"id": ids, "day": days, "text": texts}).write_parquet(folder / "logs.parquet")
    given = generator.choices(["pass", "fail"], [4, 1], k=labels)
    pl.DataFrame({"id": ids[:labels], "label": given}).write_csv(folder / "labels.csv")
    config = {
        "logs": {"path": "logs.parquet", "id": "id", "time": "day"},
        "store": "store",
        "endpoint": {"base_url": url, "model": "simulated-judge"},
        "criteria": {"correct": {"rubric": "Pass a right answer.", "input": "{{ text }}"}},
    }
    (folder / "judge.yaml").write_text(yaml.safe_dump(config))


def near_the_judge(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Generated labels, on which the simulated judge errs about as often as on the harness's."""
    is_wrong = pl.int_range(pl.len()) % pl.when(label="pass").then(40).otherwise(3) == 0
    other = pl.col("label").replace({"pass": "fail", "fail": "pass"})
    return verdicts.with_columns(
        judge="label", label=pl.when(is_wrong).then(other).otherwise("label")
    )


def drawn_commands(config: Path, first: date) -> Iterator[tuple[str, list[object]]]:
    """Names and arguments, for days that are published. The sheet is filled in between two."""
    sheet, days = config.with_name("drawn.csv"), ["--from", first, "--to", DAY]
    options = [*days, "--size", 300, "--out", sheet]
    yield "labels sample, a period", ["labels", "sample", config, *options]
    verdicts = pl.scan_parquet(config.parent / "store/verdicts/*/*.parquet").select("id", "label")
    rows = pl.scan_csv(sheet).drop("label").join(verdicts, "id", maintain_order="left").collect()
    near_the_judge(rows).drop("judge").write_csv(sheet)
    yield "labels import, drawn", ["labels", "import", config, sheet]
    yield "run, new drawn labels", ["run", config, "--date", DAY]
    yield "run, drawn labels", ["run", config, "--date", DAY]
    yield "labels retire", ["labels", "retire", config, "--before", first + (DAY - first) / 2]


def measure(folder: Path) -> dict[str, list[float]]:
    config, timings = folder / "judge.yaml", {}

    def timed(name: str, action: Callable[..., object], *arguments: object, **options: object):
        start = time.perf_counter()
        result = action(*arguments, **options)
        timings.setdefault(name, []).append(1000 * (time.perf_counter() - start))
        return result

    def judgelib(*arguments: object) -> None:
        run_command([JUDGELIB, *arguments])

    timed("labels import", judgelib, "labels", "import", config, folder / "labels.csv")
    judgelib("align", config)
    for _ in range(3):
        timed("cached align", judgelib, "align", config)
    first = DAY - timedelta(DAYS - 1)
    judgelib("backfill", config, "--from", first, "--to", DAY, "--uncalibrated", "--yes")
    for name, arguments in drawn_commands(config, first):
        timed(name, judgelib, *arguments)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, simulator_process() as url:
        write_project(Path(folder), url, options.labels)
        timings = measure(Path(folder))
    print(f"{options.labels:,} labels; in ms")
    print(f"{'':24}{'times':>8}{'median':>8}{'95th':>8}{'worst':>8}")
    for name, times in timings.items():
        figures = statistics.median(times), sorted(times)[int(0.95 * len(times))], max(times)
        print(f"{name:24}{len(times):8}{''.join(f'{figure:8.0f}' for figure in figures)}")


if __name__ == "__main__":
    main()
