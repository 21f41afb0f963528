"""Keeps two runs from judging the same rows, or publishing the same criterion, at once."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from judgelib.errors import JudgelibError, Stopped
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.forgotten import unfinished_warnings
from judgelib.store.formats import DamagedFile, read_record, unique_name, write_record
from judgelib.store.layout import STAGING
from judgelib.threads import repeating

log = logging.getLogger(__name__)

RENEW_SECONDS = 5
EXPIRY_SECONDS = 30
_POLL_SECONDS = 0.25
_FOLDER = "leases"
_EVERYTHING = "the whole store"

Release = Callable[[Collection[str]], None]


@dataclass
class _Lease:
    names: list[str]
    host: str
    pid: int
    is_backfill: bool = False


@contextmanager
def lease(store: Bucket, names: Collection[str], *, is_backfill: bool = False) -> Iterator[Release]:
    """Wait until no earlier, living run holds any of these names; then hold them.

    It gives a function that lets some of them go early.
    """
    mine = _Lease(sorted(names), socket.gethostname(), os.getpid(), is_backfill)
    path, earlier = _join_queue(store, mine)
    writing = threading.Lock()

    def renew() -> None:
        with writing, suppress(JudgelibError):  # the run's own writes will report a failing store
            write_record(store, path, mine)

    def release(finished: Collection[str]) -> None:
        mine.names = sorted(set(mine.names).difference(finished))
        renew()

    try:
        with repeating(renew, RENEW_SECONDS):
            for other in earlier:
                log.info("Another run is working on the same rows or budget. Waiting for it.")
                while (file := store.stat(other)) and _blocks(store, file, mine):
                    time.sleep(_POLL_SECONDS)
            yield release
    finally:
        with suppress(JudgelibError):  # it expires by itself
            store.delete([path])


@contextmanager
def in_use(store: Bucket) -> Iterator[None]:
    """For a command that holds rows' text or replies, and may store them: `alone` excludes it."""
    is_new = store.is_local and not store.exists()
    try:
        with lease(store, []):
            for warning in unfinished_warnings(store):
                log.warning(warning)
            yield
    finally:
        if is_new:  # a command that is refused leaves no store behind
            for folder in _FOLDER, STAGING, "":
                with suppress(OSError):
                    Path(store.root, folder).rmdir()


@contextmanager
def alone(store: Bucket) -> Iterator[None]:
    """Make every other lease wait.

    It refuses to wait for those that are held, since their holders may need a second one to end.
    """
    with lease(store, [_EVERYTHING]):
        for other in _all_living(store):
            if _EVERYTHING not in other.names:
                raise Stopped(
                    f"A run or a labelling server is using the store (process {other.pid} on "
                    f"{other.host}). Let it end, or stop it, and run this again."
                )
        yield


def held_names(store: Bucket) -> set[str]:
    """What living runs hold."""
    return {name for found in _all_living(store) for name in found.names}


def held_by_backfills(store: Bucket) -> set[str]:
    return {name for found in _all_living(store) if found.is_backfill for name in found.names}


def _all_living(store: Bucket) -> list[_Lease]:
    return [found for file in store.files(_FOLDER) if (found := _living(store, file))]


def _join_queue(store: Bucket, mine: _Lease) -> tuple[str, list[str]]:
    """Our lease's path, and those of the leases to wait for."""
    while True:
        path = f"{_FOLDER}/{unique_name()}.json"
        write_record(store, path, mine)  # so a full disk is found before any call
        others = [
            f.path for f in store.files(_FOLDER) if f.path != path and _blocks(store, f, mine)
        ]
        if all(other < path for other in others):
            return path, others
        # A later one may have looked before ours was written, and gone ahead.
        store.delete([path])
        time.sleep(_POLL_SECONDS)


def _living(store: Bucket, file: Entry) -> _Lease | None:
    if (datetime.now(UTC) - file.modified).total_seconds() > EXPIRY_SECONDS:
        return None
    with suppress(DamagedFile, psutil.NoSuchProcess):
        found = read_record(store, file.path, _Lease)
        is_here = found and found.host == socket.gethostname()
        if found and not (is_here and psutil.Process(found.pid).status() == psutil.STATUS_ZOMBIE):
            return found
    return None


def _blocks(store: Bucket, file: Entry, mine: _Lease) -> bool:
    found = _living(store, file)
    if found is None:
        store.delete([file.path])
    return found is not None and not set(found.names).isdisjoint([*mine.names, _EVERYTHING])
