"""A question's filter and grouping, as the segments that a config might have named."""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from judgelib.config.logs import CROSS, OVERALL, Logs, crossed
from judgelib.days.pooling import pool_days
from judgelib.errors import InputError
from judgelib.logs.index import NO_SEGMENT, as_names
from judgelib.logs.sql import compile_sql
from judgelib.store.day_counts import WHOLE_DAY, DayCounts, Part

WHERE, INSIDE = "--where", "yes"  # the filter's column, and its value for the rows that it keeps
SEGMENT = "--segment"  # begins the name of a column that seeks a value in each row of a trace


@dataclass(frozen=True)
class Slicing:
    """Breakdowns of the rows of which `where` is true.

    The other rows stay, as segments of their own: their labels tell how much segments differ.
    """

    breakdowns: Sequence[Sequence[str]] = ((),)
    where: str | None = None

    def __post_init__(self) -> None:
        if self.where is not None:
            if not self.where.strip():
                raise InputError("--where is empty. For all the rows, leave it out.")
            compile_sql(WHERE, self.where)
        if any(OVERALL in columns for columns in self.breakdowns):
            raise InputError(f"{OVERALL!r} names the whole traffic. Rename it with logs.derive.")

    @classmethod
    def each_of(cls, columns: Sequence[str]) -> Self:
        return cls([[column] for column in columns] or [()])

    @cached_property
    def dimensions(self) -> dict[str, list[str]]:
        """The columns of each breakdown, by its name. The whole traffic needs none."""
        lists = ([*[WHERE] * bool(self.where), *own] for own in self.breakdowns)
        return {crossed(columns): columns for columns in lists if columns}

    def applied_to(self, logs: Logs) -> Logs:
        """The whole traffic keeps the config's segments, by which labels may be weighted."""
        if not self.dimensions:
            return logs
        inside = {WHERE: marking(self.where)} if self.where else {}
        segments = list(self.dimensions.values())
        return logs.model_copy(update={"derive": logs.derive | inside, "segments": segments})

    def values_of(self, part: Part) -> dict[str, str] | None:
        """A slice's value in each column. None for rows that the filter leaves out."""
        if part[0] not in self.dimensions:
            return {} if part == WHOLE_DAY and not self.dimensions else None
        columns = self.dimensions[part[0]]
        values = dict(zip(columns, uncrossed(part[1], len(columns)), strict=True))
        return values if values.pop(WHERE, INSIDE) == INSIDE else None

    def part_of(self, values: dict[str, str]) -> Part:
        """The inverse of `values_of`."""
        named = ({WHERE: INSIDE} if self.where else {}) | values
        return (crossed(named), crossed(named.values())) if named else WHOLE_DAY

    def from_segments(self, counted: DayCounts) -> DayCounts | None:
        """The day's slices, if its stored segments have all the columns that they need."""
        if not self.dimensions:
            return counted
        stored = {name: uncrossed(name) for name in counted.dimensions}
        parts = {WHOLE_DAY: WHOLE_DAY}
        for dimension, columns in self.dimensions.items():
            for name in sorted(stored, key=lambda name: len(stored[name])):
                segments = [row.segment for row in counted.counts if row.dimension == name]
                if not any(part[0] == name for part in parts) and (
                    slices := self._slices(segments, stored[name], columns)
                ):
                    pairs = zip(segments, slices, strict=True)
                    parts |= {(name, old): (dimension, new) for old, new in pairs}
                    break
            else:
                return None
        return pool_days([counted], parts.get)

    def _slices(self, segments: list[str], have: list[str], want: list[str]) -> list[str] | None:
        rows = [uncrossed(segment, len(have)) for segment in segments]
        values = dict(zip(have, map(list, zip(*rows, strict=True)), strict=True))
        if self.where and (inside := _filtered(self.where, values)):
            values[WHERE] = inside
        if not values.keys() >= set(want):
            return None
        return list(map(crossed, zip(*map(values.get, want), strict=True)))


def marking(where: str) -> str:
    """A column's SQL. A trace takes its first value, and so is INSIDE if any of its rows is."""
    return f"CASE WHEN ({where}\n) THEN '{INSIDE}' END"


def without_columns(counted: DayCounts, columns: Set[str]) -> DayCounts:
    """Less its breakdowns by any of these."""
    gone = {name for name in counted.dimensions if not columns.isdisjoint(uncrossed(name))}
    return pool_days([counted], lambda part: None if part[0] in gone else part) if gone else counted


def _filtered(where: str, values: dict[str, list[str]]) -> list[str] | None:
    """None unless segments decide it. They are text, and `(none)` may have been null or blank."""
    answers = [
        _kept(
            where, {name: pl.Series(own).replace(NO_SEGMENT, none) for name, own in values.items()}
        )
        for none in (None, "")
    ]
    return answers[0] if answers[1] in (None, answers[0]) else None


def _kept(where: str, texts: dict[str, pl.Series]) -> list[str] | None:
    table = pl.DataFrame(texts)
    read = pl.read_csv(table.write_csv().encode(), infer_schema_length=None)
    # 007 is no number.
    typed = {n: read[n] if as_names(read[n]).equals(own) else own for n, own in texts.items()}
    for columns in typed, texts:
        with suppress(InputError):
            found = compile_sql(WHERE, where).evaluate(columns, len(table), texts)
            if found.dtype == pl.Boolean:
                return [INSIDE if is_kept else NO_SEGMENT for is_kept in found]
    return None


def uncrossed(name: str, parts: int | None = None) -> list[str]:
    if parts == 1 or CROSS not in name:
        return [name]
    return [part.replace(r"\|", "|") for part in re.split(re.escape(CROSS), name)]
