"""Reading a day, and a selection of its failures, from a URL."""

from typing import Annotated, Literal

from fastapi import Query, Request

from judgelib.config import Config
from judgelib.dates import Period, parse_day
from judgelib.errors import InputError
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.failures.selection import Selection
from judgelib.report.links import DayAddress
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.metrics import published_days

MOST_COLUMNS = 8
Repeated = Annotated[list[str], Query(default_factory=list, max_length=MOST_COLUMNS)]


def refuse_sql(request: Request) -> None:
    """To pass over a filter would answer another question than was asked."""
    if "where" in request.query_params:
        raise InputError("The server takes no SQL. Use --where with the command.")


def day_in_url(config: Config, criterion: str, day: str) -> DayAddress:
    """By default the first criterion, and the newest day."""
    name = criterion or next(iter(config.criteria))
    config.criterion(name)
    if not (days := [parse_day(day)] if day else published_days(Bucket(config.store))):
        raise InputError("No day is published yet. Judge one with `judgelib run`.")
    return DayAddress(name, Period.of(days[0]).first)


def selection_in_url(
    column: Repeated,
    value: Repeated,
    in_row: Literal["any", "no"] | None = None,
    theme: str = "",
    label: str = "",
) -> Selection:
    if len(column) != len(value):
        raise InputError("Give a value for each column, as in column=product&value=billing.")
    pairs = [pair for pair in zip(column, value, strict=True) if pair != WHOLE_DAY]
    segments = tuple(ColumnValue(*pair, in_row=in_row) for pair in pairs)
    return Selection(None, segments, theme or None, label or None)
