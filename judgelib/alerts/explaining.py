"""A drop's causes with no trace text, for its alert and for the report."""

import logging
from dataclasses import fields, replace
from datetime import date

from judgelib.alerts.safe_names import safe_name
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import Interrupted, JudgelibError
from judgelib.questions.baseline import baseline_of
from judgelib.questions.causes import Cause, Causes
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.query import Query
from judgelib.questions.search import Search
from judgelib.questions.slices import Slicing
from judgelib.redaction.redactor import rule_names
from judgelib.store.bucket import Bucket
from judgelib.store.explanations import (
    DropExplanation,
    SafeCause,
    SafeName,
    read_explanation,
    save_explanation,
)
from judgelib.store.formats import digest

log = logging.getLogger(__name__)

MOST_ROWS = 5_000_000  # of a day whose logs the driver reads while an alert waits
MOST_CAUSES = 3


def explain_drop(config: Config, criterion: str, day: date) -> DropExplanation:
    """From the store if it is there. What needed the logs is kept, since they expire."""
    store, query = Bucket(config.store), Query(config, criterion, Slicing())
    baseline, [basis] = baseline_of(query, day), query.published(Period.of(day))
    calibration_id = basis.test.calibration_id if basis.test else None
    days = [own.name for own in (basis.counted, *baseline)]
    made_from = digest([days, config.criteria[criterion].upper_side, rule_names(config.redact)])
    kept = read_explanation(store, day, criterion)
    if kept and (kept.made_from, kept.calibration_id) == (made_from, calibration_id):
        return kept

    search = Search(query, basis.counted, reads_logs=basis.counted.counts[0].n_rows <= MOST_ROWS)
    causes = Causes(search)
    falls = [cause for cause in causes.ranked() if cause.contribution < 0][:MOST_CAUSES]
    safe = [_safe(search, causes, cause) for cause in falls]
    found = DropExplanation(made_from, calibration_id, search.reads_logs, safe)
    if found.has_read_logs:
        _keep(store, day, criterion, found)
    elif kept and kept.made_from == made_from:
        return replace(kept, causes=[cause.without_rates() for cause in kept.causes])
    return found


def _keep(store: Bucket, day: date, criterion: str, found: DropExplanation) -> None:
    try:
        save_explanation(store, day, criterion, found)
    except Interrupted:
        raise
    except JudgelibError as error:  # A reader of reports may have no right to write.
        log.info("The causes of %s are not kept. %s", day, error)


def _safe(search: Search, causes: Causes, cause: Cause) -> SafeCause:
    slices = [ColumnValue(cause.column, cause.value, in_row=cause.in_row), *cause.same_rows[:2]]
    names = [SafeName(*safe_name(search, causes.slices[own]), own.in_row) for own in slices]
    names.sort(key=lambda name: name.value is None)  # They are the same rows, so any may lead.
    return SafeCause(names, *(getattr(cause, own.name) for own in fields(SafeCause)[1:]))
