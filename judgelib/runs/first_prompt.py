"""The first text of some days that a judge would be shown."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.days.batch import text_columns
from judgelib.logs.copies import rank_fragments
from judgelib.logs.index import read_index
from judgelib.logs.source import fragment_at, numbered
from judgelib.logs.traces import as_traces, read_items
from judgelib.runs.run_plan import RunPlan
from judgelib.store.forgotten import forgotten_ids

_MOST_PASSES = 3


def first_text(run_plan: RunPlan, criterion: ResolvedCriterion) -> str | None:
    """Of the first row or trace that has something to judge."""
    config, fragments = run_plan.session.config, numbered(run_plan.source.fragments())
    is_of_the_days = pl.col("day").is_in(list(run_plan.period))
    is_wanted = is_of_the_days & ~pl.col("is_forgotten")
    forgotten = forgotten_ids(run_plan.session.store)
    index = partial(read_index, fragments, config.logs, config.redact, forgotten)
    batches: Iterator[pl.DataFrame] = filter(len, (rows.filter(is_wanted) for rows in index()))
    if config.logs.group:  # each batch of traces takes a pass over the index
        ranks, firsts = rank_fragments(fragments), islice(batches, _MOST_PASSES)
        has_ids = (pl.col("id").is_in(batch["id"].implode()) for batch in firsts)
        spans = (pl.concat(rows.filter(has_id) for rows in index()) for has_id in has_ids)
        batches = (as_traces(rows, config.logs, ranks).filter(is_of_the_days) for rows in spans)
    for items in filter(len, batches):
        own = fragment_at(items["position"], [f.first for f in fragments]).unique()
        columns = text_columns([fragments[number] for number in own], [criterion])
        for _, table in read_items(fragments, columns, items):
            for text in filter(None, criterion.judge.render(table).texts.to_pylist()):
                return str(text)
    return None
