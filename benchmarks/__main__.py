"""Prints the performance table: `python -m benchmarks [NAME ...]`.

The peers contact outside addresses, so run this with loopback as the only network; see
docs/performance.md.
"""

import os
import platform

import click
import psutil

from benchmarks.interfaces import batch, interfaces
from benchmarks.limits import in_flight, kills, leases, limits
from benchmarks.pages import pages
from benchmarks.questions import questions
from benchmarks.redaction import redaction
from benchmarks.scale import cached, cluster, memory
from benchmarks.shapes import s3, shapes
from benchmarks.sources import sources
from benchmarks.throughput import history, million, peers, small
from benchmarks.traffic import filters, traces

ALL = [
    peers,
    million,
    cached,
    memory,
    cluster,
    small,
    interfaces,
    batch,
    history,
    limits,
    in_flight,
    leases,
    kills,
    shapes,
    sources,
    redaction,
    filters,
    traces,
    questions,
    pages,
    s3,
]
BY_NAME = {benchmark.__name__: benchmark for benchmark in ALL}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them, against a simulated judge."""
    names = names or tuple(BY_NAME)
    addresses = {a.address for interface in psutil.net_if_addrs().values() for a in interface}
    if "peers" in names and any("." in a and not a.startswith("127.") for a in addresses):
        raise click.UsageError("The peers call out. Run them with loopback as the only network.")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Work | Result |\n|---|---|")
    for name in names:
        BY_NAME[name]()


main()
