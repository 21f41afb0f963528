"""Deleting what old judge versions left behind, and nothing that a figure or a job needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from judgelib.alignment.judges import current_judge
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.project.usage import Usage, add_up
from judgelib.store import layout, metrics
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.cache import CHECK, DRIFT, GOLD
from judgelib.store.leases import held_names, in_use
from judgelib.threads import map_ahead

_STALE_AFTER = {layout.STAGING: timedelta(days=1), layout.SPEND: timedelta(days=31)}
_CHECKS_KEPT = timedelta(days=90)  # every night's look-up reads their replies


@dataclass(frozen=True)
class Pruning:
    """What was deleted or, in a dry run, would be."""

    is_dry_run: bool
    removed: list[Usage]
    kept: dict[str, str]  # why, for each version that is left whole

    @property
    def bytes(self) -> int:
        return sum(usage.bytes for usage in self.removed)


def prune(
    config: Config,
    *,
    dry_run: bool = True,
    idle_days: float = 1,
    confirm: Callable[[Pruning], None] | None = None,
) -> Pruning:
    """Delete the replies and unpublished counts of versions that are no longer in use.

    `confirm` is shown what will go if that includes paid replies, and raises to cancel.
    """
    if not 0 <= idle_days <= 36_500:
        raise InputError(f"The idle days must be from 0 to 36,500, not {idle_days}.")
    store, idle = Bucket(config.store), timedelta(idle_days)
    files, kept = _survey(config, store, idle)
    if not dry_run and confirm and _versions(files):
        confirm(Pruning(True, add_up(files), kept))
        agreed = set(files)
        files, kept = _survey(config, store, idle)  # a job may have begun during the question
        files = [file for file in files if file in agreed]
    if not dry_run:
        # A day's record says that its verdicts are whole, so it goes before them.
        paths = sorted((file.path for file in files), key=lambda p: not p.endswith(".json"))
        with in_use(store):
            store.delete(paths)
    return Pruning(dry_run, add_up(files), kept)


def _survey(config: Config, store: Bucket, idle: timedelta) -> tuple[list[Entry], dict[str, str]]:
    """The files to delete, and the versions to leave whole."""
    now, files = datetime.now(UTC), store.files("")
    kept = _versions_in_use(config, store, files, now - idle)
    held = set(held_names(store))
    published = metrics.published_counts(store)

    def is_spare(file: Entry) -> bool:
        kind, version, partition = layout.place_of(file.path)
        if kind in _STALE_AFTER:
            return now - file.modified > _STALE_AFTER[kind]
        if partition == DRIFT:  # of a drift check that did not end
            return now - file.modified >= idle
        if partition == CHECK and now - file.modified > max(idle, _CHECKS_KEPT):
            return f"{version}/{CHECK}" not in held
        is_needed = version is None or version in kept or partition == GOLD
        return kind in layout.RECOVERABLE and not is_needed and file.path not in published

    return list(filter(is_spare, files)), kept


def _versions_in_use(
    config: Config, store: Bucket, files: list[Entry], since: datetime
) -> dict[str, str]:
    """Each with its reason, of which a later one replaces an earlier one."""
    recent = [file for file in files if file.modified > since]
    batches = [file for file in files if layout.place_of(file.path).kind == layout.BATCHES]
    current = map_ahead(partial(metrics.read_overall, store), metrics.metrics_files(store), 8)
    reasons: dict[str, Iterable[str]] = {
        # A job holds its lease only while it calls, so recent writes stand for the rest of it.
        "it was written to recently": _versions(recent),
        "a batch is outstanding": _versions(batches),
        "a running job holds it": [name.partition("/")[0] for name in held_names(store)],
        "current figures come from it": [row["judge_version"] for row in current],
        "the config uses it": [current_judge(config, name).version for name in config.criteria],
    }
    kept = {version: reason for reason, versions in reasons.items() for version in versions}
    return dict(sorted(kept.items()))


def _versions(files: list[Entry]) -> set[str]:
    return {version for file in files if (version := layout.place_of(file.path).version)}
