"""The traffic: the rows of the logs as `logs.where`, `logs.derive` and `logs.group` make them."""

from collections.abc import Collection, Set
from datetime import date

from judgelib.config import Config
from judgelib.logs.opening import open_source
from judgelib.logs.source import LogSource
from judgelib.store.day_counts import Source


def open_logs(
    config: Config, days: Collection[date] = (), preferred: Set[Source] = frozenset()
) -> LogSource:
    """The logs of some days, by default all. While every `preferred` file is there, only those."""
    return open_source(config, days, preferred)
