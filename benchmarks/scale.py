"""How memory and time follow the size of a day, on one machine and on a cluster."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from unittest.mock import patch

import polars as pl
import psutil

import judgelib
from benchmarks.harness import DAY, Bench, bench, measure, show
from benchmarks.throughput import REPEATS, rewrite
from judgelib.alignment.judges import current_judge
from judgelib.judge.prompt import content_key
from judgelib.judge.stored import cache_of
from judgelib.store.bucket import Bucket
from judgelib.store.cache import as_table, day_partition
from tests.deploy.rig import BUCKET, RayCluster, s3_client, seaweedfs

SHORT = 70  # bytes of text
_POLARS = """
import sys, polars as pl, polars_hash
digests = pl.scan_parquet(sys.argv[1]).select(polars_hash.col("text").chash.sha2_256())
print(digests.collect(engine="streaming").height)
"""


def memory() -> None:
    """Days of short rows with `sample: auto`, on Ray. They spill to TMPDIR."""
    for rows in 2_000_000, 20_000_000, 100_000_000:
        with bench() as b:
            b.write(rows, per_file=500_000, size=SHORT)
            b.configure(sample="auto")
            result = b.run("--engine", "ray", memory=True)
            assert result.record["days"][0]["n_rows"] == rows
            show(
                f"{rows:,} short rows, sample: auto",
                f"{result.seconds:.1f} s, driver {result.driver_megabytes:,.0f} MB, "
                f"all processes {result.megabytes:,.0f} MB",
            )


def cached() -> None:
    """A cached million, beside polars doing no more than to read and hash the same text."""
    with bench() as b:
        b.write(1_000_000, per_file=100_000)
        b.configure()
        b.run()
        ours, theirs = [], []
        for _ in range(2 * REPEATS - 1):
            rewrite(b.logs)
            theirs.append(measure([sys.executable, "-c", _POLARS, b.logs]).seconds)
            result = b.run()
            assert (result.record["calls"], result.record["days"][0]["action"]) == (0, "published")
            ours.append(result.seconds)
    figures = f"{median(ours):.2f} s; polars {median(theirs):.2f} s"
    show("A cached million", f"{figures}; {median(ours) / median(theirs):.2f}x")


def cluster() -> None:
    """Five million cached rows on three Ray nodes and S3. It needs .ci/install-servers."""
    with bench() as b, seaweedfs(_folder(b, "seaweedfs")) as variables:
        b.write(5_000_000, per_file=100_000, size=280)
        b.configure()
        _fill_cache(b)
        client = s3_client(variables)
        for path in [*b.logs.iterdir(), *b.folder.glob("store/**/*.*")]:
            if path.is_file():
                client.upload_file(path, BUCKET, str(path.relative_to(b.folder)))
        settings = b.path.read_text().replace("path: logs", f"path: s3://{BUCKET}/logs")
        b.path.write_text(settings.replace("store: store", f"store: s3://{BUCKET}/store"))
        with RayCluster(variables) as ray:
            nodes = [ray.start_head(), ray.start_worker(), ray.start_worker()]
            before, started = _cpu_seconds(nodes), time.perf_counter()
            driver, after = _start(b, ray), {}
            while not (ended := os.wait4(driver.pid, os.WNOHANG))[0]:
                after |= _cpu_seconds(nodes)  # often, since Ray ends idle workers
                time.sleep(0.25)
            seconds, output, usage = time.perf_counter() - started, driver.stdout.read(), ended[2]
            theirs = sum(used - before.get(pid, 0) for pid, used in after.items())
            own, clean = usage.ru_utime + usage.ru_stime, _figures(b, variables)
            assert json.loads(output)["calls"] == 0
            show(
                "5,000,000 cached rows on three nodes and S3",
                f"{seconds:.1f} s; the driver did {own:.1f} s of {own + theirs:.1f} s of CPU, "
                f"{own / (own + theirs):.1%}",
            )
            first = min(b.logs.iterdir())
            client.copy({"Bucket": BUCKET, "Key": f"logs/{first.name}"}, BUCKET, "logs/new.parquet")
            client.delete_object(Bucket=BUCKET, Key=f"logs/{first.name}")
            driver, started = _start(b, ray), time.perf_counter()
            time.sleep(0.6 * seconds)
            nodes[-1].kill()
            record = json.loads(driver.communicate()[0])
            is_same = record["days"][0]["action"] == "published" and _figures(b, variables) == clean
            show(
                "The same, with a node killed in mid-run",
                f"{time.perf_counter() - started:.1f} s, {record['calls']} calls, "
                f"{'the same' if is_same else 'OTHER'} figures",
            )


def _folder(b: Bench, name: str) -> Path:
    (b.folder / name).mkdir()
    return b.folder / name


def _fill_cache(b: Bench) -> None:
    """With generated replies, which is quicker than making the calls."""
    config = judgelib.load_config(b.path)
    cache = cache_of(Bucket(config.store), current_judge(config, "good"))
    for file in b.logs.iterdir():
        keys = map(content_key, pl.read_parquet(file)["text"])
        fields = 0.9, "A generated verdict.", "simulated-judge", 100, 20
        replies = [
            (key, b"{}", "judged", "pass" if key[0] % 5 else "fail", *fields) for key in keys
        ]
        cache.append(day_partition(DAY), as_table(replies))


def _start(b: Bench, ray: RayCluster) -> subprocess.Popen[bytes]:
    command = b.command("run", "--date", DAY, "--json", "--ray-address", ray.address)
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=ray.environment())


def _cpu_seconds(nodes: list) -> dict[int, float]:
    """Of each of the nodes' processes, by its id."""
    found = {}
    for process in (p for node in nodes for p in [node.process, *node.process.children(True)]):
        with suppress(psutil.NoSuchProcess):
            found[process.pid] = sum(process.cpu_times()[:2])
    return found


def _figures(b: Bench, variables: dict[str, str]) -> list[tuple]:
    with patch.dict(os.environ, variables):
        figures = judgelib.read_metrics(judgelib.load_config(b.path))
    return figures.drop("run_id", "publication_id", "computed_at").rows()
