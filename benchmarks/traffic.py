"""What `logs.where` and `logs.group` cost."""

from statistics import median

import polars as pl

from benchmarks.harness import RUBRIC, bench, generate, show
from benchmarks.throughput import REPEATS

_NUMBER = pl.col("id").str.extract(r"(\d+)$").cast(int)
_SPANS, _OPEN_TRACES, _FILE_ROWS = 8, 1000, 100_000
_EVERY_ROW = "{{ text }}{% for r in (rows | default([]))[1:] %}\n{{ r.text }}{% endfor %}"


def filters(rows: int = 1_000_000) -> None:
    """A cached day, whole and with a filter that keeps 1% of it: spread evenly, or together."""
    with bench() as b:
        marks = {"spread": _NUMBER % 100 == 0, "together": rows // 100 > _NUMBER}
        envs = {
            n: pl.when(m).then(pl.lit("prod")).otherwise(pl.lit("dev")) for n, m in marks.items()
        }
        b.write(rows, per_file=_FILE_ROWS, change=lambda some: some.with_columns(**envs))
        b.configure()
        b.run()
        seconds: dict[str | None, list[float]] = {None: [], "spread": [], "together": []}
        for column, times in seconds.items():
            b.configure(logs={"where": column and f"{column} = 'prod'"})
            for _ in range(REPEATS):
                next(b.logs.iterdir()).touch()
                result = b.run("--replace")
                kept = result.record["days"][0]["n_rows"]
                assert (result.record["calls"], kept) == (0, rows // (100 if column else 1))
                times.append(result.seconds)
    whole = median(seconds.pop(None))
    parts = (f"{n} {median(s):.2f} s, {median(s) / whole:.2f}x" for n, s in seconds.items())
    show(f"1% of {rows:,} cached rows", f"whole {whole:.2f} s; {'; '.join(parts)}")


def traces() -> None:
    """Spans of 700 bytes, eight to a trace: in the order of time, or scattered over all files."""
    for spans, is_scattered, sample in (
        (1_000_000, False, "auto"),
        (10_000_000, False, "auto"),
        (1_000_000, False, "all"),
        (1_000_000, True, "all"),
    ):
        with bench() as b:
            b.configure(
                logs={"group": {"order_by": "step"}},
                criteria={"good": {"rubric": RUBRIC, "input": _EVERY_ROW}},
                sample=sample,
            )
            width = spans // _SPANS if is_scattered else _OPEN_TRACES
            trace = _NUMBER // (width * _SPANS) * width + _NUMBER % width
            for start in range(0, spans, _FILE_ROWS):
                rows = generate(_FILE_ROWS, start=start, size=700)
                rows = rows.with_columns(id=pl.format("t{}", trace), step=_NUMBER)
                rows.write_parquet(b.logs / f"{start}.parquet")
            result = b.run("--engine", "ray", memory=True)
            assert result.record["days"][0]["n_rows"] == spans // _SPANS
            show(
                f"{spans:,} spans, {'scattered' if is_scattered else 'in order'}, sample: {sample}",
                f"{result.record['calls']:,} calls in {result.seconds:.1f} s, driver "
                f"{result.driver_megabytes:,.0f} MB, all processes {result.megabytes:,.0f} MB",
            )
