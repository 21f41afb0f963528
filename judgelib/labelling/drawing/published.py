"""The little that drawing needs to know of published days."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from judgelib.calibration.sources import MOST_GROWTH
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.labels.newest_days import newest_published
from judgelib.logs.index import redactor_of
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import CommonText, Source
from judgelib.threads import map_ahead


class PublishedDay(NamedTuple):
    """One criterion's current figures for a day."""

    day: date
    version: str
    n_rows: int
    n_sampled: int
    verdicts_path: str
    sources: list[Source]
    common_texts: list[CommonText]


type Published = dict[date, dict[str, PublishedDay]]
"""Oldest first, and by criterion."""


def read_published(config: Config, names: Sequence[str], period: Period) -> Published:
    """A criterion that judged a day before over 2% of its rows had come does not have that day."""
    store, redactor = Bucket(config.store), redactor_of(config.logs, config.redact)

    def read(day: date, name: str) -> PublishedDay | None:
        if not (current := metrics.read_current(store, day, name)):
            return None
        counted = current.publication.basis.counted
        whole = counted.counts[0]
        # It may have been judged before `redact` changed the spelling of its ids.
        texts = [t._replace(id=redactor.name(t.id, config.logs.id)) for t in counted.common_texts]
        rows = whole.n_rows, whole.n_judged + whole.n_unjudged
        return PublishedDay(
            day, counted.version, *rows, counted.verdicts_path, counted.sources, texts
        )

    def read_day(day: date) -> dict[str, PublishedDay]:
        found = {name: own for name in names if (own := read(day, name))}
        most = max((own.n_rows for own in found.values()), default=0)
        return {name: own for name, own in found.items() if own.n_rows >= (1 - MOST_GROWTH) * most}

    days = sorted(day for day in metrics.published_days(store) if day in period)
    found = zip(days, map_ahead(read_day, days, store.reads_at_once), strict=True)
    return {day: own for day, own in found if own}


def read_newest(config: Config) -> Published:
    """The days that the stream draws from."""
    days = newest_published(Bucket(config.store), *config.criteria)
    return read_published(config, list(config.criteria), Period(days[-1], days[0])) if days else {}
