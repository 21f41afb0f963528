"""Bringing a published day up to date from its stored counts alone, with no logs and no calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from judgelib import gate
from judgelib.metrics.classes import compute_classes
from judgelib.metrics.estimate import compute_metrics
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.drifts import read_moves
from judgelib.store.formats import read_table
from judgelib.store.leases import lease
from judgelib.store.metrics import Basis, Current, Publication


@contextmanager
def publishing(store: Bucket, day: date, name: str) -> Iterator[Current | None]:
    """What stands published, which no other run can replace until the block ends."""
    with lease(store, [metrics.metrics_path(day, name)]):
        yield metrics.read_current(store, day, name)


def restate(store: Bucket, day: date, name: str, run_id: str) -> Current | None:
    """Publish the day again if its judge had moved, or today's estimator computes it otherwise."""
    current = metrics.read_current(store, day, name)
    if current is None or _new_basis(store, current) is None:
        return current
    with publishing(store, day, name) as current:
        if current is None or (basis := _new_basis(store, current)) is None:
            return current
        old = current.publication
        publication = Publication.of(basis, run_id, old.as_of, old.most_rows)
        table = compute_metrics(publication)
        metrics.publish(store, publication, table, compute_classes(publication))
        return Current(publication, table)


def _new_basis(store: Bucket, current: Current) -> Basis | None:
    """None where the figures would be the same."""
    publication, basis = current.publication, current.publication.basis
    moves = read_moves(store, basis.counted.version)
    if not basis.has_judge_moved and gate.has_judge_moved(basis.counted, moves):
        return replace(basis, has_judge_moved=True)
    if current.table is None or not metrics.has_its_classes(store, publication):
        return basis
    if publication.has_current_estimator:
        return None
    classes = compute_classes(publication)
    is_same = not classes or classes.equals(read_table(store, publication.classes_path))
    return None if is_same and compute_metrics(publication).equals(current.table) else basis
