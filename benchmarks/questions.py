"""`rate`, `compare`, `why` and `failures` on a month of large days."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import polars as pl
import polars_hash

import judgelib
from benchmarks.harness import DAY, Bench, bench, generate, measure, show

DAYS, ROWS, COLUMNS, TEXTS = 30, 1_000_000, 30, 3000
FIRST = DAY - timedelta(DAYS - 1)


def publish_days(b: Bench, days: int, rows: int) -> None:
    """Ids are random, 32 characters long. Texts repeat, so that judging them is quick."""
    texts, number = generate(TEXTS, size=200)["text"], pl.int_range(rows)
    for age in range(days):
        day = DAY - timedelta(age)
        row = number + age * rows
        columns = {
            f"c{n}": pl.format("value {}", row.hash(n).hash() % (2 + n)) for n in range(COLUMNS - 1)
        }
        pl.select(
            id=polars_hash.concat_str(row.cast(pl.String)).nchash.md5(),
            at=pl.lit(day).cast(pl.Datetime("us", "UTC")) + pl.duration(milliseconds=number),
            text=pl.lit(texts).gather(row.hash(98) % TEXTS),
            product=pl.format("product {}", row.hash(99) % 5),
            **columns,
        ).write_parquet(b.logs / f"{day}.parquet")
    b.configure()
    local = judgelib.Options(placement=judgelib.Placement(engine="local"))
    judgelib.backfill(judgelib.load_config(b.path), DAY - timedelta(days - 1), DAY, local)


def questions() -> None:
    """Each through the command, and then as a function in a process that has its imports."""
    for rows in 10_000, ROWS:
        with bench() as b:
            publish_days(b, DAYS, rows)
            time_questions(b, f"{DAYS} days of {rows:,} rows")


def time_questions(b: Bench, size: str) -> None:
    config, month = judgelib.load_config(b.path), ["--from", FIRST, "--to", DAY]
    rate, out = partial(judgelib.rate, config, FIRST, DAY), b.folder / "failures.parquet"
    sides = ["--column", "c0", "--a", "value 0", "--b", "value 1"]
    cases: dict[str, tuple[list[object], Callable[[], object]]] = {
        "`rate` on a stored segment": (
            b.command("rate", *month, "--by", "product"),
            partial(rate, by=["product"]),
        ),
        "`rate` on another column": (
            b.command("rate", *month, "--by", "c5"),
            partial(rate, by=["c5"]),
        ),
        "`compare` on another column": (
            b.command("compare", *month, *sides),
            partial(judgelib.compare, config, FIRST, DAY, column="c0", a="value 0", b="value 1"),
        ),
        "`why` on one day": (b.command("why", "--date", DAY), partial(judgelib.why, config, DAY)),
        "`failures` of one day": (
            b.command("failures", "--date", DAY, "--out", out, "--overwrite"),
            partial(judgelib.failures, config, DAY, out, overwrite=True),
        ),
    }
    for name, (command, function) in cases.items():
        seconds, megabytes = measure(command).seconds, measure(command, memory=True).megabytes
        started = time.perf_counter()
        function()
        inside = time.perf_counter() - started
        show(f"{size}: {name}", f"{seconds:.1f} s, {megabytes:,.0f} MB; from Python {inside:.1f} s")
