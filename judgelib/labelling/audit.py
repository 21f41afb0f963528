"""Drawing a blind audit sample of a published day, as a sheet to fill in."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from judgelib.config import Config
from judgelib.dates import as_day
from judgelib.errors import InputError
from judgelib.labels.draws import draw_state
from judgelib.labels.files.label_file import sole_criterion
from judgelib.labels.files.writing import (
    AUDIT_COLUMN,
    TRACE_COLUMN,
    check_target,
    trace_cell,
    write_sheet,
)
from judgelib.labels.items import ItemView
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange
from judgelib.labels.store import LabelStore
from judgelib.logs.lookup import LogLookup
from judgelib.metrics.published import read_verdicts
from judgelib.stats.allocation import Traffic, draw_rows, pass_share
from judgelib.store.bucket import Bucket
from judgelib.store.formats import digest
from judgelib.store.metrics import read_publication

MAX_SIZE = 10_000
_HEADERS = ("id", TRACE_COLUMN, "label", "annotator", "note", "criterion", AUDIT_COLUMN)


@dataclass(frozen=True)
class AuditSheet:
    """The sheet that an audit sample was written to."""

    id: str
    criterion: str
    day: date
    judge_version: str
    rows: int
    path: str
    is_new: bool  # false if an unfinished sample was written out again


def sample_audit(
    config: Config,
    day: date | str,
    path: str | Path | None = None,
    *,
    criterion: str | None = None,
    size: int = 100,
    overwrite: bool = False,
) -> AuditSheet:
    """Draw rows at random within each verdict, and write them shuffled, with no verdict.

    An unfinished sample of the same size is written again, so a lost sheet costs nothing.
    """
    name, day = sole_criterion(config, criterion), as_day(day)
    if not 2 <= size <= MAX_SIZE:
        raise InputError(f"An audit sample has from 2 to {MAX_SIZE:,} rows, not {size}.")
    path = Path(path or f"audit-{name}-{day}.csv")
    check_target(path, overwrite=overwrite)
    version, verdicts = read_verdicts(config, name, day, ["id", "label", "weight"])
    judged = verdicts.drop_nulls(["id", "label"]).sort("id")
    if judged.is_empty():
        raise InputError(f"No row of {day} has a verdict for {name}, so there is nothing to audit.")
    label_store, settings = LabelStore(Bucket(config.store)), config.criteria[name]
    unfinished = [
        sample
        for sample in label_store.draws_for(name)
        if (sample.size, sample.last) == (size, day)
        if draw_state(label_store, sample, settings).open
    ]
    if unfinished:
        sample = unfinished[-1]
    else:
        drawn = len(label_store.draws)
        seed = [config.statistics.seed, drawn, name, day, version, settings.passing, size]
        sample = _draw(config, name, day, version, judged, size, digest(seed))
    view = ItemView(config, name)
    rows = [
        (item.id, trace_cell(view.text(item)), "", "", "", name, f"{sample.id}/{place}")
        for place, item in enumerate((row.item for row in sample.rows), 1)
    ]
    if not unfinished:
        label_store.record(LabelChange(draws=[sample]))
    write_sheet(path, _HEADERS, rows, overwrite=overwrite)
    return AuditSheet(sample.id, name, day, version, len(rows), str(path), not unfinished)


def _draw(
    config: Config, name: str, day: date, version: str, judged: pl.DataFrame, size: int, seed: str
) -> Draw:
    passing, random = config.criteria[name].passing, np.random.default_rng(int(seed, 16))
    passed = judged["label"].cast(pl.String).is_in(passing).to_numpy()
    traffic = Traffic(judged["weight"].to_numpy(), passed)
    share = pass_share(float(np.average(passed, weights=traffic.weights)))
    drawn = draw_rows(traffic, size, share, random)
    chosen = list(zip(judged["id"].gather(drawn.rows), drawn.weights.tolist(), strict=True))
    publication = read_publication(Bucket(config.store), day, name)
    judged_files = publication.basis.counted.sources if publication else ()
    found = LogLookup(config, [day], judged_files).fetch([id_ for id_, _ in chosen])
    if gone := [id_ for id_, _ in chosen if id_ not in found]:
        raise InputError(
            f"{len(gone)} of the drawn rows, such as {gone[0]!r}, are no longer in the logs of "
            f"{day}. Audit a day whose logs are whole."
        )
    rows = [DrawnRow(Item(id_, found[id_].fields, day), weight) for id_, weight in chosen]
    day_rows = {day: publication.basis.counted.counts[0].n_rows} if publication else {}
    return Draw(f"a_{seed[:10]}", name, "test", day, day, version, size, rows, day_rows)
