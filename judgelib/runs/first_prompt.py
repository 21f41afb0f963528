"""The first text of some days that a judge would be shown."""

from collections.abc import Iterator, Sequence
from itertools import islice

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config.logs import Logs
from judgelib.days.batch import text_columns
from judgelib.logs.copies import rank_fragments
from judgelib.logs.index import read_index
from judgelib.logs.source import Fragment, fragment_at, numbered
from judgelib.logs.traces import as_traces, read_items
from judgelib.runs.run_plan import RunPlan

_FIRST_IDS = 1000  # each such group takes a pass over the index


def first_text(run_plan: RunPlan, criterion: ResolvedCriterion) -> str | None:
    """Of the first row or trace that has something to judge."""
    fragments, logs = numbered(run_plan.source.fragments()), run_plan.session.config.logs
    is_of_the_days = pl.col("day").is_in(list(run_plan.period))
    batches: Iterator[pl.DataFrame] = filter(
        len, (rows.filter(is_of_the_days) for rows in read_index(fragments, logs))
    )
    if logs.group:
        batches = (t.filter(is_of_the_days) for t in _first_traces(fragments, logs, batches))
    for items in filter(len, batches):
        own = fragment_at(items["position"], [f.first for f in fragments]).unique()
        columns = text_columns([fragments[number] for number in own], [criterion])
        for _, table in read_items(fragments, columns, items):
            for text in filter(None, criterion.judge.render(table).texts.to_pylist()):
                return str(text)
    return None


def _first_traces(
    fragments: Sequence[Fragment], logs: Logs, batches: Iterator[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    for batch in islice(batches, 3):
        ids = batch["id"].unique(maintain_order=True).head(_FIRST_IDS).implode()
        rows = (rows.filter(pl.col("id").is_in(ids)) for rows in read_index(fragments, logs))
        yield as_traces(pl.concat(rows).drop_nulls("day"), logs, rank_fragments(fragments))
