"""The days that a draw is from, where none are named."""

from datetime import date
from itertools import islice

from judgelib.store.bucket import Bucket
from judgelib.store.metrics import metrics_path, published_days

DEFAULT_DAYS = 7


def newest_published(store: Bucket, *names: str) -> list[date]:
    """Those that any of these criteria has, newest first, and none from over two weeks before that."""
    every = published_days(store)
    days = (day for day in every if any(store.stat(metrics_path(day, name)) for name in names))
    newest = list(islice(days, DEFAULT_DAYS))
    return [day for day in newest if (newest[0] - day).days < 2 * DEFAULT_DAYS]
