"""What a run says of a day that has figures."""

from dataclasses import fields

import polars as pl
import pyarrow as pa

from judgelib import gate
from judgelib.metrics.classes import class_figures
from judgelib.store import metrics
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.metrics import THE_DAY, Basis, Publication
from judgelib.store.runs import Action, DayResult, WeakSegment

_SHOWN = [field.name for field in fields(DayResult) if field.name in metrics.SCHEMA.names]
_LOWEST = 3


def day_result(publication: Publication, table: pa.Table, action: Action) -> DayResult:
    basis, counted = publication.basis, publication.basis.counted
    overall = table.select(_SHOWN).slice(0, 1).to_pylist()[0]
    segments = sum(map(gate.is_incomplete, counted.counts[1:]))
    classes = class_figures(basis, [WHOLE_DAY]).get(WHOLE_DAY)
    # With no pass rate, the shares and the mean are what the day is for.
    figures = list(map(vars, classes.figures)) if classes and not counted.passing else [overall]
    note = next(filter(None, (gate.ADVICE.get(own["status"]) for own in figures)), None)
    if segments and not note:
        note = f"Over 5% of the rows have no verdict in {segments:,} of its segments."
    path = metrics.metrics_path(counted.day, counted.criterion)
    return DayResult(
        action=action,
        metrics_path=None if action == "shadow" else path,
        metrics_rows=table.num_rows,
        outcomes=counted.outcomes,
        duplicate_ids=counted.duplicate_ids,
        differing_ids=counted.differing_ids,
        without_time=counted.without_time,
        left_out=counted.left_out,
        note=note,
        needs_attention=bool(note) or any(own["estimate"] is None for own in figures),
        labels=basis.test.used if basis.test else None,
        weakest_segments=_weakest(table),
        unlabelled_texts=_unlabelled_share(basis),
        classes=classes,
        **overall,
    )


def _weakest(table: pa.Table) -> list[WeakSegment]:
    """Those that are surely the lowest, by their upper limit, and then the least certain."""
    segments = pl.DataFrame(table.select(WeakSegment.__match_args__).slice(1)).drop_nulls("ci_high")
    lowest = segments.sort("ci_high", "ci_low", "dimension", "segment").head(_LOWEST)
    widest = segments.sort(pl.col("ci_low") - pl.col("ci_high"), "dimension", "segment").head(1)
    return [WeakSegment(*row) for row in dict.fromkeys([*lowest.rows(), *widest.rows()])]


def _unlabelled_share(basis: Basis) -> float:
    """The share of the day's judged traffic in common texts that have no label."""
    texts = basis.counted.common_texts
    whole = next((own for period, *_, own in basis.common_shares if period == THE_DAY), None)
    return round(sum(text.shares[0][2] for text in texts) - whole.labelled, 6) if whole else 0.0
