"""What a check finds."""

from dataclasses import dataclass, field
from typing import Literal

Result = Literal["passed", "failed", "undecided"]
Need = Literal["rows", "labels", "both", "neither"]


@dataclass(frozen=True)
class CheckFigure:
    """A corrected figure of a check. Where one is None, `status` says why."""

    estimate: float | None
    ci_low: float | None
    ci_high: float | None
    status: str
    raw: float | None  # by the judge's verdicts alone


@dataclass(frozen=True)
class BrokenRow:
    """A row that the judge passed in the baseline and fails now or, on a scale, scores lower."""

    id: str
    baseline_label: str
    label: str
    reasoning: str | None
    excerpt: str  # of what the judge was shown


@dataclass(frozen=True)
class Check:
    """One criterion's result. Its own figures are the change under `max_drop`, else the file's."""

    criterion: str
    result: Result
    estimate: float | None
    ci_low: float | None
    ci_high: float | None
    status: str
    reason: str
    needs: Need | None  # more of which would decide it
    measure: Literal["rate", "mean"]
    min: float | None
    max_drop: float | None
    confidence: float
    judge_version: str
    n_rows: int  # with those that only the baseline has, which are unjudged
    n_judged: int
    n_unjudged: int
    outcomes: dict[str, int]
    candidate: CheckFigure
    baseline: CheckFigure | None = None
    change: CheckFigure | None = None  # the candidate less the baseline
    not_applicable: CheckFigure | None = None  # the candidate's share, if a label is
    paired_by: str | None = None  # the candidate's column; None if by position
    n_pairs: int = 0
    n_broken: int = 0
    n_fixed: int = 0
    only_in_baseline: list[str] = field(default_factory=list)  # neither has a forgotten id
    only_in_candidate: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    broken: list[BrokenRow] = field(default_factory=list)  # the first 100


def overall_result(results: list[Result]) -> Result:
    return next((own for own in ("failed", "undecided") if own in results), "passed")
