"""What a pass over each JSON log file found, so that no later run has to make that pass again."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from judgelib.store.bucket import Bucket
from judgelib.store.formats import digest, read_if_sound, write_record


class Block(NamedTuple):
    """Some whole lines of a file's unpacked text."""

    start: int
    size: int
    checksum: int
    rows: int
    first_day: date
    last_day: date


class Outline(NamedTuple):
    """The keys of a file's rows, and where those rows lie. It holds none of their values."""

    columns: tuple[str, ...]
    blocks: list[Block]


@dataclass(frozen=True)
class _Record:
    files: dict[str, Outline]  # by the digest of a file's version


class Outlines:
    """Those of one set of logs, made under the same `settings`. With no store, none is kept."""

    def __init__(self, store: Bucket | None = None, settings: Any = None) -> None:
        self._store, self._path = store, f"outlines/{digest(settings)}.json"
        record = read_if_sound(store, self._path, _Record) if store else None
        self._known = dict(record.files) if record else {}
        self._has_new = False
        self.listed: list[Any] = []  # the version of every file that the logs now have

    def get(self, version: Any, make: Callable[[], Outline]) -> Outline:
        if (key := digest(version)) not in self._known:
            self._known[key], self._has_new = make(), True
        return self._known[key]

    def columns(self) -> set[str]:
        """The keys of every file that this run or an earlier one has outlined."""
        return set().union(*(outline.columns for outline in self._known.values()))

    def save(self) -> None:
        """Only those of listed files, so that the record does not outgrow the logs."""
        if self._store and self._has_new:
            kept = sorted(self._known.keys() & map(digest, self.listed))
            write_record(self._store, self._path, _Record({key: self._known[key] for key in kept}))
