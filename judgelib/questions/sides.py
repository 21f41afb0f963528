"""The two sides of a comparison, from the values that a user typed."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.labels.records import span
from judgelib.logs.index import NO_SEGMENT, redactor_of, segment_columns
from judgelib.questions.query import Query
from judgelib.store.day_counts import Part
from judgelib.store.metrics import Basis

_VALUES_SHOWN = 20
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?")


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


def find_sides(query: Query, basis: Basis, period: Period, a: object, b: object) -> Sides:
    """Refuses a value that no row has, or that several fit, and the same one twice."""
    slicing, redactor = query.slicing, redactor_of(query.config.logs, query.config.redact)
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
        fitting = fitting or fitting_values(redactor.name(str(typed).strip(), column), found)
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
    """The value itself, or else those that differ only in case or in a number's or time's form."""
    text = ("" if typed is None else str(typed).strip()) or NO_SEGMENT
    if text in values:
        return [text]
    forms = {_plain(text)}
    with suppress(ValueError):
        forms |= {_plain(str(float(text)))} if "." in text else set()
    return [value for value in values if _plain(value) in forms]


def _plain(value: str) -> str:
    if time := _TIME.fullmatch(value):
        return f"{time[1]} {time[2] or '00:00'}{time[3] or ':00'}{(time[4] or '').rstrip('0.')}"
    return re.sub(r"^(-?\d+)\.0+$", r"\1", value.casefold())


def _listed(values: Collection[str]) -> str:
    more = len(values) - _VALUES_SHOWN
    shown = ", ".join(map(repr, sorted(values)[:_VALUES_SHOWN]))
    return f"{shown} and {more:,} more" if more > 0 else shown
