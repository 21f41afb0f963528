"""Calibrations, each kept under a hash of its content, and the record of every test-set use."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple

from judgelib.stats.counts import Confusion
from judgelib.store.bucket import Bucket
from judgelib.store.classes import Classes
from judgelib.store.formats import (
    digest,
    hashed_fields,
    read_if_sound,
    read_record,
    unique_name,
    write_record,
)

_USUAL_SHARE = 0.1


SourceKey = tuple[date, int]
"""A day that labels were drawn from, and the rows that it then had; 0 if that is not known."""


class Drawn(NamedTuple):
    """How a row was drawn."""

    weight: float  # its share of the traffic over its share of the draw
    day_rows: int
    draw: int  # its number among the criterion's draws
    is_repeat: bool = False  # it takes the label of another row with its text


@dataclass(frozen=True)
class Trial:
    """One held-out item: what people said, and what the judge did."""

    id: str
    key: str  # of the text that the judge saw
    human: str | None  # None for a drawn row that was skipped or tied
    judge: str | None
    model: str | None
    segments: dict[str, str | None]
    day: date | None = None  # of its row
    labelled_on: date | None = None
    family: str | None = None  # a key that it shares with its relatives
    drawn: Drawn | None = None
    # The part of its weight from each draw that was aimed at a comparison, by the draw's id.
    aimed: dict[str, float] = field(default_factory=dict)

    @property
    def source_key(self) -> SourceKey | None:
        return (self.day, self.drawn.day_rows) if self.day and self.drawn else None

    def applies(self, not_applicable: Container[str | None]) -> bool:
        """Whether it is applicable by both its label and its verdict."""
        return self.human not in not_applicable and self.judge not in not_applicable


@dataclass(frozen=True)
class Calibration:
    """A judge version's verdicts on the held-out labels, from which its error rates follow."""

    criterion: str
    version: str
    passing: list[str]  # or else the upper side
    trials: list[Trial]
    measured_at: datetime
    output_tokens: float  # of the mean reply, for predicting cost
    parser_version: int = 1  # that read the trials' replies
    waiting: int = 0  # labels that are no trial yet, since the judge has not seen their items
    amended: tuple[str, str] | None = None  # by `forget`: its id, and the hash of what is left
    classes: Classes | None = None

    @property
    def not_applicable(self) -> tuple[str, ...]:
        return self.classes.not_applicable if self.classes else ()

    @cached_property
    def id(self) -> str:
        return self.amended[0] if self.amended and self.amended[1] == self._hash else self._hash

    def without(self, ids: Container[str]) -> Calibration:
        """Less these items' trials."""
        return self.with_trials([trial for trial in self.trials if trial.id not in ids])

    def with_trials(self, trials: list[Trial]) -> Calibration:
        """Under the id that publications know it by."""
        changed = replace(self, trials=trials)
        return replace(changed, amended=(self.id, changed._hash))

    def as_drawn_from(self, draws: Container[int], source: SourceKey) -> Calibration:
        """With the rows of these draws taken as those of one day."""
        trials = [
            replace(t, day=source[0], drawn=t.drawn._replace(day_rows=source[1]))
            if t.drawn and t.drawn.draw in draws
            else t
            for t in self.trials
        ]
        return self.with_trials(trials)

    @cached_property
    def _hash(self) -> str:
        names = "id key human judge model segments"
        trials = [hashed_fields(trial, names, drawn=None, aimed={}) for trial in self.trials]
        return f"c_{digest([self.version, sorted(self.passing), trials, *self.not_applicable])}"

    @property
    def models(self) -> list[str]:
        return usual_models(trial.model for trial in self.trials if trial.judge)

    @property
    def last_day(self) -> date:
        """Of the newest labelled row."""
        days = (trial.day or trial.labelled_on for trial in self.trials)
        return max(filter(None, days), default=self.measured_at.date())

    @property
    def is_usable(self) -> bool:
        """Imported labels need both passes and fails. Drawn ones say something even without."""
        drawn = (t for t in self.trials if t.drawn and t.drawn.weight)
        return any(t.human and t.judge for t in drawn) or self.count(self.trials).has_both_classes

    def count(self, trials: Iterable[Trial]) -> Confusion:
        """Plain counts of those that have both a label and a verdict, and are applicable."""
        passing, left_out = self.passing, self.not_applicable
        cells = Counter(
            (t.human in passing, t.judge in passing)
            for t in trials
            if t.human and t.judge and t.applies(left_out)
        )
        return Confusion.from_cells(cells)


@dataclass(frozen=True)
class Use:
    """One run of `calibrate`, or the first use of drawn labels."""

    version: str
    calibration_id: str
    item_ids: list[str]


def usual_models(named: Iterable[str | None]) -> list[str]:
    """A gateway may spread calls over a few names. One that seldom answers is a fallback."""
    counts = Counter(filter(None, named))
    least = min(_USUAL_SHARE * counts.total(), max(counts.values(), default=0))
    return sorted(model for model, count in counts.items() if count >= least)


def save_calibration(store: Bucket, calibration: Calibration) -> None:
    path = _path(calibration.criterion, calibration.id)
    if not store.stat(path):
        write_record(store, path, calibration)


def load_calibration(store: Bucket, criterion: str, calibration_id: str) -> Calibration | None:
    return read_record(store, _path(criterion, calibration_id), Calibration)


def record_use(store: Bucket, calibration: Calibration) -> None:
    save_calibration(store, calibration)
    use = Use(calibration.version, calibration.id, [trial.id for trial in calibration.trials])
    write_record(store, f"{_uses(calibration.criterion)}/{unique_name()}.{use.version}.json", use)


def read_uses(store: Bucket, criterion: str) -> list[Use]:
    files = store.files(_uses(criterion))
    return [use for file in files if (use := read_if_sound(store, file.path, Use))]


def latest_calibration(store: Bucket, criterion: str, version: str) -> Calibration | None:
    files = store.files(_uses(criterion), f".{version}.json")
    use = read_if_sound(store, files[-1].path, Use) if files else None
    return load_calibration(store, criterion, use.calibration_id) if use else None


def calibration_paths(store: Bucket) -> tuple[list[str], list[str]]:
    """Those of every criterion's calibrations, and those of their uses."""
    paths = [file.path for file in store.files("calibrations", ".json")]
    uses = [path for path in paths if path.split("/")[2:-1] == ["uses"]]
    return [path for path in paths if path.count("/") == 2], uses


def _path(criterion: str, calibration_id: str) -> str:
    return f"calibrations/{criterion}/{calibration_id}.json"


def _uses(criterion: str) -> str:
    return f"calibrations/{criterion}/uses"
