"""Choosing the source that `logs.path` means, and what the sources of one run share."""

from collections.abc import Collection, Iterator, Set
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from judgelib.config import Config
from judgelib.errors import JudgelibError
from judgelib.logs.file_logs import FileLogs
from judgelib.logs.json.source import JsonLogs
from judgelib.logs.listing import list_logs
from judgelib.logs.partitions import is_ruled_out
from judgelib.logs.source import LogSource
from judgelib.logs.tables.finding import Table
from judgelib.logs.tables.snapshot import Snapshot
from judgelib.logs.tables.source import TableLogs, read_snapshot
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import Source
from judgelib.store.outlines import Outlines
from judgelib.version import VERSION


@dataclass
class _Run:
    snapshots: dict[Table, Snapshot] = field(default_factory=dict)
    outlines: dict[tuple[str, ...], Outlines] = field(default_factory=dict)


_run: ContextVar[_Run | None] = ContextVar("run", default=None)


@contextmanager
def one_run() -> Iterator[None]:
    """However often the logs are opened within it, a table is read at one snapshot.

    If it ends well, the outlines of JSON files are stored for later runs.
    """
    run = _run.get() or _Run()
    token = _run.set(run)
    try:
        yield
    finally:
        _run.reset(token)
    for outlines in run.outlines.values():
        with suppress(JudgelibError):  # they only save time
            outlines.save()


def open_source(
    config: Config, days: Collection[date] = (), preferred: Set[Source] = frozenset()
) -> LogSource:
    """The logs of some days, by default all. While every `preferred` file is there, only those."""
    logs, run = config.logs, _run.get() or _Run()
    listing = list_logs(
        logs.path, is_ruled_out=partial(is_ruled_out, logs=logs, days=days), store=config.store
    )
    if table := listing.table:
        if table in run.snapshots:
            source = TableLogs(run.snapshots[table], logs, days, preferred)
            if not source.has_lost_files():
                return source
        run.snapshots[table] = read_snapshot(table, logs.time)
        return TableLogs(run.snapshots[table], logs, days, preferred)
    if not listing.is_json:
        return FileLogs(listing, logs, days, preferred)
    settings = VERSION, logs.path, logs.time, logs.timezone, logs.naive_timezone
    if settings not in run.outlines:
        run.outlines[settings] = Outlines(Bucket(config.store), settings)
    return JsonLogs(listing, logs, days, preferred, run.outlines[settings])
