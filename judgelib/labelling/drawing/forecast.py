"""The newest day's interval with the labels given so far, and what some more would make of it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from math import fsum

from judgelib import gate
from judgelib.alignment.criteria import resolve_criterion
from judgelib.alignment.judges import load_judge_for
from judgelib.alignment.trials import calibrator_for
from judgelib.config import Config
from judgelib.days.passing import under_passing
from judgelib.errors import InputError
from judgelib.labels.newest_days import newest_published
from judgelib.labels.store import LabelStore
from judgelib.metrics.classes import class_figures
from judgelib.metrics.estimate import compute_rows
from judgelib.metrics.publish import basis_of
from judgelib.stats.advice import Outlook, after_drawing
from judgelib.stats.class_advice import after_drawing_classes
from judgelib.stats.class_evidence import ClassEvidence
from judgelib.stats.counts import NO_LABELS
from judgelib.stats.evidence import Evidence
from judgelib.store.accuracy import Accuracy, LabelsUsed, Reading
from judgelib.store.classes import ClassFigure
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.metrics import Basis, read_current

MORE_LABELS = 50
_PASS_RATE = "pass rate"
_GUESS = "No label measures this judge yet, so the forecast is for a usual one."


@dataclass(frozen=True)
class Forecast:
    """One figure of one criterion. Where a number is None, `note` says why."""

    criterion: str
    day: date | None  # the newest that is published
    measure: str  # "pass rate", "mean", or "share of LABEL"
    is_share: bool  # so it lies between 0 and 1; a mean is in the scale's units
    estimate: float | None
    low: float | None
    high: float | None
    more: int  # labels
    width_after: float | None  # of the interval, as it is likely to be after so many more
    note: str = ""


def forecast(config: Config, labels: LabelStore, criterion: str, more: int) -> Forecast:
    """It is slow, makes no calls and writes nothing.

    With no `passing` it is of a scale's mean, or else of the share that will be least sure.
    """
    days = newest_published(labels.store, criterion)
    try:
        basis, waiting = _basis(config, labels, criterion, days)
    except InputError as error:
        day = max(days, default=None)
        return Forecast(criterion, day, _PASS_RATE, True, None, None, None, more, None, str(error))
    size = more * _worth(labels, criterion)
    now, later = _figures(basis), _figures(_with_more(basis, size, len(days)))
    measure = max(later, key=lambda measure: _width(later[measure]) or 0)
    figure, width = now[measure], _width(later[measure])
    found = figure.estimate, figure.ci_low, figure.ci_high
    note = _note(basis, figure.status)
    if waiting:
        note = f"{waiting:,} more labels count once you run `judgelib calibrate`. {note}".strip()
    return Forecast(criterion, days[0], measure, measure != "mean", *found, more, width, note)


def _basis(config: Config, labels: LabelStore, name: str, days: list[date]) -> tuple[Basis, int]:
    """As a run would publish the newest day now, under the judge that it was published with.

    And how many held-out labels lack that judge's verdict.
    """
    current = read_current(labels.store, days[0], name) if days else None
    if not current or not (counted := current.publication.basis.counted).counts[0].n_judged:
        raise InputError(f"There is no judged day of {name!r} to estimate. Run `judgelib run`.")
    judge = load_judge_for(config, name, counted.version)
    if not judge or set(judge.labels) != set(config.criteria[name].labels):
        raise InputError(f"{counted.day} was judged with other `labels`. Run it again.")
    resolved = resolve_criterion(config, labels, name, judge)
    counted = under_passing(labels.store, counted, resolved.config.passing, resolved.classes)
    calibration = resolved.calibration
    calibrator = calibrator_for(config, labels, judge, calibration) if calibration else None
    basis = basis_of(config, resolved, calibrator, counted)
    tests = labels.labelled_items(name, resolved.config, "test")
    waiting = calibration.waiting if calibration else len(tests)
    return replace(basis, counted=replace(counted, counts=counted.counts[:1])), waiting


def _worth(labels: LabelStore, name: str) -> float:
    """What a trace of the stream is worth in labels, since uneven weights cost some: (Σw)²/Σw²."""
    weights, traces = defaultdict[str, list[float]](list), 0
    for draw in [draw for draw in labels.draws_for(name) if draw.stream][-3:]:
        traces += sum(not row.same_as or not row.item.id for row in draw.rows)
        for row in draw.rows:
            if row.verdict and row.weight and not row.same_as:
                weights[row.verdict.label].append(row.weight)
    worth = fsum(fsum(own) ** 2 / fsum(w * w for w in own) for own in weights.values())
    return worth / traces if traces else 1.0


def _with_more(basis: Basis, size: float, n_days: int) -> Basis:
    """Each reading gains labels like its own, so rows go on being skipped as often as so far."""
    counted, whole = basis.counted, basis.counted.counts[0]
    none = Reading(Evidence(), [], True), Reading(ClassEvidence(), [], True)
    test = basis.test or Accuracy("", [], NO_LABELS, [], [none[0]], LabelsUsed(), [none[1]])
    outlook = Outlook(whole.observed, n_days * whole.judged)

    def reading[E](old: Reading[E], new: E) -> Reading[E]:
        return Reading(new, [], old.is_source and n_days == 1)

    if (classes := counted.classes) and whole.classes and not _is_two_sided(basis):
        day, values = whole.classes.observed, classes.values
        readings = [
            reading(own, after_drawing_classes(own.overall, day, size, values))
            for own in test.class_readings
        ]
        return replace(basis, test=replace(test, class_readings=readings))
    by_side = [
        reading(r, after_drawing(r.overall, outlook, size, basis.seed)) for r in test.readings
    ]
    return replace(basis, test=replace(test, readings=by_side))


def _is_two_sided(basis: Basis) -> bool:
    return bool(basis.counted.passing) and not basis.counted.not_applicable


def _figures(basis: Basis) -> dict[str, ClassFigure]:
    if basis.counted.passing:
        row = compute_rows(basis)[0]
        return {
            _PASS_RATE: ClassFigure(row["status"], *map(row.get, ("estimate", "ci_low", "ci_high")))
        }
    found = class_figures(basis)[WHOLE_DAY]
    shares = {f"share of {label}": figure for label, figure in found.shares.items()}
    return {"mean": found.mean} if found.mean else shares


def _width(figure: ClassFigure) -> float | None:
    low, high = figure.ci_low, figure.ci_high
    return None if low is None or high is None else high - low


def _note(basis: Basis, status: str) -> str:
    if not basis.test:
        return _GUESS
    if status in gate.ADVICE:
        return gate.ADVICE[status]
    if unknown := basis.test.used.unknown:
        return f"Drawn rows that are skipped, tied or not blind widen the interval: {unknown:,}."
    return "" if status == "ok" else "The labels say little of this judge so far."
