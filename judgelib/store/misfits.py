"""Labels that newer ones have refuted, and how far the published days allow for that."""

from dataclasses import dataclass, field, replace
from datetime import date

from judgelib.store.bucket import Bucket
from judgelib.store.formats import read_if_sound, write_record

_SAME_REFUTAL = 90  # days between the first drawn labels of two


@dataclass(frozen=True)
class Misfit:
    """Newer drawn labels do not fit older ones."""

    after: date | None  # the judge changed after this day; None where imported labels are refuted
    by: date  # and by this one
    older: int  # labels
    newer: int
    p_value: float

    def repeats(self, other: Misfit) -> bool:
        """Further labels move its dates a little."""
        if self.after is None or other.after is None:
            return self.after == other.after and abs(self.by - other.by).days <= _SAME_REFUTAL
        return self.after <= other.by and other.after <= self.by

    def __str__(self) -> str:
        if self.after is None:
            return (
                f"{self.newer:,} drawn labels refute the {self.older:,} imported ones "
                f"(p = {self.p_value:.1g}), which no longer count for days like theirs."
            )
        return (
            f"The judge errs otherwise than it did: it changed after {self.after} and by "
            f"{self.by} (p = {self.p_value:.1g}). The {self.older:,} older labels no longer count "
            f"for later days, which rest on the {self.newer:,} newer ones."
        )


@dataclass(frozen=True)
class Corrected:
    """What stood when the published days were last corrected."""

    retired_before: date | None = None
    standing: list[Misfit] = field(default_factory=list)
    reported: list[Misfit] = field(default_factory=list)  # ever
    to_alert: list[Misfit] = field(default_factory=list)
    alert_day: date | None = None  # of the run that raises them, and so of its reruns

    def with_alerts(self, new: list[Misfit], main_day: date | None) -> Corrected:
        """A backfill raises no alert, so what it finds waits for the next nightly run."""
        is_waiting = self.alert_day in (None, main_day)
        if not new and not (self.to_alert and is_waiting):
            return self
        return replace(self, to_alert=[*self.to_alert * is_waiting, *new], alert_day=main_day)


def read_corrected(store: Bucket, criterion: str, version: str) -> Corrected:
    return read_if_sound(store, _path(criterion, version), Corrected) or Corrected()


def save_corrected(store: Bucket, criterion: str, version: str, corrected: Corrected) -> None:
    write_record(store, _path(criterion, version), corrected)


def _path(criterion: str, version: str) -> str:
    return f"calibrations/{criterion}/corrected/{version}.json"
