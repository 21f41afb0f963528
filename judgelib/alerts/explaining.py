"""A drop's causes and themes with no trace text, for its alert and for the report."""

import logging
from dataclasses import fields, replace
from datetime import date

from judgelib.alerts.safe_names import safe_name
from judgelib.alerts.safe_themes import safe_themes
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
    Explanation,
    SafeCause,
    SafeName,
    read_explanation,
    save_explanation,
)
from judgelib.store.forgotten import forgotten_ids
from judgelib.store.formats import digest

log = logging.getLogger(__name__)

MOST_ROWS = 5_000_000  # of a day whose logs the driver reads while an alert waits
MOST_CAUSES = 3


class Explainer:
    """Works out only what the store lacks, and keeps what needed the logs."""

    def __init__(self, config: Config, criterion: str, day: date) -> None:
        self._store, self._query = Bucket(config.store), Query(config, criterion, Slicing())
        self._baseline = baseline_of(self._query, day)
        [basis] = self._query.published(Period.of(day))
        self._counted = basis.counted
        self._calibration_id = basis.test.calibration_id if basis.test else None
        self._made_from = digest(
            [
                [own.name for own in (basis.counted, *self._baseline)],
                config.criteria[criterion].upper_side,
                rule_names(config.redact),
                sorted(forgotten_ids(self._store).digests),
            ]
        )

    def causes(self) -> Explanation:
        """It may lack its themes, which take longer."""
        kept = read_explanation(self._store, self._counted.day, self._counted.criterion)
        if kept is None or kept.made_from != self._made_from:
            return self._keep(self._search())
        if kept.calibration_id == self._calibration_id:
            return kept
        if (found := self._search()).has_read_logs:
            return self._keep(replace(found, themes=kept.themes))
        causes = [cause.without_rates() for cause in kept.causes]
        return replace(kept, calibration_id=self._calibration_id, causes=causes)

    def causes_and_themes(self) -> Explanation:
        if (found := self.causes()).themes is not None:
            return found
        themes = safe_themes(self._query, self._counted, self._baseline, found.has_read_logs)
        return self._keep(replace(found, themes=themes))

    def _search(self) -> Explanation:
        is_small = self._counted.counts[0].n_rows <= MOST_ROWS
        search = Search(self._query, self._counted, reads_logs=is_small)
        causes = Causes(search)
        falls = [cause for cause in causes.ranked() if cause.contribution < 0][:MOST_CAUSES]
        safe = [_safe(search, causes, cause) for cause in falls]
        return Explanation(self._made_from, self._calibration_id, search.reads_logs, safe)

    def _keep(self, found: Explanation) -> Explanation:
        try:
            if found.has_read_logs:
                save_explanation(self._store, self._counted.day, self._counted.criterion, found)
        except Interrupted:
            raise
        except JudgelibError as error:  # A reader of reports may have no right to write.
            log.info("The causes of %s are not kept. %s", self._counted.day, error)
        return found


def _safe(search: Search, causes: Causes, cause: Cause) -> SafeCause:
    slices = [ColumnValue(cause.column, cause.value, in_row=cause.in_row), *cause.same_rows[:2]]
    names = [SafeName(*safe_name(search, causes.slices[own]), own.in_row) for own in slices]
    names.sort(key=lambda name: name.value is None)  # They are the same rows, so any may lead.
    return SafeCause(names, *(getattr(cause, own.name) for own in fields(SafeCause)[1:]))
