"""A stored item's columns, named and read as those of the logs are."""

from functools import lru_cache
from typing import Any

import polars as pl

from judgelib.config.logs import Logs, crossed
from judgelib.labels.records import Item
from judgelib.logs.fields import ABSENT, find_value
from judgelib.logs.index import NO_SEGMENT, as_names
from judgelib.logs.item_types import as_logged, types_of
from judgelib.logs.items import sql_behind, with_derived


def segments_of(item: Item, logs: Logs) -> dict[str, str | None]:
    """The item's segment in each dimension."""
    if logs.derive:
        derive = sql_behind(logs.derive, logs.segment_columns)
        item = Item(item.id, dict(with_derived(item.fields, derive)))
    parts = {name: [segment_of(item, c) for c in own] for name, own in logs.dimensions.items()}
    return {name: None if None in own else crossed(map(str, own)) for name, own in parts.items()}


def segment_of(item: Item, column: str) -> str | None:
    """The item's segment as the logs' index names it, or None if it has no such column."""
    value = find_value(item.fields, column)
    if value is ABSENT:
        return None
    if isinstance(value, dict | list):
        return _name.__wrapped__(column, value)
    return NO_SEGMENT if value is None else _name(column, value, types_of(item.fields).get(column))


def field_of(fields: dict[str, Any], column: str) -> Any:
    """A column's value, which may be nested; None if there is no such column."""
    value = find_value(fields, column)
    return None if value is ABSENT else value


@lru_cache(maxsize=4096, typed=True)
def _name(column: str, value: Any, type_name: str | None = None) -> str:
    if (typed := as_logged(column, [value], type_name)) is not None:
        return as_names(typed)[0] or NO_SEGMENT
    if isinstance(value, str):  # by far the commonest, and polars costs 100 times more
        return value.strip() or NO_SEGMENT
    return as_names(pl.Series(column, [value]))[0] or NO_SEGMENT
