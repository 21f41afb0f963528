"""Recognising Delta, Iceberg and Hudi tables, whose folders also hold rows that were deleted."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from judgelib.errors import InputError
from judgelib.logs.folders import Folder, read_folder
from judgelib.store.bucket import Bucket
from judgelib.threads import map_ahead

_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}  # by their own folder
ICEBERG_METADATA = re.compile(r"(^|/)v?(?P<number>\d+)[^/]*\.metadata\.json(\.gz)?$")


class Table(NamedTuple):
    """Where a table is: its folder, or one of its metadata files."""

    format: str
    location: str


def table_format(bucket: Bucket, folder: Folder) -> str | None:
    """The format of the table whose root this folder is, if it is one."""
    own = (path for path in sorted(folder.folders) if path.rpartition("/")[2] in _FORMATS)
    return next(filter(None, (_format_kept_in(bucket, path) for path in own)), None)


def refuse_table_above(bucket: Bucket) -> None:
    """Refuse a folder that lies inside a table."""
    parts = bucket.root.rstrip("/").split("/")
    depths = range(1 if bucket.is_local else 3, len(parts))
    places = [("/".join(parts[:depth]) or "/", name) for depth in depths for name in _FORMATS]

    def probe(place: tuple[str, str]) -> str | None:
        with suppress(InputError, OSError):  # the keys may reach no further than the logs
            return _format_kept_in(Bucket(place[0]), place[1])
        return None

    formats = map_ahead(probe, places, bucket.reads_at_once)
    for (root, _), name in zip(places, formats, strict=True):
        if name:
            refuse_table(root, name)


def refuse_table(root: str, name: str) -> NoReturn:
    fix = "Set logs.path to that folder itself, and choose rows with logs.where"
    if name == "Hudi":
        fix = "That format is not supported: export it as plain Parquet, to another folder"
    raise InputError(
        f"logs.path: {root} is a table in {name} format, whose files also hold rows that were "
        f"deleted or replaced. {fix}."
    )


def _format_kept_in(bucket: Bucket, path: str) -> str | None:
    name = _FORMATS[path.rpartition("/")[2]]
    if bucket.is_local and not Path(bucket.locate(path)).is_dir():
        return None
    folder = read_folder(bucket, path)
    if name == "Iceberg":  # any folder may be called metadata
        paths = [file.entry.path for file in folder.files]
        is_table = any(
            ICEBERG_METADATA.search(p) or p.endswith("/version-hint.text") for p in paths
        )
        return name if is_table else None
    return name if bucket.is_local or folder.files or folder.folders else None
