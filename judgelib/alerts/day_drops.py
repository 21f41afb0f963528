"""What fell on a published day, be it a pass rate or a scale's mean, in figures and in words."""

from dataclasses import dataclass, field

import polars as pl

from judgelib.alerts.drops import BASELINE, find_drops
from judgelib.alerts.history import History
from judgelib.alerts.mean_drops import find_mean_drops
from judgelib.alerts.wording import (
    Shown,
    as_published,
    describe_drops,
    describe_mean_drops,
    describe_mix,
)
from judgelib.stats.change import Change
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import Part
from judgelib.store.formats import read_table
from judgelib.store.metrics import Publication


@dataclass(frozen=True)
class Drops:
    """On an ordinary day it is empty."""

    messages: dict[str, str] = field(default_factory=dict)  # of its alerts, by kind
    parts: dict[Part, Change] = field(default_factory=dict)  # overall first, then the surest
    note: str | None = None  # on a shift in the mix that needs nobody


def drops_of(
    store: Bucket,
    history: History,
    publication: Publication,
    criteria: int,
    shown: Shown = as_published,
) -> Drops:
    if not publication.basis.counted.passing:
        changes = find_mean_drops(history, publication.basis, criteria)
        return Drops({"drop": describe_mean_drops(changes, shown)}, changes) if changes else Drops()
    figures = pl.DataFrame(read_table(store, publication.table_path))
    drops = find_drops(history, publication.basis, figures, criteria)
    rows = drops.rows.select(
        "dimension", "segment", BASELINE, f"{BASELINE}_low", f"{BASELINE}_high"
    )
    parts = {row[:2]: Change(*row[2:]) for row in rows.iter_rows()}
    messages = {"drop": describe_drops(drops.rows, shown)} if parts else {}
    if not drops.mix:
        return Drops(messages, parts)
    shift = describe_mix(drops.mix, figures.row(0, named=True), drops.has_mix_lowered_rate, shown)
    if drops.has_mix_lowered_rate:
        return Drops(messages | {"mix": shift}, parts)
    return Drops(messages, parts, shift)
