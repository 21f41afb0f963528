"""Finding an Iceberg table's current metadata file without its catalog."""

import gzip
from typing import Any

import msgspec

from judgelib.errors import InputError
from judgelib.logs.folders import read_folder
from judgelib.logs.tables.finding import ICEBERG_METADATA
from judgelib.logs.tables.snapshot import Place
from judgelib.store.bucket import Bucket

Metadata = dict[str, Any]


def read_metadata(location: str) -> tuple[Bucket, Metadata]:
    """The table's folder and its metadata, given either."""
    if ICEBERG_METADATA.search(location):
        table, folder, name = Bucket(location).root.rsplit("/", 2)
        root = Bucket(table or "/")
        return root, _read(Place(root, f"{folder}/{name}"))
    root = Bucket(location)
    return root, _current(root)


def _current(root: Bucket) -> Metadata:
    """The file with the highest number, unless the folder shows that it may not be committed.

    Writers number a file before they commit it, so one that lost a race has the winner's number.
    """
    entries = [file.entry for file in read_folder(root, "metadata").files]
    numbers = {e: int(m["number"]) for e in entries if (m := ICEBERG_METADATA.search(e.path))}
    if not numbers:
        raise InputError(f"logs.path: {root.locate('metadata')} has no metadata.json.")
    lowest, highest = min(numbers.values()), max(numbers.values())
    last, *rivals = sorted(entry for entry, number in numbers.items() if number == highest)
    metadata = _read(Place(root, last.path))
    # A table that was dropped and made again starts from zero, beside its old files.
    firsts = [entry for entry, number in numbers.items() if number == lowest]
    for entry in {max(numbers, key=lambda e: e.modified), *(firsts if firsts[1:] else ())} - {last}:
        other = _read(Place(root, entry.path))
        is_later = other["last-updated-ms"] > metadata["last-updated-ms"]
        if is_later and other.get("table-uuid") != metadata.get("table-uuid"):
            rivals.append(entry)
    if rivals:
        raise InputError(
            f"logs.path: only the catalog knows whether {root.locate(last.path)} or "
            f"{root.locate(rivals[0].path)} is the Iceberg table's current metadata. Set logs.path "
            "to the metadata location that the catalog gives, or remove the table's orphan files."
        )
    return metadata


def _read(place: Place) -> Metadata:
    content = place.get()
    is_packed = place.path.endswith((".gz", ".gz.metadata.json"))
    return msgspec.json.decode(gzip.decompress(content) if is_packed else content, type=Metadata)
