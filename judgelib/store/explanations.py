"""A drop's causes and themes, kept since the logs that gave them expire. No trace text is here."""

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
class SafeTheme:
    """A theme that grew."""

    id: str
    name: str | None  # with a gap for each word that may be a trace's; None if that is all
    share: float
    share_before: float | None


@dataclass(frozen=True)
class Explanation:
    """What is known of one day's fall."""

    made_from: str  # a digest of the days' counts, `redact` and the forgotten rows
    calibration_id: str | None
    has_read_logs: bool  # or else only the stored segments were searched
    causes: list[SafeCause]  # the strongest first
    themes: list[SafeTheme] | None = None  # None until they have been sought


def read_explanation(store: Bucket, day: date, criterion: str) -> Explanation | None:
    return read_if_sound(store, _path(day, criterion), Explanation)


def save_explanation(store: Bucket, day: date, criterion: str, found: Explanation) -> None:
    write_record(store, _path(day, criterion), found)


def _path(day: date, criterion: str) -> str:
    return f"alerts/causes/dt={day}/{criterion}.json"
