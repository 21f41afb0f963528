"""Work in the background. Parquet decoding and object-store requests both release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def map_ahead(function: Callable[[A], B], items: Iterable[A], ahead: int) -> Iterator[B]:
    """Like `map`, with at most `ahead` results being made or waiting, which bounds memory."""
    if ahead <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(ahead) as pool:
        running: deque[Future[B]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) == ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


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
