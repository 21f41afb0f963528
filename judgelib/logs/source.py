"""What a job needs of the logs, whichever way they are stored."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from judgelib.errors import InputError, suggest
from judgelib.logs.fields import may_have
from judgelib.store.day_counts import Source


class Skipped(NamedTuple):
    """A file or folder among the logs that is not read, and why."""

    location: str
    reason: str


class SourceFile(Protocol):
    """One version of a file of the logs. It is sent to the tasks that read it."""

    @property
    def location(self) -> str: ...
    @property
    def version(self) -> Source: ...
    @property
    def reads_at_once(self) -> int: ...
    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        """These columns (None for all), in batches of bounded size. One that it lacks is null.

        Raises LogsChanged if the file is no longer this version.
        """


@dataclass(frozen=True, eq=False)
class WrappingFile:
    """The base of a SourceFile that differs from another only in how it reads."""

    file: SourceFile

    @property
    def location(self) -> str:
        return self.file.location

    @property
    def version(self) -> Source:
        return self.file.version

    @property
    def reads_at_once(self) -> int:
        return self.file.reads_at_once


@dataclass(slots=True)
class Fragment:
    """Rows that can be read by themselves, such as a row group, and their possible days."""

    file: SourceFile
    columns: tuple[str, ...]
    index: int  # within its file
    rows: int
    bytes_per_row: int
    first_day: date = date.min
    last_day: date = date.max
    written: int = 0  # in a table, higher for a file that was committed later
    first: int = 0  # the position of its first row, once fragments are `numbered`
    own_columns: tuple[str, ...] | None = None  # where `columns` has those of other files too
    reach: int = 0  # `logs.group.days`

    def may_hold(self, day: date) -> bool:
        """Whether it is needed for the day, as `days_around` has it."""
        after, before = (self.first_day - day).days, (day - self.last_day).days
        return after <= self.reach and before <= 2 * self.reach

    def may_be_dated(self, day: date) -> bool:
        """Whether its own rows may be of the day."""
        return self.first_day <= day <= self.last_day


class LogSource(Protocol):
    """The logs of a period, as they were when they were listed."""

    @property
    def skipped(self) -> list[Skipped]: ...
    @property
    def versions(self) -> Collection[Source]: ...
    def fragments(self) -> list[Fragment]:
        """All that may hold a day of the period."""

    def is_unchanged(self, day: date, fingerprint: Collection[Source]) -> bool:
        """Whether a day's rows are still those of these files, as far as metadata can tell."""

    def damage_to(self, day: date) -> InputError | None:
        """The error of a file that the day needs, and that cannot be read."""


def fingerprint(fragments: Sequence[Fragment], day: date) -> list[Source]:
    """The versions of the files that may hold a day."""
    return sorted({fragment.file.version for fragment in fragments if fragment.may_hold(day)})


def numbered(fragments: Sequence[Fragment]) -> list[Fragment]:
    """Newest first, with each row's position counted from zero across all of them."""
    ordered = sorted(fragments, key=lambda fragment: fragment.last_day, reverse=True)
    firsts = accumulate((fragment.rows for fragment in ordered), initial=0)
    return [replace(f, first=first) for f, first in zip(ordered, firsts, strict=False)]


def fragment_at(positions: pl.Series, firsts: Sequence[int] | pl.Series) -> pl.Series:
    """Which of the `numbered` fragments holds each position, given the `first` of each."""
    return pl.Series("fragment", np.searchsorted(firsts, positions, "right") - 1)


def require_column(fragments: Sequence[Fragment], name: str, use: str, *, everywhere: bool) -> None:
    """Refuse logs in which no file has a column or, with `everywhere`, any file lacks it."""
    lacking = [fragment for fragment in fragments if not may_have(fragment.columns, name)]
    if lacking and (everywhere or len(lacking) == len(fragments)):
        raise InputError(
            f"{use}: {lacking[0].file.location} has no column {name!r}. "
            f"{suggest(name, lacking[0].columns)}"
        )
