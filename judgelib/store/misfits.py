"""Labels that newer ones have refuted, and how far the published days allow for that."""

from dataclasses import dataclass, field
from datetime import date

from judgelib.store.bucket import Bucket
from judgelib.store.formats import read_if_sound, write_record


@dataclass(frozen=True)
class Misfit:
    """Newer drawn labels do not fit older ones."""

    after: date | None  # the judge changed after this day; None where imported labels are refuted
    by: date  # and by this one
    older: int  # labels
    newer: int
    p_value: float

    def lies_between(self, first: date, last: date) -> bool:
        """Whether the judge may have changed from the one day to the other."""
        return self.after is not None and first < self.by and last > self.after

    def repeats(self, earlier: "Misfit") -> bool:
        """Further labels move its dates a little, and old ones leave the window."""
        if self.after is None:
            return earlier.after is None and self.older <= earlier.older
        return earlier.lies_between(self.after, self.by)

    def __str__(self) -> str:
        if self.after is None:
            return (
                f"{self.newer:,} drawn labels refute the {self.older:,} imported ones "
                f"(p = {self.p_value:.1g}), which no longer count."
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
    misfits: list[tuple[date, date] | None] = field(default_factory=list)  # their dates, if any
    reported: list[Misfit] = field(default_factory=list)  # ever


def read_corrected(store: Bucket, criterion: str, version: str) -> Corrected:
    return read_if_sound(store, _path(criterion, version), Corrected) or Corrected()


def save_corrected(store: Bucket, criterion: str, version: str, corrected: Corrected) -> None:
    write_record(store, _path(criterion, version), corrected)


def _path(criterion: str, version: str) -> str:
    return f"calibrations/{criterion}/corrected/{version}.json"
