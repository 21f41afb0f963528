"""Slow work beside the labelling page, which no request waits long for."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any

from judgelib.threads import in_thread

PATIENCE = 0.05  # seconds that a request waits
_MOST_KEPT = 64


class NotReady(Exception):
    """Ask again when this future is done or, with none, once others have had a turn."""

    def __init__(self, future: Future[Any] | None = None) -> None:
        self.future = future


def patiently[T](attempt: Callable[[], T], seconds: float) -> T:
    """Try until it is ready, or raise NotReady. No lock is held between two attempts."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except NotReady as pending:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            if pending.future:
                wait([pending.future], left)
            else:
                time.sleep(0.005)


class Lane[T]:
    """One piece of work at a time. With no queue, what nobody still asks for never starts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._work: dict[Hashable, Future[T]] = {}  # until it is collected; only the last may run

    def result(self, key: Hashable, work: Callable[[], T]) -> T:
        """The result or the error of the work with this key, once. Until then, NotReady."""
        with self._lock:
            if key not in self._work and not self.running:
                self._work = dict(list(self._work.items())[-_MOST_KEPT:]) | {key: in_thread(work)}
            if key in self._work and self._work[key].done():
                return self._work.pop(key).result()
            raise NotReady(self.running)

    @property
    def running(self) -> Future[T] | None:
        return next((future for future in list(self._work.values()) if not future.done()), None)
