"""An Iceberg snapshot's manifests, with pyiceberg's Avro reader.

Its table classes take several times as long to import, and drop what locates a deletion vector.
"""

import io
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from pyiceberg.avro.file import AvroFile
from pyiceberg.types import StructType

from judgelib.logs.tables.snapshot import Place
from judgelib.threads import map_ahead

DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)
_REMOVED = 2  # the status of an entry that only records history


class Entry(NamedTuple):
    """A data file or a delete file."""

    content: int
    sequence: int
    snapshot: int
    spec: int
    partition: tuple[Any, ...]
    file: dict[str, Any]  # the manifest's fields, by their names in the specification


def live_entries(manifest_list: str, place: Callable[[str], Place]) -> Iterator[Entry]:
    def entries(manifest: dict[str, Any]) -> list[Entry]:
        return [
            Entry(
                own["data_file"].get("content", DATA),
                _inherited(own.get("sequence_number"), manifest.get("sequence_number", 0)),
                _inherited(own["snapshot_id"], manifest["added_snapshot_id"]),
                manifest["partition_spec_id"],
                tuple(own["data_file"]["partition"].values()),
                own["data_file"],
            )
            for own in _records(place(manifest["manifest_path"]))
            if own["status"] != _REMOVED
        ]

    listed = place(manifest_list)
    for some in map_ahead(entries, list(_records(listed)), listed.bucket.reads_at_once):
        yield from some


def _inherited(own: int | None, of_manifest: int) -> int:
    return of_manifest if own is None else own


def _records(place: Place) -> Iterator[dict[str, Any]]:
    content = place.get()
    source: Any = SimpleNamespace(open=lambda: io.BytesIO(content))
    with AvroFile[Any](source) as records:
        for record in records:
            yield _named(record, records.schema.as_struct())


def _named(record: Any, kind: StructType) -> dict[str, Any]:
    return {
        field.name: _named(record[n], inner)
        if isinstance(inner := field.field_type, StructType)
        else record[n]
        for n, field in enumerate(kind.fields)
    }
