"""`labels sample`: a draw from published days, as a blind sheet to fill in."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError, suggest
from judgelib.labelling.drawing.candidates import find_candidates, newest_days
from judgelib.labelling.drawing.choosing import RowChooser
from judgelib.labelling.drawing.verdict_pool import Aim
from judgelib.labels.draws import open_draws
from judgelib.labels.files.label_file import sole_criterion
from judgelib.labels.files.writing import (
    AUDIT_COLUMN,
    TRACE_COLUMN,
    audit_cell,
    check_target,
    trace_cell,
    write_sheet,
)
from judgelib.labels.items import ItemView, regroup_redacted
from judgelib.labels.records import PURPOSES, Draw, LabelChange, span
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.store.formats import digest

MAX_SIZE = 10_000
_HEADERS = ("id", TRACE_COLUMN, "label", "annotator", "note", "criterion", AUDIT_COLUMN)


@dataclass(frozen=True)
class AuditSheet:
    """The sheet that a draw was written to."""

    id: str
    criterion: str
    day: date  # the first of its period
    last: date
    purpose: str
    judge_version: str  # of its newest day
    rows: int  # on the sheet
    repeats: int  # drawn too, but not on the sheet, since they take another row's label
    passed_over: dict[date, str]  # days of the period that gave no rows, and why
    path: str
    is_new: bool  # false if what is left of an unfinished draw was written out again


def sample_audit(
    config: Config,
    day: date | str | None = None,
    path: str | Path | None = None,
    *,
    last: date | str | None = None,
    purpose: str = "test",
    criterion: str | None = None,
    size: int = 100,
    overwrite: bool = False,
) -> AuditSheet:
    """Draw rows to label from `day` to `last`, by default the newest seven published days.

    A draw for "test" is held out, and one for "dev" is for aligning. What is left of an unfinished
    draw of the same period, size and purpose is written again, so a lost sheet costs nothing.
    """
    name = sole_criterion(config, criterion)
    period = draw_period(config, name, day, last)
    return draw_sheet(config, name, period, path, size, purpose, overwrite=overwrite)


def draw_period(
    config: Config, name: str, first: date | str | None, last: date | str | None
) -> Period:
    if last and not first:
        raise InputError("The period has a last day but no first. Give both, or neither.")
    return Period.of(first, last) if first else newest_days(Bucket(config.store), name)


def draw_sheet(
    config: Config,
    name: str,
    period: Period,
    path: str | Path | None,
    size: int,
    purpose: str,
    *,
    overwrite: bool,
    aim: Aim | None = None,
) -> AuditSheet:
    """Store a draw, or find what is left of it, and write its sheet."""
    if not 2 <= size <= MAX_SIZE:
        raise InputError(f"A draw has from 2 to {MAX_SIZE:,} rows, not {size}.")
    if purpose not in PURPOSES:
        raise InputError(
            f"A draw is for test or dev, not {purpose!r}. {suggest(purpose, PURPOSES)}"
        )
    kind = "compare" if aim else "audit" if purpose == "test" else purpose
    days = span(period.first, period.last).replace(" ", "-")
    path = Path(path or f"{kind}-{name}-{days}.csv")
    check_target(path, overwrite=overwrite)

    label_store = LabelStore(Bucket(config.store), config)
    request = period.first, period.last, size, purpose, aim.id if aim else ""
    unfinished = [
        (draw, places)
        for draw, places in open_draws(label_store, name, config.criteria[name])
        if (draw.first, draw.last, draw.size, draw.purpose, draw.aim) == request
        and not draw.is_declared
    ]
    passed_over: dict[date, str] = {}
    if unfinished:
        draw, places = unfinished[-1]
    else:
        draw, passed_over = _draw(config, label_store, name, period, size, purpose, aim)
        places = [place for place, row in enumerate(draw.rows) if not row.same_as]
        # The votes of a draw for dev are plain ones, on stored items.
        items = [] if draw.audit else [draw.rows[place].item for place in places]
        label_store.record(LabelChange(items=items, draws=[draw]))
    view = ItemView(config, name)
    rows = [
        (item.id, trace_cell(view.text(item)), "", "", "", name, audit_cell(draw, place))
        for place in places
        for item in [draw.rows[place].item]
    ]
    write_sheet(path, _HEADERS, rows, overwrite=overwrite)
    return AuditSheet(
        id=draw.id,
        criterion=name,
        day=draw.first,
        last=draw.last,
        purpose=purpose,
        judge_version=draw.version,
        rows=len(rows),
        repeats=sum(bool(row.same_as) for row in draw.rows),
        passed_over=passed_over,
        path=str(path),
        is_new=not unfinished,
    )


def _draw(
    config: Config,
    label_store: LabelStore,
    name: str,
    period: Period,
    size: int,
    purpose: str,
    aim: Aim | None,
) -> tuple[Draw, dict[date, str]]:
    seed = [config.statistics.seed, len(label_store.draws), name, len(period), size, purpose]
    random = np.random.default_rng(int(digest(seed), 16))
    id_ = f"a_{digest([seed, period, list(label_store.draws)])[:10]}"
    seen = label_store.seen if purpose == "test" else None
    candidates = find_candidates(config, [name], period, size, random, aim, seen)
    regroup_redacted(config, label_store, name)
    chooser = RowChooser(config, label_store, candidates, {name: id_}, purpose)
    (draw,) = chooser.draws(period, size, random)
    return replace(draw, aim=aim.id if aim else ""), candidates.passed_over
