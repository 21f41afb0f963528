"""Changes as immutable files, so that two writers, or a kill, lose nothing.

Forgotten rows are left out of all that is read and written, so they are gone from the moment that
their ids are recorded, and no writer brings them back.
"""

import msgspec

from judgelib.labels.erasing import without
from judgelib.labels.records import LabelChange
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import forgotten_ids
from judgelib.store.formats import read_record, unique_name, write_record
from judgelib.store.layout import LABEL_JOURNAL
from judgelib.threads import map_ahead

MAX_SMALL_FILES = 32
SMALL_BYTES = 128 << 10


class JournalFile(msgspec.Struct):
    """One change, or many that were merged."""

    changes: list[LabelChange]


class Journal:
    """The label store's files: it appends changes, and reads those of other writers."""

    def __init__(self, store: Bucket) -> None:
        self._store = store
        self._seen: set[str] = set()
        self._small: list[str] = []

    def read_new(self) -> list[LabelChange]:
        """The changes in files not yet read. Compaction may bring one round a second time."""
        changes: list[LabelChange] = []
        seen = set(self._seen)
        # A file that vanishes was merged into a newer one, so list until nothing is new.
        while True:
            entries = self._store.files(LABEL_JOURNAL, ".json")
            unseen = [entry.path for entry in entries if entry.path not in seen]
            if not unseen:
                break
            changes += self._read(unseen)
            seen.update(unseen)
        self._seen = {entry.path for entry in entries}
        self._small = [entry.path for entry in entries if entry.size < SMALL_BYTES]
        return changes

    def append(self, change: LabelChange) -> None:
        self._compact()
        self._write([change])

    def _compact(self) -> None:
        """Merge the small files. They are deleted only once their merger is stored."""
        if len(self._small) < MAX_SMALL_FILES:
            return
        small, self._small = self._small, []
        distinct = {msgspec.json.encode(change): change for change in self._read(small)}
        if distinct:
            self._write(list(distinct.values()))
        self._store.delete(small)

    def _write(self, changes: list[LabelChange]) -> None:
        path = f"{LABEL_JOURNAL}/{unique_name()}.json"
        write_record(self._store, path, JournalFile(self._remembered(changes)))
        self._seen.add(path)

    def _read(self, paths: list[str]) -> list[LabelChange]:
        ahead = self._store.reads_at_once
        files = map_ahead(lambda path: read_record(self._store, path, JournalFile), paths, ahead)
        return self._remembered([change for file in files if file for change in file.changes])

    def _remembered(self, changes: list[LabelChange]) -> list[LabelChange]:
        ids = forgotten_ids(self._store)
        return [without(change, ids) for change in changes] if ids else changes
