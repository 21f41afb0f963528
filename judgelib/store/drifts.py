"""The result of each drift check, and the periods in which a judge version had moved."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile

from judgelib.stats.drift import DriftTest
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.formats import read_if_sound, read_record, unique_name, write_record

EVER = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class DriftCheck:
    """Whether a criterion's judge still gives its known items the same verdicts."""

    criterion: str
    judge_version: str
    checked_at: datetime
    has_moved: bool
    test: DriftTest
    left_out: int  # items that lack one of their three verdicts
    new_models: list[str]  # named by fresh replies, and not by the calibration
    covers_until: datetime | None = None  # the end of the calls that followed a clean check at once

    @property
    def finding(self) -> str:
        test = self.test
        ways = f" ({test.to_pass} to pass, {test.to_fail} to fail)"
        if test.to_labels is not None:
            ways = ", ".join(f"{count} to {label!r}" for label, count in test.to_labels.items())
            ways = ways and f" ({ways})"
        flips = (
            f"{test.flips} of {test.items} known items flipped{ways}, where the judge's own "
            f"randomness explains {test.expected_flips:.1f} (p = {test.p_value:.2g})."
        )
        models = ", ".join(repr(model[:80]) for model in self.new_models[:3])
        return f"{flips} The replies now name {models}." if models else flips


def save_drift(store: Bucket, check: DriftCheck) -> None:
    folder = f"drift/{check.criterion}/{check.judge_version}"
    write_record(store, f"{folder}/{check.checked_at:%Y%m%dT%H%M%S%f}.json", check)


@dataclass(frozen=True)
class Move:
    """A period in which the judge answered otherwise than when it was calibrated."""

    since: datetime  # when it was last seen as it was
    is_silent: bool  # its replies named the same model, so only their time tells them apart
    items: int  # of the largest check that found it
    ended_at: datetime | None = None  # at a clean check or a new calibration
    adopted_at: datetime | None = None  # when that calibration began: it measured no earlier reply

    @property
    def other_period(self) -> tuple[datetime, datetime] | None:
        """Once it has ended, when the replies were given that no longer count."""
        if self.adopted_at:
            return EVER, self.adopted_at
        return (self.since, self.ended_at) if self.ended_at and self.is_silent else None


def drift_files(store: Bucket) -> list[Entry]:
    """Every check and every ended move, of any judge."""
    return [*store.files("drift", ".json"), *store.files("moves", ".json")]


def latest_drift(store: Bucket, version: str) -> DriftCheck | None:
    """The newest check, unless the judge has been calibrated as it is since."""
    return next(_checks(store, version, _ended_moves(store, version)), None)


def read_moves(store: Bucket, version: str) -> list[Move]:
    """Oldest first. The last may not have ended."""
    ended = _ended_moves(store, version)
    moved = list(takewhile(lambda check: check.has_moved, _checks(store, version, ended)))
    if not moved:
        return ended
    is_silent = not all(check.new_models for check in moved)
    return [*ended, Move(last_clean(store, version), is_silent, max(c.test.items for c in moved))]


def last_clean(store: Bucket, version: str) -> datetime:
    """When a check last saw the judge as it was, or its last move ended."""
    ended = _ended_moves(store, version)
    clean = (check for check in _checks(store, version, ended) if not check.has_moved)
    return next((check.covers_until or check.checked_at for check in clean), _last_end(ended))


def open_move(store: Bucket, version: str) -> Move | None:
    return next((move for move in read_moves(store, version) if not move.ended_at), None)


def save_ended_move(store: Bucket, version: str, move: Move) -> None:
    write_record(store, f"moves/{version}/{unique_name()}.json", move)


def _ended_moves(store: Bucket, version: str) -> list[Move]:
    files = store.files(f"moves/{version}", ".json")
    return [move for file in files if (move := read_record(store, file.path, Move))]


def _last_end(ended: list[Move]) -> datetime:
    return (ended[-1].ended_at if ended else None) or EVER


def _checks(store: Bucket, version: str, ended: list[Move]) -> Iterator[DriftCheck]:
    """Newest first, back to the end of the last move."""
    folders = store.children("drift")[0]  # a judge may serve under several criteria's names
    paths = [f.path for folder in folders for f in store.files(f"{folder}/{version}", ".json")]
    paths.sort(key=lambda path: path.rpartition("/")[2], reverse=True)
    checks = filter(None, (read_if_sound(store, path, DriftCheck) for path in paths))
    return takewhile(lambda check: check.checked_at >= _last_end(ended), checks)
