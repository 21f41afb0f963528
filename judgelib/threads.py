"""Work in the background. Parquet decoding and object-store requests both release the GIL."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

PATIENCE = 0.05  # seconds that a request waits for work that it can do without
_MOST_UNCOLLECTED = 64
_is_unwanted: ContextVar[Callable[[], bool]] = ContextVar("is_unwanted", default=lambda: False)


def cancellable[B](is_unwanted: Callable[[], bool], function: Callable[..., B], *args: object) -> B:
    """Call the function, and let `stop_if_unwanted` end it early, since no signal ends a thread."""
    token = _is_unwanted.set(is_unwanted)
    try:
        return function(*args)
    finally:
        _is_unwanted.reset(token)


def stop_if_unwanted() -> None:
    if _is_unwanted.get()():
        raise CancelledError


def in_thread[T](work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not keep a stopped server alive."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class StillWorking(Exception):
    """Ask again when the future is done or, with none, once others have had a turn.

    The server answers it with 202, and a browser is shown a page that asks again.
    """

    def __init__(self, doing: str = "Working", future: Future[Any] | None = None) -> None:
        super().__init__(doing)
        self.future = future


def wait_for[T](attempt: Callable[[], T], seconds: float = PATIENCE) -> T:
    """Try until it is ready, or raise StillWorking. No lock is held between two attempts."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except StillWorking as pending:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            if pending.future:
                wait([pending.future], left)
            else:
                time.sleep(0.005)


class OneAtATime[T]:
    """One piece of work at a time. With no queue, what nobody still asks for never starts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._work: dict[Hashable, Future[T]] = {}  # until it is collected; only the last may run

    def result(self, key: Hashable, work: Callable[[], T]) -> T:
        """The result or the error of the work with this key, once. Until then, StillWorking."""
        with self._lock:
            if key not in self._work and not self.running:
                kept = list(self._work.items())[-_MOST_UNCOLLECTED:]
                self._work = dict(kept) | {key: in_thread(work)}
            if key in self._work and self._work[key].done():
                return self._work.pop(key).result()
            raise StillWorking(future=self.running)

    @property
    def running(self) -> Future[T] | None:
        return next((future for future in list(self._work.values()) if not future.done()), None)


def map_ahead[A, B](function: Callable[[A], B], items: Iterable[A], ahead: int) -> Iterator[B]:
    """Like `map`, with at most `ahead` results being made or waiting, which bounds memory."""
    if ahead <= 1:
        yield from map(function, items)
        return
    left = threading.Event()
    with ThreadPoolExecutor(ahead) as pool:
        running: deque[Future[B]] = deque()
        try:
            for item in items:
                running.append(pool.submit(cancellable, left.is_set, function, item))
                if len(running) == ahead:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            left.set()


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` after every so many seconds, until the block ends."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
