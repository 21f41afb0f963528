"""A query with a breakdown for each of many columns, whose one reading of a day serves others."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.logs.index import segment_columns
from judgelib.questions.judged_day import JudgedDay
from judgelib.questions.query import Query
from judgelib.questions.recount import recount
from judgelib.questions.slices import Slicing
from judgelib.stats.causes import Slice
from judgelib.store.day_counts import DayCounts

MOST_CELLS = 40_000_000  # of a day whose rows are kept, at four bytes each


class WideQuery(Query):
    """Keeps each row's segments and verdict, and no text."""

    def __init__(self, config: Config, name: str, columns: Sequence[str]) -> None:
        super().__init__(config, name, Slicing.each_of(columns))
        self._whole = config
        self._kept: dict[str, tuple[DayCounts, _KeptDay]] = {}

    def has_rows(self, counted: DayCounts) -> bool:
        return counted.name in self._kept

    def without(
        self, gone: Sequence[Slice], columns: Sequence[str], counted: DayCounts
    ) -> DayCounts:
        """A day that it `has_rows` of, by some of its columns, less the rows of some slices."""
        counted, day = self._kept[counted.name]
        logs, old = (
            Slicing.each_of(columns).applied_to(self._whole.logs),
            segment_columns(self.config.logs),
        )
        segments = {new: old[name] for name, new in segment_columns(logs).items()}
        is_left = [pl.col(old[column]) != value for column, value in gone]
        rest = copy(day)
        rest.parts = [
            rows.lazy().filter(is_left).select(pl.exclude(old.values()), **segments).collect()
            for rows in day.parts
        ]
        config = self._whole.model_copy(update={"logs": logs})
        counted = replace(counted, common_texts=[])  # The search has no use for them.
        return recount(config, self.criterion(counted.version), counted, rest, []).counted

    def _recount(
        self, criterion: ResolvedCriterion, counted: DayCounts, day: JudgedDay
    ) -> DayCounts:
        if counted.counts[0].n_rows * len(self.slicing.dimensions) > MOST_CELLS:
            return super()._recount(criterion, counted, day)
        found = super()._recount(criterion, counted, kept := _KeptDay(day))
        self._kept[counted.name] = counted, kept
        return found


class _KeptDay(JudgedDay):
    """Read again, it gives the same rows from memory, with no ids or verdict columns."""

    def __init__(self, day: JudgedDay) -> None:
        vars(self).update(vars(day))
        self.parts: list[pl.DataFrame] = []

    def rows(self, verdict_columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        if self.parts:
            yield from self.parts
            return
        for rows in super().rows(verdict_columns):
            self.parts.append(rows.drop(verdict_columns).with_columns(id=pl.lit(None, pl.String)))
            yield rows
