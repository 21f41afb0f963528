"""Which files `logs.path` means, and what else is there."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from judgelib.config.locations import without_secret
from judgelib.errors import InputError
from judgelib.logs.files import LogFile, changed, is_named_json, is_named_parquet
from judgelib.logs.folders import Folder, read_folder
from judgelib.logs.source import Skipped
from judgelib.logs.tables.finding import (
    ICEBERG_METADATA,
    Table,
    refuse_table,
    refuse_table_above,
    table_format,
)
from judgelib.store.bucket import Bucket
from judgelib.threads import map_ahead

log = logging.getLogger(__name__)

_NAMED_SKIPS = 3
_SNIFFED_FILES = 20
# What writers leave beside their data, and what they call work in progress.
_MARKER_FILE = re.compile(
    r"(_SUCCESS|_DONE|_(common_)?metadata|_(started|committed)_.*|\._.*|\.DS_Store|Thumbs\.db"
    r"|\.(git)?keep|\.gitignore|\.nfs[0-9a-f]+|\..*\.inprogress\..*)$"
    r"|.*(\.(crc|te?mp|inprogress|pending|partial|crdownload|_COPYING_)|_\$folder\$)$",
    re.IGNORECASE,
)
_MARKER_FOLDER = re.compile(
    r"[._](temporary|te?mp|staging|(spark|hive)-staging|impala_insert_staging|_magic"
    r"|spark_metadata|SUCCESS|git|ipynb_checkpoints|_MACOSX)([._-].*)?$"
)


@dataclass
class Listing:
    """The files that may be logs, sorted, and what lies beside them and is not read."""

    files: list[LogFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)  # folders, by their days
    of_any_day: list[LogFile] = field(default_factory=list)  # of JSON logs, every file
    is_json: bool = False
    table: Table | None = None  # whose own metadata then says which files it has


def warn_of(skipped: list[Skipped]) -> None:
    first, more = sorted(skipped)[:_NAMED_SKIPS], len(skipped) - _NAMED_SKIPS
    if named := "; ".join(f"{location} ({reason})" for location, reason in first):
        log.warning("Not read: %s%s.", named, f"; and {more:,} more" if more > 0 else "")


def list_logs(
    path: str, *, is_ruled_out: Callable[[str], bool] | None = None, store: str = ""
) -> Listing:
    """What is at a path, less the folders that are ruled out.

    The logs are JSON only if no folder holds Parquet, whichever days are asked for.
    """
    if ICEBERG_METADATA.search(without_secret(path)) and not re.search(r"[*?]", path):
        return Listing(table=Table("Iceberg", path))
    bucket, pattern = _split_glob(path)
    refuse_table_above(bucket)
    walk = partial(_walk, bucket, pattern, Bucket(store).root if store else None)
    listing = walk([""], is_ruled_out)
    if not listing.table and not _has_parquet(listing.files):
        others = walk(listing.ruled_out).files
        if not _has_parquet(others):
            files = sorted(listing.files + others, key=lambda file: file.entry.path)
            listing.of_any_day = named = [f for f in files if is_named_json(f.entry.path)]
            if not named and not listing.ruled_out:
                raise _no_logs(path, listing)
            # To look into every file would take a request for each, every night.
            first = next((file for file in named if file.entry.size), None)
            listing.is_json = bool(named) and not (first and first.may_be_parquet())
    listing.files = [file for file in listing.files if file.entry.size]
    return listing


def _has_parquet(files: list[LogFile]) -> bool:
    return any(file.may_be_parquet() for file in files if not is_named_json(file.entry.path))


def _no_logs(path: str, listing: Listing) -> InputError:
    message = f"There are no Parquet files at {path}, and no JSON files."
    for file in listing.files[:_SNIFFED_FILES]:
        if kind := file.kind():
            return InputError(
                f"{message} Cannot read {file.location} as Parquet or JSON logs: it is "
                f"{kind.name}. {kind.fix}, or check logs.path."
            )
    others = [file.location for file in listing.files] or [s.location for s in listing.skipped]
    found = f" Cannot read {min(others)} as Parquet or JSON logs." if others else ""
    return InputError(f"{message} Check logs.path.{found}")


def _walk(
    bucket: Bucket,
    pattern: list[str],
    store_root: str | None,
    paths: list[str],
    is_ruled_out: Callable[[str], bool] | None = None,
) -> Listing:
    listing, tables = Listing(), {}
    while paths:
        folders = list(map_ahead(partial(read_folder, bucket), paths, bucket.reads_at_once))
        paths = []
        for folder in folders:
            if name := table_format(bucket, folder):
                if name != "Hudi" and not pattern and not folder.path:
                    return Listing(table=Table(name, bucket.root))
                tables[bucket.locate(folder.path).rstrip("/")] = name
                if not pattern:
                    refuse_table(*tables.popitem())
            _add_files(listing, bucket, folder, pattern)
            for inner in folder.folders:
                location, name = bucket.locate(inner), inner.rpartition("/")[2]
                is_hidden = name.startswith(("_", ".")) and "=" not in name and name not in pattern
                is_marker = is_hidden and _MARKER_FOLDER.match(name)
                if is_marker or location == store_root or not _leads_to(inner, pattern):
                    continue
                if is_hidden:
                    listing.skipped.append(Skipped(location, "it is a hidden folder"))
                elif is_ruled_out and is_ruled_out(location):
                    listing.ruled_out.append(inner)
                else:
                    paths.append(inner)
    for root, name in tables.items():  # a glob may pass a table and take none of it
        if not listing.files or any(f.location.startswith(f"{root}/") for f in listing.files):
            refuse_table(root, name)
    listing.files.sort(key=lambda file: file.entry.path)
    return listing


def _add_files(listing: Listing, bucket: Bucket, folder: Folder, pattern: list[str]) -> None:
    for file in folder.files:
        if _is_wanted(file.entry.path, pattern):
            is_named = is_named_parquet(file.entry.path) or is_named_json(file.entry.path)
            if file.entry.size or is_named:  # so logs.path is right
                listing.files.append(file)
            if not file.entry.size:
                listing.skipped.append(Skipped(file.location, "it is empty"))
    for path, reason in folder.unreadable.items():
        # A broken link may stand for a folder.
        if _leads_to(path, pattern) and not _MARKER_FILE.match(path.rpartition("/")[2]):
            listing.skipped.append(Skipped(bucket.locate(path), reason))
    for path in folder.vanished:
        if _is_wanted(path, pattern):
            raise changed(bucket.locate(path))


def _is_wanted(path: str, pattern: list[str]) -> bool:
    if pattern == [path]:
        return True
    return not _MARKER_FILE.match(path.rpartition("/")[2]) and _matches(path.split("/"), pattern)


def _split_glob(path: str) -> tuple[Bucket, list[str]]:
    """The folder to walk, and the pattern for each level below it."""
    parts = path.rstrip("/").split("/")
    for depth, part in enumerate(parts):
        so_far = "/".join(parts[: depth + 1])
        if re.search(r"[*?\[]", part) and not Path(so_far).exists():
            return Bucket("/".join(parts[:depth]) or "."), parts[depth:]
    is_bucket_root = "://" in path and len(parts) == 3
    if not is_bucket_root and not Path(path).is_dir():
        parent = Bucket("/".join(parts[:-1]) or ".")
        if Path(path).is_file() or parent.stat(parts[-1]):
            return parent, [re.sub(r"([*?\[])", r"[\1]", parts[-1])]
    return Bucket(path), []


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether the path is, or lies inside, something that the pattern names."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _leads_to(folder: str, pattern: list[str]) -> bool:
    parts = folder.split("/")
    return "**" in pattern[: len(parts)] or _matches(parts, pattern[: len(parts)])
