"""Rows that belong to no day: how many there are beside each day's rows, and which."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.logs.index import as_names, redactor_of, series
from judgelib.logs.reading import read_rows
from judgelib.logs.source import Fragment, fragment_at

_EXAMPLES = 5


class Undated(NamedTuple):
    """Some rows of one fragment that have no usable time."""

    fragment: Fragment
    rows: int
    ids: list[str | None]  # of the first few
    unusable: int  # those that do have a value, which is no time
    first_unusable: int | None  # its position


class LeftOut(NamedTuple):
    """The rows with no usable time among the fragments that may hold one day."""

    rows: int
    share: float
    examples: list[str]


def find_undated(index: pl.DataFrame, fragments: Sequence[Fragment]) -> list[Undated]:
    rows = index.filter(pl.col("day").is_null())
    own = fragment_at(rows["position"], [fragment.first for fragment in fragments])
    found = rows.group_by(own, maintain_order=True).agg(
        pl.len(),
        pl.col("id").head(_EXAMPLES),
        pl.sum("has_time"),
        pl.col("position").filter("has_time").min(),
    )
    return [Undated(fragments[number], *rest) for number, *rest in found.iter_rows()]


def left_out(undated: Iterable[Undated], fragments: Sequence[Fragment], day: date) -> LeftOut:
    near = [found for found in undated if found.fragment.may_be_dated(day)]
    count = sum(found.rows for found in near)
    examples = (
        f"{f'id {id_[:80]!r}' if id_ else 'a row with no id'} in {found.fragment.file.location}"
        for found in near
        for id_ in found.ids
    )
    share = count / sum(f.rows for f in fragments if f.may_be_dated(day)) if count else 0.0
    return LeftOut(count, share, list(islice(examples, _EXAMPLES)))


def time_error(undated: Sequence[Undated], unusable: int, total: int, config: Config) -> InputError:
    """The error for a column of which so many values are no time. It shows one of them."""
    example, logs = next(found for found in undated if found.unusable), config.logs
    [(_, table)] = read_rows([example.fragment], [logs.time], np.array([example.first_unusable]))
    value = as_names(series(table, logs.time))[0] or ""
    value = redactor_of(config.logs, config.redact).name(value)[:32]
    return InputError(
        f"logs.time: cannot read {value!r} in {logs.time!r} as a time, in "
        f"{example.fragment.file.location}; {unusable:,} of {total:,} rows are like it. Write it "
        "year first, as in 2027-01-31T09:30:00Z, or as an epoch number."
    )
