"""The labels behind one day's figures, as counts. A publication holds them."""

from dataclasses import dataclass, field
from datetime import date

from judgelib.stats.class_evidence import ClassEvidence
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence


@dataclass(frozen=True)
class LabelsUsed:
    """The human labels that a day's figures rest on."""

    drawn: int = 0
    imported: int = 0
    unknown: int = 0  # drawn rows that were skipped or tied
    without_source: int = 0  # drawn from days that this judge has not judged
    not_random: int = 0  # declared a random sample, which their verdicts rule out
    first_day: date | None = None  # of their rows
    last_day: date | None = None
    is_stale: bool = False  # too few lie within `label_days`, so the nearest are used
    is_doubted: bool = False  # they may not all be of one judge, and the interval allows for it
    fit: float | None = None  # the p-value that they are
    judge_since: date | None = None  # the first day that is surely after the last misfit


@dataclass(frozen=True)
class Reading[E = Evidence]:
    """One way to count the labels. Where some are unknown or in doubt, there are several."""

    overall: E
    segments: list[tuple[str, str | None, E]]  # by dimension and segment
    is_source: bool = False  # the drawn labels are all of this very day


@dataclass(frozen=True)
class Accuracy:
    """A calibration, as one day sees it."""

    calibration_id: str
    models: list[str]
    overall: Confusion  # plain counts of the imported labels
    segments: list[tuple[str, str | None, Confusion]]
    readings: list[Reading[Evidence]]  # the likeliest first
    used: LabelsUsed
    class_readings: list[Reading[ClassEvidence]] = field(default_factory=list)
