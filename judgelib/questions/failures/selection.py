"""Which of a day's verdicts are asked for, and where their rows lie in the logs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.errors import InputError, suggest
from judgelib.logs.index import NO_SEGMENT, redactor_of, segment_columns
from judgelib.logs.items import sql_digests
from judgelib.logs.source import Fragment
from judgelib.logs.traces import PLACE_IN_LOGS
from judgelib.questions.column_values import ColumnValue, sql_for
from judgelib.questions.failed_rows import is_failure, with_safe_ids
from judgelib.questions.judged_day import JudgedDay
from judgelib.questions.slices import INSIDE, SEGMENT, WHERE, Slicing, marking, uncrossed
from judgelib.questions.unanswered import LogsExpired, NoRows
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.verdicts import verdict_batches

_CHANGED = "The logs have changed since the day was judged"


@dataclass(frozen=True)
class Selection:
    """A day's failures, or those of them of which all this is true."""

    where: str | None = None
    segments: tuple[ColumnValue, ...] = ()
    theme: str | None = None
    label: str | None = None  # in place of those that fail

    def __post_init__(self) -> None:
        Slicing(where=self.where)

    @property
    def slice(self) -> str:
        """In words. Blank for the whole day."""
        where = [f"--where ({self.where})"] * bool(self.where)
        return " and ".join([*where, *map(str, self.segments)])


class SelectedRows:
    """One criterion's verdicts in a selection. Its theme is left to whoever has their reasoning."""

    def __init__(self, config: Config, counted: DayCounts, selection: Selection) -> None:
        self.config, self.counted, self.selection = config, counted, selection
        self.notes: list[str] = []
        self._without_id = 0
        criterion = config.criteria[counted.criterion]
        self._is_wanted = is_failure(criterion, counted)
        if selection.label is not None:
            if (label := Choices(criterion.labels).match(selection.label)) is None:
                close = suggest(selection.label, criterion.labels)
                raise InputError(f"{selection.label!r} is no label. {close}")
            self._is_wanted = (pl.col("label") == label) & (self._is_wanted | (not selection.theme))
        self._asking, self._is_in_slice = _asking_for(config, selection)
        self._day: JudgedDay | None = None
        try:
            self._day = JudgedDay(self._asking, counted)
        except InputError as error:  # Even their folder may be gone.
            self._do_without(error)

    @property
    def fragments(self) -> list[Fragment]:
        """Which the positions count through. They have the selection's own derived columns too."""
        return self._day.fragments if self._day else []

    def parts(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """These columns, `id` and `label` among them, and each row's place in the logs or null."""
        wanted = self._verdicts(columns)
        if not (day := self._day):
            yield from (rows.with_columns(position=pl.lit(None, pl.Int64)) for rows in wanted)
            return
        found = 0
        try:
            for rows in day.find(wanted):
                found += len(rows := rows.filter(self._is_in_slice))
                yield rows.select(*columns, PLACE_IN_LOGS)
        except LogsExpired as error:
            self._do_without(error)
        is_empty = self.selection.slice and not found
        if is_empty and not any(len(rows.filter(self._is_in_slice)) for rows in day.rows()):
            changed = f" {_CHANGED}." * self._has_changed
            raise NoRows(
                f"{self.selection.slice} is true of no row of {self.counted.day}.{changed}"
            )

    def cautions(self, *, has_traces: bool) -> Iterator[str]:
        """What a reader should know of the rows, once they have been read."""
        counted, criterion = self.counted, self.config.criteria[self.counted.criterion]
        yield from self.notes
        if self._without_id:
            kind = "failures" if self.selection.label is None else "rows with that label"
            yield (
                f"The day's figures count {kind} that were forgotten or have no id, and so are in "
                f"no list: {self._without_id:,} in the whole day."
            )
        if self._has_changed and self.selection.slice:
            yield f"{_CHANGED}. These rows go by today's values, so the day's figures may differ."
        elif self._has_changed and has_traces:
            yield f"{_CHANGED}, so a trace may differ too."
        for name, sql in sql_digests(self._asking.logs).items():
            if name in self.config.logs.derive and counted.sql.get(name, sql) != sql:
                yield f"logs.derive.{name} has changed since the day was counted. Today's is used."
        if not criterion.passing and self.selection.label is None:
            low = [label for label in criterion.applicable if label not in criterion.upper_side]
            yield f"There is no `passing`, so failures are the low scores: {', '.join(low)}."

    @property
    def _has_changed(self) -> bool:
        return not {own.file.version for own in self.fragments} <= set(self.counted.sources)

    def _verdicts(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        store, self._without_id = Bucket(self.config.store), 0
        for rows in verdict_batches(store, self.counted.verdicts_path, columns):
            wanted = rows.drop_nulls("label").filter(self._is_wanted)
            listed = with_safe_ids(self.config, wanted.drop_nulls("id"))
            self._without_id += len(wanted) - len(listed)
            yield listed

    def _do_without(self, error: InputError) -> None:
        if not self.selection.slice:
            self.notes.append(str(error))
            return
        if not isinstance(error, LogsExpired):
            raise error
        needs = "--where" if self.selection.where else "A segment"
        raise LogsExpired(
            f"{error} {needs} needs them. Without it, there are still ids and reasoning."
        ) from None


def _asking_for(config: Config, selection: Selection) -> tuple[Config, pl.Expr]:
    """A config whose segments say which rows are in the slice, and what is true of those."""
    logs, redactor = config.logs, redactor_of(config.logs, config.redact)
    derive = {WHERE: marking(selection.where)} if selection.where else {}
    tests = [([WHERE], [INSIDE])] * bool(selection.where)
    for number, own in enumerate(selection.segments):
        if not own.in_row:
            # A day that was counted before `redact` has a value as it was logged.
            spellings = [own.value, redactor.name(own.value, own.column)]
            tests.append((uncrossed(own.column), spellings))
        elif sql := sql_for(own.column, own.value):
            derive[name := f"{SEGMENT} {number + 1}"] = marking(sql)
            tests.append(([name], [INSIDE if own.in_row == "any" else NO_SEGMENT]))
        else:
            raise InputError(f"A redacted value cannot be sought in each row: {own.value!r}.")
    breakdowns = [columns for columns, _ in tests]
    logs = logs.model_copy(update={"derive": logs.derive | derive, "segments": breakdowns})
    column_of = {tuple(logs.dimensions[name]): own for name, own in segment_columns(logs).items()}
    is_true = (pl.col(column_of[*columns]).cast(pl.String).is_in(own) for columns, own in tests)
    return config.model_copy(update={"logs": logs}), pl.all_horizontal(True, *is_true)
