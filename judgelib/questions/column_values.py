"""A slice of the traffic that one value of one column picks out, in words and in SQL."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from judgelib.errors import InputError
from judgelib.logs.index import NO_SEGMENT
from judgelib.logs.sql import compile_sql
from judgelib.redaction.search import WITH_DIGEST


@dataclass(frozen=True)
class ColumnValue:
    """A slice: the rows that have one value in one column."""

    column: str
    value: str
    # Under `logs.group`, which of a trace's rows has it. None is the first that has any value.
    in_row: Literal["any", "no"] | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        return f"{self.column} {self.value!r}" + f" in {self.in_row} row" * bool(self.in_row)


def sql_for(column: str, value: str) -> str | None:
    """A value is trimmed text here, whichever type its column has. None if it is redacted."""
    if WITH_DIGEST.search(value.encode()):
        return None
    name, text = _sql_name(column), "'{}'".format(value.replace("'", "''"))
    as_text = f"TRIM(CAST({name} AS TEXT))"
    if value == NO_SEGMENT:
        return f"COALESCE({as_text}, '') IN ('', {text})"
    if re.fullmatch(r"-?\d+", value):
        return f"{as_text} IN ({text}, '{value}.0')"
    return f"{as_text} = {text}"


def _sql_name(column: str) -> str:
    """Without quotes, unless it is odd or is a keyword."""
    if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", column):
        with suppress(InputError):
            probe = {column: pl.Series(["it"])}
            sql = compile_sql(column, f"CAST({column} AS TEXT) = 'it'")
            if sql.evaluate(probe, 1, probe).item() is True:
                return column
    return '"{}"'.format(column.replace('"', '""'))
