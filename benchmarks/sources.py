"""What each format of the logs costs, beside plain Parquet."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

import polars as pl
import pyarrow.parquet as pq

from benchmarks.harness import bench, generate, show
from benchmarks.throughput import REPEATS

_FILE_ROWS = 100_000


def _parquet(rows: pl.DataFrame, folder: Path, name: str) -> None:
    pq.write_table(rows.to_arrow(), folder / f"{name}.parquet", compression="zstd")


def _delta(rows: pl.DataFrame, folder: Path, _name: str) -> None:
    from deltalake import WriterProperties, write_deltalake

    zstd = WriterProperties(compression="ZSTD")
    write_deltalake(folder, rows.to_arrow(), mode="append", writer_properties=zstd)


def _iceberg(rows: pl.DataFrame, folder: Path, _name: str) -> None:
    from pyiceberg.catalog.sql import SqlCatalog

    catalog, table = SqlCatalog("lake", uri=f"sqlite:///{folder}.db"), rows.to_arrow()
    catalog.create_namespace_if_not_exists("logs")
    catalog.create_table_if_not_exists(f"logs.{folder.name}", table.schema, str(folder)).append(
        table
    )


def _jsonl(rows: pl.DataFrame, folder: Path, name: str) -> None:
    rows.write_ndjson(folder / f"{name}.jsonl")


def _gzipped(rows: pl.DataFrame, folder: Path, name: str) -> None:
    rows.write_ndjson(folder / f"{name}.jsonl.gz", compression="gzip", compression_level=1)


FORMATS: dict[str, Callable[[pl.DataFrame, Path, str], None]] = {
    "Parquet": _parquet,
    "Delta": _delta,
    "Iceberg": _iceberg,
    "JSONL": _jsonl,
    "Gzipped JSONL": _gzipped,
}


def sources(rows: int = 1_000_000) -> None:
    """One cached day in each format: first seen, and then unchanged. All Parquet is zstd."""
    with bench() as b:
        folders = {name: b.logs / f"format{number}" for number, name in enumerate(FORMATS)}
        for start in range(0, rows, _FILE_ROWS):
            some = generate(min(_FILE_ROWS, rows - start), start=start)
            for name, write in FORMATS.items():
                folders[name].mkdir(exist_ok=True)
                write(some, folders[name], str(start))
        b.configure(logs={"path": str(folders["Gzipped JSONL"])})
        b.run()
        cached: dict[str, list[float]] = {name: [] for name in FORMATS}
        unchanged: dict[str, list[float]] = {name: [] for name in FORMATS}
        for name in [*FORMATS] * REPEATS:
            # Under a new path, nothing that an earlier run found out about the files is of use.
            folders[name] = folders[name].rename(f"{folders[name]}+")
            b.configure(logs={"path": str(folders[name])})
            for times, action in (cached, "published"), (unchanged, "unchanged"):
                result = b.run("--logs-moved")
                [day] = result.record["days"]
                assert (result.record["calls"], day["n_rows"], day["action"]) == (0, rows, action)
                times[name].append(result.seconds)
    for name in FORMATS:
        seconds = median(cached[name])
        show(
            f"{rows:,} cached rows as {name}",
            f"{seconds:.2f} s, {seconds / median(cached['Parquet']):.2f}x; "
            f"unchanged {median(unchanged[name]):.2f} s",
        )
