"""Work that may outlast a request: a proxy's timeout, a reload or a closed tab loses none of it."""

import math
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from fastapi import HTTPException

from judgelib.threads import StillWorking, in_thread

MOST_RUNNING, MOST_KEPT = 8, 64
ASKING_SECONDS = 10  # after so long, nobody is waiting for an answer any more


class Background:
    """Slow answers, each worked out once and kept. An error is only for whoever is waiting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._work: dict[Hashable, Future[Any]] = {}  # the last asked for is last
        self._failed_at = WeakKeyDictionary[Future[Any], float]()

    def answer[T](
        self, key: Hashable, work: Callable[[], T], *, doing: str, patience: float = 2
    ) -> T:
        """The key must change whenever the answer may. Raises StillWorking after `patience` s."""
        with self._lock:
            future = self._work.pop(key, None)
            if not future or self._failed_at.get(future, math.inf) + ASKING_SECONDS < monotonic():
                future = self._start(work)
            self._work[key] = future
        if not wait([future], patience).done:
            raise StillWorking(doing)
        with self._lock:
            if future.exception() and self._work.get(key) is future:
                del self._work[key]
        result: T = future.result()
        return result

    def _start[T](self, work: Callable[[], T]) -> Future[T]:
        done = [key for key, future in self._work.items() if future.done()]
        if len(self._work) - len(done) >= MOST_RUNNING:
            raise HTTPException(503, "The server is busy with other questions. Try again shortly.")
        for key in done[:-MOST_KEPT]:
            del self._work[key]
        started = in_thread(work)
        started.add_done_callback(self._note_end)
        return started

    def _note_end(self, future: Future[Any]) -> None:
        if future.exception():
            self._failed_at[future] = monotonic()
