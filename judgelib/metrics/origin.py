"""Keeping two configs that share a store and a criterion from publishing over each other."""

import re
from dataclasses import dataclass
from pathlib import Path

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.logs.opening import open_source
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.formats import read_if_sound, write_record
from judgelib.store.layout import origin_path
from judgelib.store.metrics import published_days, read_current


@dataclass(frozen=True)
class _Origin:
    logs_path: str


def require_same_logs(config: Config, store: Bucket, name: str) -> None:
    """Raise if the criterion's figures come from other logs than the config's."""
    origin = read_if_sound(store, origin_path(name), _Origin)
    if origin and origin.logs_path == config.logs.path:
        return
    published = (read_current(store, day, name) for day in published_days(store))
    counted = next((found.publication.basis.counted for found in published if found), None)
    known = origin.logs_path if origin else counted.logs_path if counted else config.logs.path
    if known == config.logs.path or (counted and _has_files_of(config, counted)):
        return
    # Format 1 did not tie a store to its logs, so its project may have been moved at any time.
    if origin or not (store.is_local and _is_gone(known)):
        raise InputError(
            f"{name!r} is published in this store from {known}, and logs.path is "
            f"{config.logs.path}. Give other traffic its own store or criterion name. If the "
            "same logs have moved, run once with --logs-moved."
        )


def save_origin(config: Config, store: Bucket, name: str) -> None:
    if read_if_sound(store, origin_path(name), _Origin) != _Origin(config.logs.path):
        write_record(store, origin_path(name), _Origin(config.logs.path))


def _has_files_of(config: Config, counted: DayCounts) -> bool:
    files = {(path, size) for path, size, _ in open_source(config).versions}
    return bool(counted.sources) and all((path, size) in files for path, size, _ in counted.sources)


def _is_gone(path: str) -> bool:
    """Whether a local path, or the folder above its first wildcard, no longer exists."""
    return "://" not in path and not Path(re.split(r"/[^/]*[*?\[]", path)[0]).exists()
