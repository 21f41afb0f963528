"""One label store for all of a server's threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from judgelib.config import Config
from judgelib.labels.items import regroup_redacted
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket


class SharedLabels:
    """Lends the store to one thread at a time. Everyone waits, so do nothing slow with it."""

    def __init__(self, config: Config) -> None:
        self._config, self._lock = config, threading.Lock()
        self._labels = LabelStore(Bucket(config.store), config)
        self._is_regrouped = False

    @contextmanager
    def open(self, *, refresh: bool = True) -> Iterator[LabelStore]:
        """Always the same store, with what other writers have added since, at a listing's cost."""
        with self._lock:
            if refresh:
                self._labels.refresh()
            for name in () if self._is_regrouped else self._config.criteria:
                regroup_redacted(self._config, self._labels, name)
            self._is_regrouped = True
            yield self._labels
