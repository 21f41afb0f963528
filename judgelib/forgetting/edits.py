"""What is to be done to one file, and reading files of which some may be damaged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import polars as pl

from judgelib.store.bucket import Bucket, Entry
from judgelib.store.formats import DamagedFile, open_table, read_record, table_writer
from judgelib.store.verdicts import batches_of
from judgelib.threads import map_ahead


class Edit(NamedTuple):
    """A file that holds something to erase. Applying it is atomic, and may be done twice."""

    path: str
    what: str
    entries: int
    apply: Callable[[], None]


class Files:
    """The store's files. One that is damaged, or has just gone, reads as empty."""

    def __init__(self, store: Bucket) -> None:
        self.store = store
        self.damaged: dict[str, str] = {}  # each one's error, by path

    def record[T](self, path: str, kind: type[T]) -> T | None:
        try:
            return read_record(self.store, path, kind)
        except DamagedFile as error:
            self.damaged[path] = str(error)
            return None

    def records[T](self, where: str | list[str], kind: type[T]) -> Iterator[tuple[str, T]]:
        """Those in a folder, or at some paths."""
        if isinstance(where, str):
            where = [file.path for file in self.store.files(where, ".json")]
        found = map_ahead(lambda path: self.record(path, kind), where, self.store.reads_at_once)
        return ((path, record) for path, record in zip(where, found, strict=True) if record)

    def frames(self, file: Entry, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        try:
            with suppress(FileNotFoundError):
                yield from batches_of(self.store, file, columns)
        except DamagedFile as error:
            self.damaged[file.path] = str(error)

    def deletion(self, path: str, what: str) -> Edit:
        return Edit(path, what, 1, partial(self.store.delete, [path]))

    def rewrite(self, file: Entry, target: str, columns: Sequence[pl.Expr]) -> None:
        """Store a table with some columns replaced, a batch at a time."""
        with open_table(self.store, file) as parquet:
            schema = parquet.schema_arrow
        with table_writer(self.store, target, schema) as writer:
            for frame in batches_of(self.store, file, None):
                writer.write_table(frame.with_columns(columns).to_arrow().cast(schema))
        if target != file.path:
            self.store.delete([file.path])
