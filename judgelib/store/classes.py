"""The labels of a criterion that has more than two, and the figures that are given for them."""

from dataclasses import dataclass
from typing import NamedTuple

from judgelib.config.criterion import Criterion
from judgelib.errors import InputError
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.class_fit import MOST_LABELS


@dataclass(frozen=True)
class Classes:
    """How a criterion's labels are read. None of it but `labels` is part of the judge version."""

    labels: tuple[str, ...]
    values: tuple[float | None, ...]  # each one's on the scale, if it has a place there
    not_applicable: tuple[str, ...] = ()
    upper_side: tuple[str, ...] = ()  # stands in for `passing`, where that is empty

    @classmethod
    def of(cls, criterion: Criterion) -> Classes | None:
        """None where a pass rate is all that is reported."""
        labels, passing = tuple(criterion.labels), criterion.passing
        if len(labels) > MOST_LABELS and (criterion.not_applicable or not passing):
            raise InputError(
                f"Shares are estimated for up to {MOST_LABELS} labels, and a criterion has "
                f"{len(labels)}. Use fewer, or set `passing` and no `not_applicable`."
            )
        if not 2 < len(labels) <= MOST_LABELS:
            return None
        values = tuple(map(criterion.scale.get, labels))
        side = () if passing else tuple(criterion.upper_side)
        return cls(labels, values, tuple(criterion.not_applicable), side)


class ClassCounts(NamedTuple):
    """The rows of a whole day or of one segment, in the order of the labels."""

    rows: tuple[int, ...]
    observed: ClassObserved  # the same as effective counts
    applicable_share: float = 1.0  # of the traffic, with the unjudged rows


@dataclass(frozen=True)
class ClassFigure:
    """A corrected share or mean. Where it is None, `status` says why."""

    status: str
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    raw: float | None = None  # the judge's own


@dataclass(frozen=True)
class ClassFigures:
    """Each label's share of some traffic, and the mean of a scale."""

    shares: dict[str, ClassFigure]  # by label; they sum to one
    mean: ClassFigure | None = None  # of the rows that are applicable
    not_applicable: ClassFigure | None = None  # the share of those labels together

    @property
    def figures(self) -> list[ClassFigure]:
        return [*self.shares.values(), *filter(None, (self.mean, self.not_applicable))]


@dataclass(frozen=True)
class ClassDifferences(ClassFigures):
    """One part's shares, mean and pass rate, less another's."""

    pass_rate: ClassFigure | None = None
