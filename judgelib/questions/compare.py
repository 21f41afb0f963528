"""`compare`: the true difference between two values of a column."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from judgelib import gate
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.labels.store import LabelStore
from judgelib.metrics.difference import Compared, compared, contrasts_of, counts_of
from judgelib.questions.pairs import Pairs, count_pairs
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.sides import find_sides
from judgelib.questions.slices import Slicing
from judgelib.questions.unanswered import answer_each
from judgelib.stats.advice import Obstacle
from judgelib.stats.difference_advice import Need, labels_needed
from judgelib.store.bucket import Bucket
from judgelib.store.classes import ClassFigure
from judgelib.store.metrics import Basis

Verdict = Literal["a_better", "b_better", "undecided"]

_FIRST_LABELS = 200  # where there is no interval to forecast from
_WITHOUT_LABELS = {
    "uncalibrated": "No label has measured this judge.",
    "mismatch": "The judge's verdicts on a side contradict its labels.",
}
_MOSTLY_KNOWN = 0.75  # of an interval's width; with less, unknown labels stand in the way


@dataclass(frozen=True)
class Side:
    """A or B, with its corrected rate or mean. With `pair_by`, only its paired rows count."""

    value: str
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    raw: float | None = None  # the judge's own
    n_rows: int = 0
    n_judged: int = 0
    n_unjudged: int = 0
    n_left_out: int = 0  # rows with no key, or one that the other side lacks


@dataclass(frozen=True)
class Difference:
    """B less A, for one criterion. Where a figure is None, `status` says why."""

    criterion: str
    first: date
    last: date
    column: str
    a: Side
    b: Side
    status: str
    verdict: Verdict = "undecided"
    measure: str | None = None  # pass_rate, or mean with no `passing`; None with neither
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    raw_difference: float | None = None
    n_days: int = 0  # that are published
    n_pairs: int | None = None
    judge_version: str | None = None
    shares: dict[str, ClassFigure] = field(default_factory=dict)  # where there are over two labels
    mean: ClassFigure | None = None
    not_applicable: ClassFigure | None = None
    more_labels: int | None = None  # to draw, for the end that `notes` gives
    obstacle: Obstacle | Literal["unknown"] | None = None  # why more labels would not help
    notes: list[str] = field(default_factory=list)

    @property
    def needs_attention(self) -> bool:
        """Whether a figure is missing or marked. An undecided comparison is an answer."""
        return self.status not in ("ok", "weak_judge")


def compare(
    config: Config,
    first: date | str,
    last: date | str | None = None,
    *,
    column: str,
    a: object,
    b: object,
    pair_by: str | None = None,
    where: str | None = None,
    criterion: str | None = None,
) -> list[Difference]:
    """The true rate of the rows whose `column` is `b`, less that of `a`'s, with no calls.

    With `pair_by`, only the keys that both sides have count, each once. A criterion that has no
    answer gets a status and a note. If none has any, that is an InputError.
    """
    if pair_by == column:
        raise InputError(
            f"--pair-by and --column are both {column!r}. Pair by a column that the two sides "
            "share, such as a question's id."
        )
    period, slicing = Period.of(first, last), Slicing([[column]], where)
    labels = LabelStore(Bucket(config.store), config)
    asked = period.first, period.last, column, Side(str(a)), Side(str(b))

    def answer(name: str) -> Difference:
        query = Query(config, name, slicing, labels)
        return _Comparer(query, labels, period, column, (a, b), pair_by).difference()

    return answer_each(
        criteria_asked(config, criterion),
        answer,
        lambda name, status, notes: Difference(name, *asked, status, notes=notes),
    )


class _Comparer:
    """One criterion's comparison."""

    def __init__(
        self,
        query: Query,
        labels: LabelStore,
        period: Period,
        column: str,
        typed: tuple[object, object],
        pair_by: str | None,
    ) -> None:
        self._query, self._period, self._column = query, period, column
        self._unpaired = query.basis(period)
        self._sides = find_sides(query, self._unpaired, period, *typed)
        self._pairs: Pairs | None = None
        if pair_by is not None:
            self._pairs = count_pairs(query, period, self._unpaired, self._sides, pair_by, labels)
        self._basis: Basis = self._pairs.basis if self._pairs else self._unpaired

    def difference(self) -> Difference:
        query, period, pairs = self._query, self._period, self._pairs
        found = self._compared(self._basis)
        gap, classes = found.difference, found.classes
        result = Difference(
            *(query.name, period.first, period.last, self._column),
            a=self._side(0, found.a),
            b=self._side(1, found.b),
            measure=found.measure,
            verdict=_verdict(gap),
            status=gap.status,
            estimate=gap.estimate,
            ci_low=gap.ci_low,
            ci_high=gap.ci_high,
            raw_difference=gap.raw,
            n_days=len(query.days(period)),
            n_pairs=pairs.keys if pairs else None,
            judge_version=self._basis.counted.version,
            shares=classes.shares if classes else {},
            mean=classes.mean if classes else None,
            not_applicable=classes.not_applicable if classes else None,
            notes=list(self._notes(found)),
        )
        return self._advised(result, found) if result.verdict == "undecided" else result

    def _compared(self, basis: Basis) -> Compared:
        return compared(basis, *self._sides.parts, self._pairs.table if self._pairs else None)

    def _side(self, number: int, figure: ClassFigure) -> Side:
        value, part = self._sides.values[number], self._sides.parts[number]
        counts = counts_of(self._basis, part)
        return Side(
            *(value, figure.estimate, figure.ci_low, figure.ci_high, figure.raw),
            *(counts.n_rows, counts.n_judged, counts.n_unjudged),
            n_left_out=max(counts_of(self._unpaired, part).n_rows - counts.n_rows, 0),
        )

    def _notes(self, found: Compared) -> Iterator[str]:
        yield from self._query.notes(self._period)
        if advice := gate.ADVICE.get(found.difference.status):
            yield advice
        if found.difference.status == "no_data":
            yield f"A side has no judged row. {self._more_rows()}."
        if not found.measure:
            yield "With neither `passing` nor `ordered`, no label is better than another."
        scale = self._query.config.criteria[self._query.name].scale
        if scale and found.classes:
            yield _direction(scale, is_deciding=found.measure == "mean")
        if (test := self._basis.test) and test.used.unknown:
            yield f"Drawn rows that were skipped or tied ({test.used.unknown:,}) widen it."

    def _advised(self, result: Difference, found: Compared) -> Difference:
        if reason := _WITHOUT_LABELS.get(result.status):
            note = f"{reason} Begin with {_FIRST_LABELS}: `{self._command(_FIRST_LABELS)}`"
            return replace(result, more_labels=_FIRST_LABELS, notes=[*result.notes, note])
        if result.ci_low is None or result.ci_high is None or result.status == "judge_moved":
            return result
        if self._rests_on_unknown(result.ci_high - result.ci_low):
            note = "Label those rows first: `judgelib labels status CONFIG` shows their draws."
            return replace(result, obstacle="unknown", notes=[*result.notes, note])
        parts, pairs = self._sides.parts, self._pairs
        need = labels_needed(
            contrasts_of(self._basis, *parts, pairs.table if pairs else None)[0],
            result.estimate or 0,
            result.ci_high - result.ci_low,
            self._query.config.statistics.target_width * found.span,
            sum(counts_of(self._unpaired, part).n_judged for part in parts),
        )
        notes = [*result.notes, self._wording(need)]
        return replace(result, more_labels=need.labels, obstacle=need.obstacle, notes=notes)

    def _rests_on_unknown(self, width: float) -> bool:
        """Whether much of the width is for drawn rows that were skipped or tied."""
        if not ((test := self._basis.test) and test.used.unknown):
            return False
        known = replace(test, readings=test.readings[:1], class_readings=test.class_readings[:1])
        gap = self._compared(replace(self._basis, test=known)).difference
        return (gap.ci_high or 0) - (gap.ci_low or 0) < _MOSTLY_KNOWN * width

    def _wording(self, need: Need) -> str:
        end = f"narrow the interval to {need.width:.3g}"
        end = "decide a difference of this size" if need.decides else end
        if need.labels:
            return f"About {need.labels:,} more labels would {end}: `{self._command(need.labels)}`"
        obstacles = {
            "rows": f"there are too few judged rows. {self._more_rows()}",
            "unjudged": "too many rows have no verdict. Backfill the period to try them again",
            "labels": "it would take over 10,000",
        }
        return f"More labels are unlikely to {end}: {obstacles[need.obstacle or 'labels']}."

    def _more_rows(self) -> str:
        whole = self._basis.counted.counts[0]
        if whole.n_rows == whole.n_judged + whole.n_unjudged:
            return "Compare a longer period"
        if self._query.config.logs.cluster:
            return "Raise `sample`; a sample of clusters gains nothing by a longer period"
        return "Compare a longer period, or raise `sample`"

    def _command(self, size: int) -> str:
        query, (a, b) = self._query, self._sides.values
        options = {"from": self._period.first, "to": self._period.last, "column": self._column}
        options |= {"a": a, "b": b, "where": query.slicing.where, "size": size}
        options |= {"criterion": query.name} if len(query.config.criteria) > 1 else {}
        words = (f"--{name} {shlex.quote(str(own))}" for name, own in options.items() if own)
        return f"judgelib labels sample CONFIG {' '.join(words)}"


def _direction(scale: dict[str, float], *, is_deciding: bool) -> str:
    low, *_, high = (
        label if label == f"{value:g}" else f"{label} = {value:g}" for label, value in scale.items()
    )
    return f"The mean runs from {low} to {high}{', and the higher one wins' * is_deciding}."


def _verdict(gap: ClassFigure) -> Verdict:
    """A judge that has moved may have judged one side before, and the other after."""
    if gap.ci_low is None or gap.ci_high is None or gap.estimate is None:
        return "undecided"
    if gap.status == "judge_moved" or gap.ci_low <= 0 <= gap.ci_high:
        return "undecided"
    return "b_better" if gap.ci_low > 0 else "a_better"
