"""Work that may outlast a request: a proxy's timeout, a reload or a closed tab loses none of it."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any

from fastapi import HTTPException

from judgelib.threads import StillWorking, in_thread

MOST_RUNNING, MOST_KEPT = 8, 64


class Background:
    """Slow answers, each worked out once and kept. After an error, the next to ask tries again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._work: dict[Hashable, Future[Any]] = {}  # the last asked for is last

    def answer[T](
        self, key: Hashable, work: Callable[[], T], *, doing: str, patience: float = 2
    ) -> T:
        """The key must change whenever the answer may. Raises StillWorking after `patience` s."""
        with self._lock:
            self._work[key] = future = self._work.pop(key, None) or self._start(work)
        if not wait([future], patience).done:
            raise StillWorking(doing)
        if future.exception():
            with self._lock:
                self._work.pop(key, None)
        result: T = future.result()
        return result

    def _start[T](self, work: Callable[[], T]) -> Future[T]:
        done = [key for key, future in self._work.items() if future.done()]
        if len(self._work) - len(done) >= MOST_RUNNING:
            raise HTTPException(503, "The server is busy with other questions. Try again shortly.")
        for key in done[:-MOST_KEPT]:
            del self._work[key]
        return in_thread(work)
