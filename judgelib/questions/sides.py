"""The two sides of a comparison, from the values that a user typed."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.days.pooling import Part
from judgelib.errors import InputError
from judgelib.labels.records import span
from judgelib.logs.index import NO_SEGMENT, segment_columns
from judgelib.questions.slices import Slicing
from judgelib.store.metrics import Basis

_VALUES_SHOWN = 20


class Sides(NamedTuple):
    """A and B, as the logs spell them and as segments of a query."""

    values: Sequence[str]
    parts: tuple[Part, Part]

    def of_row(self, config: Config) -> pl.Expr:
        """The `side` of a judged day's row: 0 for A, 1 for B, and 2 for the rest."""
        (dimension, a), (_, b) = self.parts
        segment = pl.col(segment_columns(config.logs)[dimension])
        side = pl.when(segment == a).then(0).when(segment == b).then(1).otherwise(2)
        return side.cast(pl.Int8).alias("side")


def find_sides(slicing: Slicing, basis: Basis, period: Period, a: object, b: object) -> Sides:
    """Refuses a value that no row has, or that several fit, and the same one twice."""
    [[column]], found = slicing.breakdowns, dict[str, Part]()
    for counts in basis.counted.counts:
        if counts.n_rows and (values := slicing.values_of(counts[:2])):
            found[values[column]] = counts[:2]
    rows = f"row of {span(period.first, period.last)}"
    rows += f" where {slicing.where}" if slicing.where else ""
    if not found:
        raise InputError(f"There is no {rows}.")
    chosen = []
    for option, typed in ("--a", a), ("--b", b):
        fitting = fitting_values(typed, found)
        if not fitting:
            raise InputError(
                f"{option}: no {rows} has {column} = {typed!r}. Its values are {_listed(found)}."
            )
        if fitting[1:]:
            raise InputError(f"{option}: {typed!r} fits {_listed(fitting)}. Give one exactly.")
        chosen += fitting
    if chosen[0] == chosen[1]:
        raise InputError(
            f"--a and --b are both {chosen[0]!r}. The values of {column} are {_listed(found)}."
        )
    return Sides(chosen, (found[chosen[0]], found[chosen[1]]))


def fitting_values(typed: object, values: Collection[str]) -> list[str]:
    """The value itself, or else those that differ only in case or in how a number is written."""
    text = ("" if typed is None else str(typed).strip()) or NO_SEGMENT
    if text in values:
        return [text]
    forms = {_plain(text)}
    with suppress(ValueError):
        forms |= {_plain(str(float(text)))} if "." in text else set()
    return [value for value in values if _plain(value) in forms]


def _plain(value: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", value.casefold())


def _listed(values: Collection[str]) -> str:
    more = len(values) - _VALUES_SHOWN
    shown = ", ".join(map(repr, sorted(values)[:_VALUES_SHOWN]))
    return f"{shown} and {more:,} more" if more > 0 else shown
