"""Work in the background. Parquet decoding and object-store requests both release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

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
