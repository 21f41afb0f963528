"""Columns that SQL makes of the stored ones: those of `logs.derive`, and the filters' answers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Self

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from judgelib.cells.mixed import Mixed
from judgelib.cells.values import is_text
from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.logs.fields import find_column, outer_names
from judgelib.logs.index import KEPT, series, trace_filters
from judgelib.logs.mixed_sql import evaluate_by_type
from judgelib.logs.source import Fragment, WrappingFile
from judgelib.logs.sql import compile_sql


@dataclass(frozen=True, eq=False)
class Derivation:
    """How each such column is made. One may read those that are listed before it."""

    sql: Mapping[str, str]
    inputs: Mapping[str, list[str]]
    stored: Collection[str]
    filters: Mapping[str, str]  # the config key of each that is a filter's answer

    @classmethod
    def of(
        cls, sql: Mapping[str, str], stored: Collection[str], filters: Mapping[str, str]
    ) -> Self:
        known, inputs = list(stored), {}
        for name, text in sql.items():
            inputs[name] = compile_sql(_key(name, filters), text).columns(known)
            known.append(name)
        return cls(sql, inputs, stored, filters)

    @classmethod
    def from_config(cls, logs: Logs, stored: Collection[str]) -> Self:
        if taken := [name for name in logs.derive if name in stored]:
            raise InputError(f"logs.derive: the logs have a column {taken[0]!r}. Use another name.")
        sql = trace_filters(logs) | ({KEPT: logs.where} if logs.where else {})
        keys = {name: "logs.where" if name == KEPT else "logs.group.where" for name in sql}
        return cls.of(logs.derive | sql, stored, keys)

    def needs(self, columns: Sequence[str]) -> list[str]:
        """The columns, each after those that it is made of."""
        found = (n for name in columns for n in [*self.needs(self.inputs.get(name, ())), name])
        return list(dict.fromkeys(found))

    def is_filtered(self, columns: Sequence[str]) -> bool:
        """Whether making them takes the answers of `logs.where`."""
        return KEPT in self.sql and not self.sql.keys().isdisjoint(columns)

    def extend(self, table: pa.Table, columns: Sequence[str]) -> pa.Table:
        """The table with these columns too. A row that `logs.where` removes has null in them."""
        if self.is_filtered(columns):
            table = self._with(table, [KEPT])
            if lacking := [name for name in columns if name not in table.column_names]:
                # Other traffic may hold values that the expressions would fail on.
                kept = table[KEPT].combine_chunks()
                made = self._with(table.filter(kept), lacking)
                counted = pc.cumulative_sum(kept.cast(pa.int64()))
                places = pc.if_else(kept, pc.subtract(counted, 1), None)
                for name in lacking:
                    table = table.append_column(name, made[name].take(places))
        return self._with(table, columns)

    def evaluate(self, name: str, columns: Mapping[str, pl.Series], rows: int) -> pl.Series:
        known = [*self.stored, *(name for name in self.sql if name not in self.filters)]
        values = compile_sql(_key(name, self.filters), self.sql[name]).evaluate(
            columns, rows, known
        )
        if name not in self.filters:
            return values
        if values.dtype not in (pl.Boolean, pl.Null):
            raise InputError(
                f"{self.filters[name]} gives {values.dtype}, and not true or false. Write a "
                "condition, as in env = 'prod'."
            )
        return values.cast(pl.Boolean).fill_null(False)

    def _with(self, table: pa.Table, columns: Sequence[str]) -> pa.Table:
        for name in self.needs(columns):
            if name in self.sql and name not in table.column_names:
                inputs = {column: _series(table, column) for column in self.inputs[name]}
                values = evaluate_by_type(partial(self.evaluate, name), inputs, len(table))
                table = table.append_column(name, values)
        return table


@dataclass(frozen=True)
class DerivingFile(WrappingFile):
    """A SourceFile that has the derived columns too."""

    derivation: Derivation

    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        derivation = self.derivation
        if columns is None:
            derived = [name for name in derivation.sql if name not in derivation.filters]
            for table in self.file.read(fragments, None):
                yield self._extend(table, derived).select([*table.column_names, *derived])
            return
        needed = derivation.needs([*columns, *[KEPT] * derivation.is_filtered(columns)])
        # One stored column at least, since a table of none has no rows.
        stored = [name for name in needed if name not in derivation.sql] or fragments[0].columns[:1]
        for table in self.file.read(fragments, list(stored)):
            yield self._extend(table, columns).select(columns)

    def check(self, fragment: Fragment) -> None:
        """Try each expression on the columns' types. A bad value is left to stop its own day."""
        derivation = self.derivation
        stored = [n for n in derivation.needs([*derivation.sql]) if n not in derivation.sql]
        tables: list[pa.Table] = []
        with suppress(InputError):
            tables += islice(self.file.read([fragment], stored or fragment.columns[:1]), 1)
        for table in tables:
            self._extend(table.slice(0, 0), [*derivation.sql])

    def _extend(self, table: pa.Table, columns: Sequence[str]) -> pa.Table:
        try:
            return self.derivation.extend(table, columns)
        except InputError as error:
            raise InputError(f"{error} It was reading {self.location}.") from None


def _key(name: str, filters: Mapping[str, str]) -> str:
    """What an error calls the column. A question's filter is named after its option."""
    return filters.get(name, name if name.startswith("--") else f"logs.derive.{name}")


def _series(table: pa.Table, name: str) -> pl.Series | list[Any]:
    if name not in table.column_names:  # whole rows were read, and it is a field or is lacking
        outer = {n: table[n].combine_chunks() for n in outer_names(name) if n in table.column_names}
        found = find_column(outer, name)
        table = pa.table({name: pa.nulls(len(table)) if found is None else found})
    column = table[name]
    if isinstance(column.type, Mixed):
        return list(column.to_pylist())
    if column.null_count == len(column) and is_text(column.type):  # as one that a file lacks
        return pl.repeat(None, len(column), eager=True)
    return pl.Series(name, column) if column.type.num_fields else series(table, name)
