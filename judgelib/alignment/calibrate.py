"""Measuring a judge version on the held-out labels: the test split, and the draws."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from judgelib import gate
from judgelib.alignment.advice import advice_for
from judgelib.alignment.judges import current_judge
from judgelib.alignment.judging import judge_items, local_session
from judgelib.alignment.scores import LEAST_KAPPA, Score, score
from judgelib.alignment.trials import (
    HeldOutLabel,
    calibrated_identity,
    calibration_of,
    calibrator_for,
    held_out,
)
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.engine.session import Session, stops_every_job
from judgelib.errors import InputError, JudgelibError
from judgelib.judge.prompt import Judge
from judgelib.judge.providers import is_floating_alias
from judgelib.judge.reply import TRANSIENT, Outcome, Verdict
from judgelib.judge.stored import Identity
from judgelib.labels.draws import drawn_labels
from judgelib.labels.items import prepare
from judgelib.labels.store import LabelStore
from judgelib.stats.advice import Advice
from judgelib.stats.counts import MINIMUM, tail_of
from judgelib.stats.error_rates import error_rates
from judgelib.stats.fit import IntervalOptions
from judgelib.store.accuracy import LabelsUsed
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import (
    Calibration,
    Trial,
    read_uses,
    record_use,
    usual_models,
)
from judgelib.store.classes import Classes
from judgelib.store.drifts import EVER, open_move, save_ended_move
from judgelib.store.leases import in_use
from judgelib.store.metrics import latest_overall

WORN_AFTER_VERSIONS = 3
_NOT_CALIBRATED = "test items got no reply, so nothing is calibrated"


@dataclass(frozen=True)
class CalibrationReport:
    """One criterion's accuracy. Totals only: reading mistakes would turn test into dev.

    All from `tp` to `tnr_interval` is of the applicable items, and is None without `passing`.
    """

    criterion: str
    judge_version: str
    calibration_id: str
    tp: int | None
    fn: int | None
    tn: int | None
    fp: int | None
    tpr: float | None
    tnr: float | None
    tpr_interval: tuple[float, float] | None
    tnr_interval: tuple[float, float] | None
    unjudged: dict[str, int]
    versions_tested: int
    advice: Advice
    warnings: list[str]
    needs_attention: bool
    labels: LabelsUsed
    # As in `align`:
    kappa: float | None
    weighted_kappa: float | None
    agreement_rate: float | None
    misjudged_applicability: float | None
    confusion: dict[str, dict[str, int]]


@dataclass(frozen=True)
class Calibrated:
    """What `calibrate` measured for each criterion, and the calls that it took."""

    criteria: list[CalibrationReport]
    calls: int


def calibrate(config: Config, *, retry_unjudged: bool = False) -> Calibrated:
    """Judge the held-out labels of every criterion, and store the result for its judge version."""
    store = Bucket(config.store)
    with in_use(store):
        return _calibrate(config, store, retry_unjudged)


def _calibrate(config: Config, store: Bucket, retry_unjudged: bool) -> Calibrated:
    label_store = LabelStore(store, config)
    for name in config.criteria:
        _require_labels(config, label_store, name)  # refuse before anything is written
    for name in config.criteria:
        prepare(config, label_store, name)
    for name in config.criteria:
        _require_labels(config, label_store, name)
    judges = {name: current_judge(config, name) for name in config.criteria}
    session, measured, began = local_session(config), {}, datetime.now(UTC)
    moves = {name: open_move(store, judge.version) for name, judge in judges.items()}
    stops: dict[object, JudgelibError] = {}  # by endpoint or function; the others go on
    for name, judge in judges.items():
        if (where := session.route(name) or name) in stops:
            continue
        identity = calibrated_identity(config, label_store, name, judge.version)
        if moves[name]:  # stored verdicts would measure the judge as it used to be
            identity = Identity((), (*identity.other_periods, (EVER, began)))
        tests, draws = held_out(config, label_store, name, judge, identity)
        items = list(chain(tests, *draws))
        try:
            verdicts = _judge_tests(session, judge, items, identity, retry_unjudged)
        except JudgelibError as error:
            if stops_every_job(error):
                raise
            stops[where] = error
            continue
        by_key = {held.trial.key: v for held, v in zip(items, verdicts, strict=True)}
        calibration = calibration_of(config, name, judge, tests, draws, by_key)
        unjudged = dict(Counter(verdict.outcome for verdict in verdicts if not verdict.label))
        is_most = gate.is_most(sum(unjudged.values()), len(items))
        if is_most or not calibration.is_usable:
            raise InputError(
                f"The judge of {name!r} gave no label to most test items, or to any of one class "
                f"({unjudged}). Check its replies, and run again with --retry-unjudged."
            )
        measured[name] = calibration, unjudged
    for name, (calibration, _) in measured.items():
        if session.route(name) in stops:
            continue
        record_use(store, calibration)
        if move := moves[name]:
            ended = replace(move, ended_at=datetime.now(UTC), adopted_at=began)
            save_ended_move(store, calibration.version, ended)
    if stops:
        raise next(iter(stops.values()))
    reports = [_report(config, label_store, judges[name], *measured[name]) for name in measured]
    return Calibrated(reports, session.spend.calls)


def _judge_tests(
    session: Session,
    judge: Judge,
    tests: list[HeldOutLabel],
    identity: Identity,
    retry_unjudged: bool,
) -> list[Verdict]:
    result = judge_items(
        session.config,
        [(judge, held.item) for held in tests],
        retry_unjudged=retry_unjudged,
        identities={judge.version: identity},
        session=session,
    )
    verdicts = list(filter(None, result.verdicts))
    gate.require_replies(verdicts, sum(result.waiting), _NOT_CALIBRATED)
    # A calibration lasts for months, so even one reply that the provider owes gets another run.
    if result.bought and any(v.outcome in TRANSIENT - {Outcome.OTHER_MODEL} for v in verdicts):
        raise gate.no_replies(verdicts, sum(result.waiting), _NOT_CALIBRATED)
    usual = replace(identity, models=tuple(usual_models(v.model for v in verdicts if v.label)))
    if not identity.models and any(usual.is_other_model(v.model) for v in verdicts):
        return _judge_tests(session, judge, tests, usual, retry_unjudged=False)
    return verdicts


def _require_labels(config: Config, label_store: LabelStore, name: str) -> None:
    criterion = config.criteria[name]
    tests = label_store.labelled_items(name, criterion, "test")
    Classes.of(criterion)  # refuses too many
    upper = criterion.upper_side
    sides = Counter(test.label in upper for test in tests if test.label in criterion.applicable)
    drawn = chain(*drawn_labels(label_store, name, criterion))
    if not (len(sides) == 2 or any(row.label and row.weight for row in drawn)):
        has = f"{sides[True]} passing and {sides[False]} failing labels"
        if not criterion.passing:
            lower = [label for label in criterion.applicable if label not in upper]
            has = f"{sides[True]} labelled {' or '.join(upper)} and "
            has += f"{sides[False]} labelled {' or '.join(lower)}"
        raise InputError(
            f"The test split of {name!r} has {has}, "
            "and needs some of each. Draw labels with `judgelib labels sample CONFIG`, "
            "after a run with --uncalibrated, or add some with `judgelib labels import`."
        )


def _report(
    config: Config,
    label_store: LabelStore,
    judge: Judge,
    calibration: Calibration,
    unjudged: dict[str, int],
) -> CalibrationReport:
    """As the newest published day sees the labels."""
    store, statistics = label_store.store, config.statistics
    calibrator = calibrator_for(config, label_store, judge, calibration)
    day = latest_overall(store, calibration.criterion).get("date") or calibrator.last_day
    choice = calibrator.choice(day)
    options = IntervalOptions(tail_of(statistics.confidence), statistics.seed)
    rates = error_rates(calibrator.evidence(day), options)
    criterion = config.criteria[calibration.criterion]
    counts, agreement = calibration.count(choice.trials), _score(choice.trials, criterion)
    by_side: dict[str, Any] = {cell: int(n) for cell, n in counts._asdict().items()}
    by_side = by_side | rates._asdict()
    by_side = by_side if criterion.passing else dict.fromkeys(by_side)
    ids = {trial.id for trial in calibration.trials}
    uses = read_uses(store, calibration.criterion)
    versions = {use.version for use in uses if 2 * len(ids.intersection(use.item_ids)) > len(ids)}
    warnings = list(map(str, choice.misfits))
    if is_partial := gate.is_partial(sum(unjudged.values()), len(ids)):
        warnings.append("Over 5% of the test items have no verdict, and so will a day's rows.")
    fix = "Improve the judge with `judgelib align`."
    if criterion.passing and min(rates.tpr or 0, rates.tnr or 0) <= MINIMUM:
        warnings.append(f"TPR and TNR should both be above {MINIMUM}. {fix}")
    kappa = agreement.weighted_kappa if criterion.ordered else agreement.kappa
    if not criterion.passing and (kappa or 0) <= LEAST_KAPPA:
        warnings.append(f"Kappa should be above {LEAST_KAPPA}. {fix}")
    if len(versions) > WORN_AFTER_VERSIONS:
        warnings.append(
            f"{len(versions)} judge versions have used this test set, so the best of them looks "
            "better than it is. Draw fresh labels with `judgelib labels sample`."
        )
    if not judge.function and is_floating_alias(judge.model):
        warnings.append(
            f"{judge.model!r} is a floating alias, and the model behind it may change. "
            "Name a dated snapshot if there is one."
        )
    return CalibrationReport(
        criterion=calibration.criterion,
        judge_version=calibration.version,
        calibration_id=calibration.id,
        **by_side,
        unjudged=unjudged,
        versions_tested=len(versions),
        advice=advice_for(config, calibration.criterion, judge.version, calibrator),
        warnings=warnings,
        needs_attention=is_partial,
        labels=calibrator.used(day),
        kappa=agreement.kappa,
        weighted_kappa=agreement.weighted_kappa,
        agreement_rate=agreement.agreement_rate,
        misjudged_applicability=agreement.misjudged_applicability,
        confusion=agreement.confusion,
    )


def _score(trials: Sequence[Trial], criterion: Criterion) -> Score:
    known = {str(n): (t.human, t.judge, t.drawn) for n, t in enumerate(trials)}
    human = {key: label for key, (label, _, _) in known.items() if label}
    judged = {key: verdict for key, (label, verdict, _) in known.items() if label and verdict}
    weights = {key: drawn.weight for key, (_, _, drawn) in known.items() if drawn}
    return score(human, judged, weights, criterion, confidence=0.95)
