"""A drop's causes, kept since the logs that gave them expire. Nothing here is one row's."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from judgelib.store.bucket import Bucket
from judgelib.store.formats import read_if_sound, write_record


class SafeName(NamedTuple):
    """A slice, as far as it may be named."""

    column: str
    value: str | None  # None where it might be a trace's text
    in_row: str | None


@dataclass(frozen=True)
class SafeCause:
    """A cause of a fall, as `why` gives it."""

    names: list[SafeName]  # of the same rows
    kind: str
    share_before: float
    share_after: float
    not_applicable_before: float = 0.0
    not_applicable_after: float = 0.0
    # These rest on labels, and are None once the day has others.
    contribution: float | None = None
    rate_before: float | None = None
    rate_after: float | None = None
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None

    def without_rates(self) -> SafeCause:
        shares = self.share_before, self.share_after
        left_out = self.not_applicable_before, self.not_applicable_after
        return SafeCause(self.names, self.kind, *shares, *left_out)


@dataclass(frozen=True)
class DropExplanation:
    """What is known of one day's fall."""

    made_from: str  # a digest of the days' counts, the passing labels and `redact`
    calibration_id: str | None
    has_read_logs: bool  # or else only the stored segments were searched
    causes: list[SafeCause]  # the strongest first


def read_explanation(store: Bucket, day: date, criterion: str) -> DropExplanation | None:
    return read_if_sound(store, _path(day, criterion), DropExplanation)


def save_explanation(store: Bucket, day: date, criterion: str, found: DropExplanation) -> None:
    write_record(store, _path(day, criterion), found)


def _path(day: date, criterion: str) -> str:
    return f"alerts/causes/dt={day}/{criterion}.json"
