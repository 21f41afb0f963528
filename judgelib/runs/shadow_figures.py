"""How a shadow moves the figures that rest on every label: shares, a mean, a rate with n/a."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from judgelib.metrics.classes import class_rows
from judgelib.metrics.estimate import compute_rows
from judgelib.stats.shift import Part, Shift, corrected_shift
from judgelib.store.metrics import Basis

_Key = tuple[str, str]  # a measure and a label, as in the classes table
_RATE, _MEAN = ("rate", "all"), ("mean", "all")


class Shifts(NamedTuple):
    """Each judge by its own calibration. A figure that either lacks on any day is left out."""

    shares: dict[str, Shift]
    mean: Shift | None
    rate: Shift | None


def figure_shifts(days: Sequence[tuple[Basis, Basis]]) -> Shifts:
    """From each day's published basis and its shadow's, which estimate the same truth."""
    sides: defaultdict[_Key, tuple[list[Part], list[Part]]] = defaultdict(lambda: ([], []))
    for bases in days:
        for side, basis in enumerate(bases):
            for key, part in _figures(basis):
                sides[key][side].append(part)
    shifts = {
        key: corrected_shift(old, new, most=float("inf") if key == _MEAN else 1)
        for key, (old, new) in sides.items()
        if len(old) == len(new) == len(days)
    }
    shares = {label: shift for (measure, label), shift in shifts.items() if measure == "share"}
    return Shifts(shares, shifts.get(_MEAN), shifts.get(_RATE))


def _figures(basis: Basis) -> Iterator[tuple[_Key, Part]]:
    whole = basis.counted.counts[0]
    basis = replace(basis, counted=replace(basis.counted, counts=[whole]), baselines={})
    rows = {(row["measure"], row["label"]): row for row in class_rows(basis)}
    for key, row in (rows | {_RATE: compute_rows(basis)[0]}).items():
        if row.get("estimate") is not None:
            weight = whole.applicable_rows if key in (_RATE, _MEAN) else whole.n_rows
            yield key, Part(weight or 1, row["estimate"], row["ci_low"], row["ci_high"])
