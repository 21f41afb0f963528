"""How a day, and a selection of its failures, are spelt in a URL and in a command."""

import shlex
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode

from fastapi import Query, Request

from judgelib.config import Config
from judgelib.dates import Period, parse_day
from judgelib.errors import InputError
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.failures.selection import Selection
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.metrics import published_days

MOST_COLUMNS = 8
Repeated = Annotated[list[str], Query(default_factory=list, max_length=MOST_COLUMNS)]


def refuse_sql(request: Request) -> None:
    """To pass over a filter would answer another question than was asked."""
    if "where" in request.query_params:
        raise InputError("The server takes no SQL. Use --where with the command.")


@dataclass(frozen=True)
class Address:
    """One criterion's day, and perhaps some of its failures."""

    criterion: str
    day: date
    selection: Selection = field(default_factory=Selection)

    @classmethod
    def of(cls, config: Config, criterion: str, day: str) -> Self:
        """By default the first criterion, and the newest day."""
        name = criterion or next(iter(config.criteria))
        config.criterion(name)
        if not (days := [parse_day(day)] if day else published_days(Bucket(config.store))):
            raise InputError("No day is published yet. Judge one with `judgelib run`.")
        return cls(name, Period.of(days[0]).first)

    def url(self, path: str, **more: object) -> str:
        return f"{path}?{urlencode([*self._pairs(), *more.items()])}"

    def on(self, day: date) -> Address:
        return Address(self.criterion, day)

    def only(self, *segments: ColumnValue, **others: Any) -> Address:
        """Another selection of the same day."""
        return Address(self.criterion, self.day, Selection(segments=segments, **others))

    @property
    def command(self) -> str:
        words = ["judgelib", "failures", "CONFIG"]
        for name, value in self._pairs():
            option = {"column": ["--segment"], "value": [], "in_row": ["--in-row"]}
            words += [*option.get(name, [f"--{name}"]), value]
        return shlex.join([*words, "--out", "failures.csv"])

    def _pairs(self) -> list[tuple[str, str]]:
        own, pairs = self.selection, [("criterion", self.criterion), ("date", str(self.day))]
        for segment in own.segments:
            pairs += [("column", segment.column), ("value", segment.value)]
        in_row = own.segments[0].in_row if own.segments else None
        others = {"in_row": in_row, "theme": own.theme, "label": own.label}
        return pairs + [(name, value) for name, value in others.items() if value]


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
