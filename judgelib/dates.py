"""Days, as someone types them, and periods of them."""

import re
from calendar import monthrange
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal, Self, get_args
from zoneinfo import ZoneInfo

from judgelib.errors import InputError

MAX_DAYS = 3660
Unit = Literal["day", "week", "month"]
UNITS: tuple[Unit, ...] = get_args(Unit)


def as_day(day: date | str) -> date:
    """For the public functions, which also take a day as text, or a moment in it."""
    if isinstance(day, date):
        return day.date() if isinstance(day, datetime) else day
    return parse_day(str(day))


def parse_day(text: str) -> date:
    """Year first, as 2027-01-31, 2027/1/31, 20270131 or 2027-W04-7."""
    with suppress(ValueError):
        if parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
            return date(*map(int, parts.groups()))
        # Left to itself, Python takes a whole week for its Monday.
        if re.fullmatch(r"\d{8}|\d{4}-W\d\d-\d|\d{4}W\d{3}", text):
            return date.fromisoformat(text)
    raise InputError(f"{text[:40]!r} is not a date. Give one day, year first, as in 2027-01-31.")


@dataclass(frozen=True)
class Period(Collection[date]):
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    def __post_init__(self) -> None:
        first, last = self.first, self.last
        if first > last:
            raise InputError(f"The first day, {first}, is after the last, {last}.")
        if len(self) > MAX_DAYS or not 1900 <= first.year <= last.year < 3000:
            raise InputError(
                f"{first} to {last} is out of range: give up to {MAX_DAYS:,} real days."
            )

    @classmethod
    def of(cls, first: date | str, last: date | str | None = None) -> Self:
        """With no `last`, that one day."""
        return cls(as_day(first), as_day(last or first))

    def with_days_before(self, days: int) -> Period:
        return Period(self.first - timedelta(min(days, 10_000)), self.last)

    @classmethod
    def around(cls, day: date, unit: Unit) -> Self:
        """The day itself, its week from Monday, or its month."""
        if unit == "week":
            monday = day - timedelta(day.weekday())
            return cls(monday, monday + timedelta(6))
        if unit == "month":
            return cls(day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1]))
        return cls(day, day)

    def split(self, unit: Unit | None) -> list[Period]:
        """The first and the last may be cut short."""
        if unit is None:
            return [self]
        if unit not in UNITS:
            raise InputError(f"A period is a day, a week or a month, not {unit!r}.")
        whole = dict.fromkeys(self.around(day, unit) for day in self)
        return [Period(max(p.first, self.first), min(p.last, self.last)) for p in whole]

    def __len__(self) -> int:
        return (self.last - self.first).days + 1

    def __iter__(self) -> Iterator[date]:
        return (self.first + timedelta(days) for days in range(len(self)))

    def __contains__(self, day: object) -> bool:
        return isinstance(day, date) and self.first <= day <= self.last


def yesterday(timezone: str) -> date:
    return datetime.now(ZoneInfo(timezone)).date() - timedelta(days=1)
