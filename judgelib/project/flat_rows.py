"""Some rows, with each field of a struct, a map or JSON text under its dotted name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa

from judgelib.judge.json_text import unpacked
from judgelib.judge.parts import Fields
from judgelib.judge.spans.span import Row, is_given, plain_name
from judgelib.logs.traces import records

_DEEPEST = 6


class FlatRows:
    """Finds columns and fields by name, however the name is spelt."""

    def __init__(self, table: pa.Table) -> None:
        self.rows, self.columns = records(table), table.column_names
        self.any_row = Row(dict.fromkeys(self.columns) | self.rows[0])

    @cached_property
    def values(self) -> dict[str, dict[int, Any]]:
        """The texts and numbers under each name, by row."""
        found: dict[str, dict[int, Any]] = defaultdict(dict)
        for number, row in enumerate(self.rows):
            for name, value in _scalars(row, "", _DEEPEST):
                found[name][number] = value
        return dict(found)

    def find(self, *patterns: str) -> str | None:
        """The name that fits the earliest pattern and has a value. Patterns have no `_`."""
        return _first(patterns, sorted(self.values, key=len))

    def column(self, *names: str) -> str | None:
        """The first of these that is a column, even an empty one."""
        return _first(tuple(re.escape(plain_name(name)) for name in names), self.columns)

    def distinct(self, name: str) -> list[str]:
        return sorted(set(map(str, self.values.get(name, {}).values())))

    def grouped_by(self, name: str) -> list[list[int]]:
        """The numbers of the rows that share each value."""
        found = defaultdict(list)
        for number, value in self.values.get(name, {}).items():
            found[value].append(number)
        return list(found.values())


def _first(patterns: tuple[str, ...], names: list[str]) -> str | None:
    found = (n for pattern in patterns for n in names if re.fullmatch(pattern, plain_name(n)))
    return next(found, None)


def _scalars(fields: Fields, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value := unpacked(value), dict):
            yield from _scalars(value, f"{prefix}{key}.", depth - 1) if depth else ()
        elif is_given(value) and not isinstance(value, list):
            yield f"{prefix}{key}", value


def in_sql(name: str) -> str:
    is_bare = re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", name, re.ASCII)
    return name if is_bare else '"{}"'.format(name.replace('"', '""'))
