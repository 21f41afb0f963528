"""Gathering small things into groups of about one size, since later steps pay for each group."""

from collections.abc import Callable, Iterable, Iterator


def gather[T](items: Iterable[T], size: Callable[[T], float], limit: float) -> Iterator[list[T]]:
    """Groups of neighbours, in order. A group ends with the item that brings it to `limit`."""
    group: list[T] = []
    total = 0.0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= limit:
            yield group
            group, total = [], 0.0
    if group:
        yield group
