"""A file with no dates, read by as much of the `logs` settings as its columns allow.

No setting takes a row out of it: a filter or a sample would let a candidate hide its worst rows.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.config.logs import Logs
from judgelib.days.batch import text_columns
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.logs.copies import rank_fragments
from judgelib.logs.derived import Derivation, DerivingFile
from judgelib.logs.fields import may_have
from judgelib.logs.index import KEPT, NO_SEGMENT, read_index, segment_columns
from judgelib.logs.items import row_sql, sql_behind
from judgelib.logs.opening import open_source
from judgelib.logs.source import Fragment, numbered, require_column
from judgelib.logs.sql import compile_sql, sources_of
from judgelib.logs.traces import PLACE_IN_LOGS, ROWS, as_traces, read_items
from judgelib.questions.check.sheet_file import is_sheet, sheet_fragments
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import forgotten_ids

MOST_ROWS = 1_000_000
ANY_DAY = date(2000, 1, 1)  # for the stages that take one, and make nothing of it
_ABSENT = "(absent)"  # a column that no file has, and that so reads as nulls
_ROW = pl.col("row")


class CheckedFile:
    """Its `index` has a line for each row or trace, and no text.

    That has `row` (from 1), `id` (null if it has none), `cluster`, `is_forgotten` and the segments.
    """

    def __init__(
        self, config: Config, path: str, criteria: Sequence[ResolvedCriterion], id_: str | None
    ) -> None:
        self.path, self._config = path, config
        shown = [name for criterion in criteria for name in _columns_behind(criterion.judge)]
        ids = [id_] if id_ else [config.logs.id, "id"]
        stored = _open(config, path, [*shown, *_light_columns(config.logs)], ids)
        self.fragments, self._logs = _with_derived(stored, config.logs, [*shown, *ids])
        if id_:
            require_column(self.fragments, id_, "--id", everywhere=True)
        self.id_column = next(filter(self._has, ids), None)
        self.text_columns = text_columns(self.fragments, criteria)
        dimensions = config.logs.dimensions.values()
        self._segments = [columns for columns in dimensions if all(map(self._has, columns))]
        self.segments = segment_columns(self._logs.model_copy(update={"segments": self._segments}))
        self.index = self._read_index()

    def __len__(self) -> int:
        return self.index.height

    def texts(self, judge: Judge, rows: pl.Series) -> Iterator[pl.DataFrame]:
        """Batches of these rows, each with the `trace` that the judge is shown."""
        index = self.index.filter(_ROW.is_in(rows.implode())).select("row", PLACE_IN_LOGS)
        for positions, table in read_items(self.fragments, self.text_columns, index):
            own = index["row"].gather(index["position"].search_sorted(positions))
            yield pl.DataFrame({"row": own, "trace": pl.Series(judge.render(table).texts)})

    def _has(self, column: str | None) -> bool:
        return any(column and may_have(own.columns, column) for own in self.fragments)

    def _read_index(self) -> pl.DataFrame:
        logs, forgotten = self._logs, forgotten_ids(Bucket(self._config.store))
        own_id = self.id_column or _ABSENT
        # The logs' own id makes the traces, and is what `forget` was given. Another may pair them.
        logs = logs.model_copy(
            update={
                "id": logs.id if self._has(logs.id) else own_id,
                "time": _ABSENT,
                "cluster": None,
                "segments": [*self._segments, [own_id], [logs.cluster or _ABSENT]],
            }
        )
        index = self._items(logs)
        if logs.where and (lost := len(self._items(logs, where=None)) - len(index)) > 0:
            raise InputError(
                f"logs.where is true of no row of {lost:,} traces in {self.path}, and a check "
                "leaves none out. Give its columns the values that they have in the logs."
            )
        named = {
            name: pl.col(segment_columns(logs)[column]).cast(pl.String).replace(NO_SEGMENT, None)
            for name, column in (("id", own_id), ("cluster", self._logs.cluster or _ABSENT))
        }
        index = index.sort("position").with_row_index("row", 1).with_columns(**named)
        return index.select(
            "row",
            "id",
            PLACE_IN_LOGS,
            *self.segments.values(),
            cluster=pl.coalesce("cluster", "id " + pl.col("id"), pl.format("row {}", _ROW)),
            is_forgotten=pl.col("is_forgotten") | forgotten.has("id"),
        )

    def _items(self, logs: Logs, **changes: None) -> pl.DataFrame:
        config, logs = self._config, logs.model_copy(update=changes)
        forgotten = forgotten_ids(Bucket(config.store))
        index = pl.concat(read_index(self.fragments, logs, config.redact, forgotten))
        if not logs.group:
            return index
        return as_traces(index.with_columns(day=ANY_DAY), logs, rank_fragments(self.fragments))


def _columns_behind(judge: Judge) -> list[str]:
    return [*judge.template.names, *dict(judge.derived)]


def _light_columns(logs: Logs) -> list[str]:
    names = [logs.id, logs.cluster, *logs.segment_columns]
    names += [*logs.group.order_by, logs.group.row_id, logs.version] if logs.group else []
    return list(filter(None, names))


def _open(config: Config, path: str, wanted: list[str], ids: list[str]) -> list[Fragment]:
    if "://" not in path and not Path(path).exists():
        raise InputError(f"There is no file {path}.")
    if is_sheet(path):
        sources = (name for _, name in sources_of(config.logs.derive))
        fragments = sheet_fragments(path, [*sources, *wanted, *ids], ids)
    else:
        logs = Logs(path=path, id=_ABSENT, time=_ABSENT)
        try:
            source = open_source(config.model_copy(update={"logs": logs}))
            fragments = source.fragments()
        except InputError as error:
            raise InputError(str(error).replace("logs.path", "the file's name")) from None
        if source.skipped:
            raise InputError("Cannot check {}: {}.".format(*min(source.skipped)))
    if not (rows := sum(fragment.rows for fragment in fragments)):
        raise InputError(f"{path} has no rows.")
    if rows > MOST_ROWS:
        raise InputError(f"{path} has {rows:,} rows. Check a sample of at most {MOST_ROWS:,}.")
    return numbered(fragments)


def _with_derived(
    fragments: list[Fragment], logs: Logs, wanted: list[str]
) -> tuple[list[Fragment], Logs]:
    """With the derived columns that are wanted, that it lacks, and that it has the makings of."""
    stored = list(dict.fromkeys(name for own in {f.columns for f in fragments} for name in own))
    derive: dict[str, str] = {}
    for name, sql in sql_behind(row_sql(logs), [*wanted, *_light_columns(logs), KEPT]).items():
        if name not in stored and _can_evaluate(sql, [*stored, *derive]):
            derive[name] = sql
    where = derive.pop(KEPT, None)  # only under `group`, where it shapes a trace's text
    group = logs.group and logs.group.model_copy(update={"where": []})
    own = logs.model_copy(update={"derive": derive, "where": where, "group": group})
    derivation, columns = Derivation.from_config(own, stored), [*derive, *[ROWS] * bool(group)]
    fragments = [
        replace(f, file=DerivingFile(f.file, derivation), columns=(*f.columns, *columns))
        for f in fragments
    ]
    # With all of `derive` again, since `redact` goes by what each column was made of.
    return fragments, own.model_copy(update={"derive": logs.derive})


def _can_evaluate(sql: str, columns: Collection[str]) -> bool:
    expression = compile_sql("logs.derive", sql)
    with suppress(InputError):
        nothing = {name: pl.Series(dtype=pl.Null) for name in expression.columns(columns)}
        return expression.evaluate(nothing, 0, columns) is not None
    return False
