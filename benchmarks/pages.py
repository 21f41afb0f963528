"""Every page of `serve`, over HTTP, with many generated labels and a large day."""

import os
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from html import unescape

import httpx2
import polars as pl

from benchmarks.harness import DAY, Bench, bench, measure, show
from benchmarks.labelling import near_the_judge

KEY = "a key for this benchmark"
ALIGNMENT, RUN = "/admin/judge-alignment?format=html", "/admin/api/judge-alignment/run"
SAVES, VISITS = 80, 20
_SETTLING_SECONDS = 15  # the server renders its labelled traces when it starts
_READING_SECONDS = 0.3  # between two requests; a person is slower


def pages() -> None:
    for rows, labels in (10_000, 200), (1_000_000, 10_000):
        with bench() as b:
            publish(b, rows, labels)
            time_pages(b, f"{rows:,} rows, {labels:,} labels")


def publish(b: Bench, rows: int, labels: int) -> None:
    """Distinct texts of 1.4 KB. Half of the labels are imported, and half are drawn."""
    before, sheet = DAY - timedelta(1), b.folder / "sheet.csv"
    b.write(rows, per_file=250_000)
    b.write(rows // 20, day=before)
    b.configure(inline={"enabled": True})
    measure(b.command("backfill", "--from", before, "--to", DAY, "--yes"))
    verdicts = pl.scan_parquet(b.folder / "store/verdicts/*/*.parquet").select("id", "label")
    chosen = verdicts.filter(pl.col("id").str.starts_with(str(before))).head(labels // 2)
    near_the_judge(chosen.collect()).drop("judge").write_csv(sheet)
    measure(b.command("labels import", sheet))
    options = "--date", DAY, "--size", labels // 2, "--out", sheet, "--force"
    measure(b.command("labels sample", *options))
    drawn = pl.scan_csv(sheet).drop("label").join(verdicts, "id", maintain_order="left").collect()
    near_the_judge(drawn).drop("judge").write_csv(sheet)
    for command in ("labels import", sheet), ("calibrate",), ("run", "--date", DAY), ("align",):
        measure(b.command(*command))
    with logged_in(b) as client:
        for edit in "Be strict.", "Be fair.":
            client.post(RUN, json={"rubrics": {"good": edit}}).raise_for_status()


@contextmanager
def logged_in(b: Bench) -> Iterator[httpx2.Client]:
    command = list(map(str, b.command("serve", "--port", 0)))
    environment = os.environ | {"JUDGELIB_ADMIN_KEY": KEY}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url, headers = server.stdout.readline().split()[-1], {"Accept": "text/html"}
            with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=300) as c:
                c.post("/login", json={"key": KEY, "annotator": "generated"}).raise_for_status()
                c.headers["X-CSRF-Token"] = re.findall(
                    r'"csrf" content="(.+?)"', c.get("/login").text
                )[0]
                yield c
        finally:
            server.terminate()


def visit(client: httpx2.Client, path: str) -> str:
    """The page, once it no longer says that the server is working."""
    while (reply := client.get(path)).status_code == 202 or "will show by itself" in reply.text:
        time.sleep(0.05)
    return reply.raise_for_status().text


class Stopwatch:
    def __init__(self) -> None:
        self.milliseconds: dict[str, list[float]] = defaultdict(list)

    def time[T](
        self, name: str, action: Callable[..., T], *arguments: object, **options: object
    ) -> T:
        time.sleep(_READING_SECONDS)
        start = time.perf_counter()
        result = action(*arguments, **options)
        self.milliseconds[name].append(1000 * (time.perf_counter() - start))
        return result


def time_pages(b: Bench, size: str) -> None:
    watch = Stopwatch()
    with ExitStack() as stack:
        client = watch.time("Starting the server", stack.enter_context, logged_in(b))
        time.sleep(_SETTLING_SECONDS)
        _follow_a_drop(watch, client)
        for queue in "drawn", "new":
            _label(watch, client, queue)
        paths = {
            "The list of labels": "/labels",
            "A search of the labels": "/labels?q=abc",
            "The alignment page": ALIGNMENT,
            "The report": "/report",
            "A day": "/day",
        }
        for name, path in list(paths.items()) * VISITS:
            watch.time(name, visit, client, path)
    for name, times in watch.milliseconds.items():
        median, high = statistics.median(times), sorted(times)[int(0.95 * (len(times) - 1))]
        figures = f"first {times[0]:,.0f}, median {median:,.0f}, 95th {high:,.0f}"
        show(f"{name}; {size}", f"{figures}, worst {max(times):,.0f} ms, of {len(times)}")


def _follow_a_drop(watch: Stopwatch, client: httpx2.Client) -> None:
    day = f"/failures?date={DAY}"
    watch.time("A day's failures", visit, client, day)
    for number in range(5):
        segment = f"{day}&column=product&value=product+{number}"
        watch.time("A segment's failures", visit, client, segment)
    for number in range(VISITS):
        watch.time("Another page of failures", visit, client, f"{day}&page={2 + 7 * number}")
    themes = watch.time("A day's themes", visit, client, f"/day/themes?date={DAY}")
    for link in dict.fromkeys(re.findall(r'href="(/failures.+?)"', themes)):
        watch.time("A theme's failures", visit, client, unescape(link))
    watch.time("A day's causes", visit, client, f"/day/causes?date={DAY}")


def _label(watch: Stopwatch, client: httpx2.Client, queue: str) -> None:
    """A save's answer holds the next trace. The page then asks for its figures."""
    path = f"/label?queue={queue}"
    watch.time(f"The first trace, {queue}", visit, client, path)
    for _ in range(SAVES):
        page = watch.time(f"The labelling page, {queue}", visit, client, path)
        key = re.findall(r'data-trace="(.+?)">Trace', page)[0]
        vote = {"queue": queue, "criterion": "good", "id": key, "label": "pass"}
        watch.time(f"A save, {queue}", client.post, "/label/save", json=vote).raise_for_status()
        client.post("/label/figures", json={"queue": queue}).raise_for_status()
