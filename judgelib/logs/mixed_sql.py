"""SQL over values that differ in type: it runs once for each kind of row."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from judgelib.cells.mixed import exact_column
from judgelib.cells.values import plain
from judgelib.errors import InputError
from judgelib.logs.arrow_types import simplify
from judgelib.logs.fields import json_text

Evaluate = Callable[[Mapping[str, pl.Series], int], pl.Series]
Inputs = Mapping[str, pl.Series | list[Any]]
_INT64 = range(-(1 << 63), 1 << 63)


def evaluate_by_type(evaluate: Evaluate, inputs: Inputs, rows: int) -> pa.Array:
    """An expression's values. An input that is a list has plain values, of any types."""
    mixed = [values for values in inputs.values() if isinstance(values, list)]
    alike: dict[object, list[int]] = defaultdict(list)
    for number, kinds in enumerate(zip(*(map(_kind, values) for values in mixed), strict=True)):
        alike[kinds].append(number)
    if not alike:
        return _as_arrow(evaluate({name: pl.Series(own) for name, own in inputs.items()}, rows))
    parts = [_evaluate_alike(evaluate, inputs, numbers) for numbers in alike.values()]
    places = np.argsort(np.concatenate(list(alike.values())))
    typed = [part for part in parts if isinstance(part, pl.Series)]
    if len(typed) == len(parts) and len({part.dtype for part in typed} - {pl.Null()}) < 2:
        frames = [part.to_frame("value") for part in typed]
        return _as_arrow(pl.concat(frames, how="vertical_relaxed").to_series().gather(places))
    lists = (part if isinstance(part, list) else map(plain, part.to_list()) for part in parts)
    values = [value for own in lists for value in own]
    return exact_column([values[place] for place in places])


def _evaluate_alike(evaluate: Evaluate, inputs: Inputs, rows: list[int]) -> pl.Series | list[Any]:
    typed = {name: own.gather(rows) for name, own in inputs.items() if isinstance(own, pl.Series)}
    mixed = {name: [own[n] for n in rows] for name, own in inputs.items() if isinstance(own, list)}
    nested = [name for name, values in mixed.items() if isinstance(values[0], list | dict)]

    def evaluate_as(show: Callable[[Any], Any]) -> pl.Series | list[Any]:
        shown = {name: list(map(show, values)) for name, values in mixed.items()}
        columns = {name: pl.Series(name, pa.array(values)) for name, values in shown.items()}
        made = evaluate(typed | columns, len(rows))
        if not nested or made.dtype not in (pl.String, pl.List):
            return made
        # A list or an object that is only passed on, as by COALESCE, is itself again.
        return [
            next((mixed[name][n] for name in nested if shown[name][n] == value), plain(value))
            for n, value in enumerate(made.to_list())
        ]

    try:
        return evaluate_as(_as_list)
    except InputError:
        with suppress(InputError):  # LIKE and the functions of text see a list's JSON
            return evaluate_as(_as_scalar)
        raise


def _as_scalar(value: Any) -> Any:
    return json_text(value) if isinstance(value, list | dict) or _is_huge(value) else value


def _as_list(value: Any) -> Any:
    """A list has one type in SQL, so any but numbers or booleans is of text."""
    if not isinstance(value, list):
        return _as_scalar(value)
    kind = _item_kind(value)
    convert = json_text if kind is str else kind
    return [None if item is None else convert(item) for item in value]


def _kind(value: Any) -> object:
    if isinstance(value, list):
        return list, _item_kind(value)
    return "huge" if _is_huge(value) else type(value)


def _item_kind(items: list[Any]) -> type:
    kinds = {str if _is_huge(item) else type(item) for item in items if item is not None}
    if kinds <= {bool} or kinds == {int}:
        return next(iter(kinds), type(None))
    return float if kinds <= {int, float} else str


def _is_huge(value: Any) -> bool:
    return type(value) is int and value not in _INT64


def _as_arrow(values: pl.Series) -> pa.Array:
    return simplify(values.rechunk().to_arrow())
