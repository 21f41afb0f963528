"""The counts that every estimator takes, and the checks that they are possible."""

from collections import Counter
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

from judgelib.errors import InputError

TARGET = 0.90
MINIMUM = 0.80


class Confusion(NamedTuple):
    """Judge verdicts against human labels, with pass as the positive class."""

    # Effective counts need not be whole. Whole ones are stored, and hashed, as integers.
    tp: int | float
    fn: int | float
    tn: int | float
    fp: int | float

    @classmethod
    def from_cells(cls, cells: Counter[Any]) -> Confusion:
        """From a count of (human passed, judge passed) pairs. Other keys are left out."""
        return cls(cells[True, True], cells[True, False], cells[False, False], cells[False, True])

    @classmethod
    def total(cls, *parts: Confusion) -> Confusion:
        """The sum of one or more, cell by cell."""
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def tpr(self) -> float | None:
        """P(judge pass | human pass), or None with no human pass."""
        return self.tp / (self.tp + self.fn) if self.tp + self.fn else None

    @property
    def tnr(self) -> float | None:
        """P(judge fail | human fail), or None with no human fail."""
        return self.tn / (self.tn + self.fp) if self.tn + self.fp else None

    @property
    def has_both_classes(self) -> bool:
        return self.tpr is not None and self.tnr is not None


NO_LABELS = Confusion(0, 0, 0, 0)


class Observed(NamedTuple):
    """The judge's verdicts on traffic. Effective counts need not be whole numbers."""

    passed: int | float
    judged: int | float
    unjudged: int | float = 0

    @property
    def rate(self) -> float | None:
        """The raw rate, or None with nothing judged."""
        return self.passed / self.judged if self.judged else None

    @property
    def unjudged_share(self) -> float:
        """unjudged / (judged + unjudged), or 0 with no rows."""
        return self.unjudged / (self.judged + self.unjudged) if self.unjudged else 0.0

    def check(self) -> None:
        """Refuse counts that cannot have happened."""
        check_counts(**self._asdict())
        if self.passed > self.judged:
            raise InputError(f"passed ({self.passed}) cannot exceed judged ({self.judged}).")


def check_counts(**counts: float) -> None:
    """Refuse anything but finite numbers of zero or more."""
    for name, count in counts.items():
        if not isinstance(count, Real) or not isfinite(count) or float(count) < 0:
            raise InputError(f"{name} must be a count of zero or more, not {count!r}.")


def accuracy(test: Confusion) -> tuple[float, float]:
    """TPR and TNR, refusing a test set that cannot give both."""
    check_counts(**test._asdict())
    if test.tpr is None:
        raise InputError("The test set has no human pass (tp + fn = 0). Label some passing items.")
    if test.tnr is None:
        raise InputError("The test set has no human fail (tn + fp = 0). Label some failing items.")
    return test.tpr, test.tnr


def tail_of(confidence: float) -> float:
    """The probability left out on each side of an interval."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
    return (1 - confidence) / 2
