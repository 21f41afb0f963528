"""From counts by label to passes and classes. It needs no logs, so a change of them reads none."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import fsum

import polars as pl

from judgelib.errors import InputError
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.counts import Observed
from judgelib.stats.design import effective_counts
from judgelib.store.bucket import Bucket
from judgelib.store.classes import ClassCounts, Classes
from judgelib.store.day_counts import (
    VERDICT_SCHEMA,
    Counts,
    DayCounts,
    LabelCounts,
    Part,
    save_day_counts,
    stored_by_label,
    whole_day_first,
    write_verdicts,
)
from judgelib.store.formats import unique_name
from judgelib.store.verdicts import verdict_batches

_KEY = {"dimension": pl.String, "segment": pl.String}
_UNITS = _KEY | dict.fromkeys(("weight", "judged", "passed", "unjudged", "units"), pl.Float64)
_NOTHING = Observed(0.0, 0.0, 0.0)


def apply_passing(
    by_label: Sequence[LabelCounts],
    passing: Sequence[str],
    population: Mapping[Part, int],
    classes: Classes | None = None,
) -> list[Counts]:
    """The whole day first, and then every segment, sampled or not."""
    side = passing or (classes.upper_side if classes else ())
    rows: defaultdict[Part, Counter[str]] = defaultdict(Counter)
    unjudged = Counter[Part]()
    for unit in by_label:
        rows[unit[:2]].update({label: n * unit.units for label, n in unit.labels.items()})
        unjudged[unit[:2]] += unit.unjudged * unit.units
    effective = _effective(by_label, side, classes.not_applicable if classes else ())
    by_class = _by_class(by_label, classes, side, rows, population) if classes else {}
    return [
        Counts(
            *part,
            population[part],
            rows[part].total(),
            sum(rows[part][label] for label in side),
            unjudged[part],
            *effective.get(part, _NOTHING),
            by_class.get(part),
        )
        for part in sorted(population, key=whole_day_first)
    ]


def _effective(
    by_label: Sequence[LabelCounts], side: Collection[str], left_out: Collection[str] = ()
) -> dict[Part, Observed]:
    """The rows with a label of this `side`, among those whose label is not left out."""
    units: Counter[tuple[str, str, float, int, int, int]] = Counter()
    for dimension, segment, weight, labels, unjudged, count in by_label:
        judged = sum(n for label, n in labels.items() if label not in left_out)
        passed = sum(labels.get(label, 0) for label in side)
        if judged or unjudged:
            units[dimension, segment, weight, judged, passed, unjudged] += count
    frame = pl.DataFrame([(*unit, count) for unit, count in units.items()], _UNITS, orient="row")
    found = effective_counts(frame, list(_KEY)).iter_rows()
    return {(dimension, segment): Observed(*rest) for dimension, segment, *rest in found}


def _by_class(
    by_label: Sequence[LabelCounts],
    classes: Classes,
    side: Collection[str],
    rows: Mapping[Part, Counter[str]],
    parts: Iterable[Part],
) -> dict[Part, ClassCounts]:
    """A sample is worth more for some labels than for others. It counts as the least of those."""
    splits = [_effective(by_label, own) for own in (*zip(classes.labels), side)]
    found = {}
    for part in parts:
        every = [split.get(part, _NOTHING) for split in splits]
        # Of a label that no row has, or every row, the spread between clusters says nothing.
        telling = [own for own in every if 0 < own.passed < own.judged] or every
        least = min(telling, key=lambda own: own.judged)
        judged = [own.passed * (least.judged / own.judged) if own.judged else 0.0 for own in every]
        by_name = dict(zip(classes.labels, judged, strict=False))
        observed = ClassObserved(tuple(by_name.values()), least.unjudged)
        left_out = fsum(by_name[label] for label in classes.not_applicable)
        share = 1 - left_out / (observed.size + observed.unjudged or 1)
        found[part] = ClassCounts(tuple(rows[part][label] for label in by_name), observed, share)
    return found


def under_passing(
    store: Bucket, counted: DayCounts, passing: list[str], classes: Classes | None = None
) -> DayCounts:
    """A day's counts if these labels pass, with these classes or else its own.

    A publication leaves out what that takes.
    """
    classes = classes or counted.classes
    if (counted.passing, counted.classes) == (passing, classes):
        return counted
    by_label = counted.by_label or stored_by_label(store, counted)
    wanted = replace(counted, passing=passing, classes=classes)
    # An earlier judge may have had other labels.
    if classes and not {label for unit in by_label for label in unit.labels} <= {*classes.labels}:
        if classes.not_applicable or not passing:
            raise InputError(f"{counted.day} was judged with other `labels`. Backfill it.")
        wanted = replace(wanted, classes=None)
    if by_label or not any(counted.outcomes.values()):  # a day with no rows has none
        population = {counts[:2]: counts.n_rows for counts in counted.counts}
        return replace(wanted, counts=apply_passing(by_label, passing, population, wanted.classes))
    if counted.passes_alike(wanted):
        return counted
    raise InputError(
        f"{counted.day} was counted under another `passing` or `not_applicable`. Backfill it, "
        "which needs no calls."
    )


def with_passing(
    store: Bucket, passing: list[str], settings: str, old: DayCounts, classes: Classes | None = None
) -> DayCounts:
    """A day under these settings. It is stored again if its row-level verdicts would differ."""
    new = replace(under_passing(store, old, passing, classes), settings=settings)
    if not new.passes_alike(old):
        new = replace(new, name=unique_name(), by_label=old.by_label or stored_by_label(store, old))
        write_verdicts(store, new, verdict_batches(store, old.verdicts_path, VERDICT_SCHEMA.names))
        save_day_counts(store, new)
    return new
