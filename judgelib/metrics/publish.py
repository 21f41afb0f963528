"""Gathering what a day's figures depend on, and publishing them if the gate lets them through."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.alignment.judges import save_judge
from judgelib.alignment.trials import calibrator_for
from judgelib.calibration.calibrator import Calibrator
from judgelib.calibration.sources import StoredSources
from judgelib.config import Config
from judgelib.days.passing import under_passing, with_passing
from judgelib.days.pooling import pooled_counts
from judgelib.labels.store import LabelStore
from judgelib.metrics.classes import compute_classes
from judgelib.metrics.estimate import compute_metrics
from judgelib.metrics.origin import save_origin
from judgelib.metrics.restate import publishing, restate
from judgelib.metrics.results import day_result
from judgelib.store import metrics
from judgelib.store.accuracy import Accuracy
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import latest_calibration, record_use, save_calibration
from judgelib.store.day_counts import DayCounts
from judgelib.store.drifts import read_moves
from judgelib.store.metrics import THE_DAY, Basis, Current, Publication
from judgelib.store.runs import Action, DayResult

BASELINE_DAYS = {"change_day": 1, "change_week": 7}


class Publisher:
    """Publishes one criterion's days for one run, which read the logs and the labels at `as_of`."""

    def __init__(
        self,
        config: Config,
        labels: LabelStore,
        criterion: ResolvedCriterion,
        run_id: str,
        as_of: datetime,
    ) -> None:
        self._config, self._labels, self._criterion = config, labels, criterion
        self._store, self._run_id, self._as_of = Bucket(config.store), run_id, as_of
        self._has_saved_inputs = False
        self._current: dict[date, Current | None] = {}
        self.calibrator: Calibrator | None = None
        self._sources = None
        if calibration := criterion.calibration:
            self._sources = StoredSources(
                self._store, calibration, criterion.identity, self._as_configured
            )
        self.look_again(())

    def look_again(self, counted_days: Collection[date]) -> None:
        """Forget what was read of the store, since this run and others have written to it."""
        self._current.clear()
        self.moves = read_moves(self._store, self._criterion.judge.version)
        if self._sources and (calibration := self._criterion.calibration):
            self._sources.forget(counted_days)
            judge = self._criterion.judge
            self.calibrator = calibrator_for(
                self._config, self._labels, judge, calibration, self._sources
            )

    def current(self, day: date) -> Publication | None:
        found = self._read(day)
        return found.publication if found else None

    def publish(self, counted: DayCounts, *, may_replace: bool) -> DayResult:
        basis, day = self._basis(counted), counted.day
        if (current := self._read(day)) and current.table and self._stands(current, basis):
            return day_result(
                current.publication, current.table, self._action(current, "unchanged")
            )
        self._save_inputs()
        publication = Publication.of(basis, self._run_id, self._as_of)
        table, classes = compute_metrics(publication), compute_classes(publication)
        with publishing(self._store, day, counted.criterion) as current:
            old = current.publication if current else None
            hold = gate.superseded(old, basis, self._as_of) if old else None
            if old and not (hold or may_replace):
                hold = gate.lost_rows(old, day, counted.counts[0].n_rows) or gate.worse(old, basis)
                publication = replace(publication, most_rows=gate.most_rows(old))
            if not hold:
                save_origin(self._config, self._store, counted.criterion)
                metrics.publish(self._store, publication, table, classes)
        if hold:
            return self.hold(day, hold)
        self._current[day] = current = Current(publication, table)
        if read_moves(self._store, counted.version) != self.moves:  # just found
            current = self._restate(day) or current
        return day_result(current.publication, current.table or table, "published")

    def hold(self, day: date, hold: gate.Hold) -> DayResult:
        """The day keeps the figures that it has, if any, and the result shows those."""
        result = DayResult(day, self._criterion.name, self._criterion.judge.version, "held")
        if (current := self._restate(day)) and current.table:
            result = day_result(current.publication, current.table, self._action(current, "held"))
        return replace(result, note=hold.reason, needs_attention=hold.needs_attention)

    def with_current_labels(self, day: date) -> DayResult | None:
        """Publish a day again from its stored counts, if they are this judge's."""
        criterion = self._criterion
        if not (current := self.current(day)) or not criterion.calibration:
            return None
        counted = current.basis.counted
        is_same_judge = counted.version == criterion.judge.version
        asked = criterion.config.passing, tuple(criterion.config.not_applicable)
        is_counted_alike = is_same_judge and (counted.passing, counted.not_applicable) == asked
        if not is_counted_alike or gate.counts_other_judge(counted, self.moves):
            return None
        return self.publish(counted, may_replace=False)

    def without_logs(self, day: date) -> DayResult:
        self.with_current_labels(day)
        current = self._restate(day)
        if current and current.table and current.publication.run_id == self._run_id:
            return day_result(current.publication, current.table, "published")
        return DayResult(day, self._criterion.name, self._criterion.judge.version, "no_logs")

    def shadow(self, counted: DayCounts) -> DayResult:
        """The figures that publishing would give."""
        self._save_inputs()
        publication = Publication.of(self._basis(counted), self._run_id, self._as_of)
        return day_result(publication, compute_metrics(publication), "shadow")

    def _action(self, current: Current, otherwise: Action) -> Action:
        return "published" if current.publication.run_id == self._run_id else otherwise

    def _read(self, day: date) -> Current | None:
        if day not in self._current:
            self._current[day] = metrics.read_current(self._store, day, self._criterion.name)
        return self._current[day]

    def _restate(self, day: date) -> Current | None:
        self._current[day] = restate(self._store, day, self._criterion.name, self._run_id)
        return self._current[day]

    def _stands(self, current: Current, basis: Basis) -> bool:
        publication = current.publication
        is_same = publication.has_current_estimator and publication.is_from(basis)
        return (
            is_same
            and metrics.has_both_copies(self._store, publication)
            and metrics.has_its_classes(self._store, publication)
        )

    def _as_configured(self, counted: DayCounts) -> DayCounts:
        criterion = self._criterion
        return under_passing(self._store, counted, criterion.config.passing, criterion.classes)

    def _save_inputs(self) -> None:
        if not self._has_saved_inputs:
            save_judge(self._store, self._criterion.judge)
            if calibration := self._criterion.calibration:
                # Drawn labels need no `calibrate`, so their first use says which model they are of.
                is_known = latest_calibration(
                    self._store, calibration.criterion, calibration.version
                )
                (save_calibration if is_known else record_use)(self._store, calibration)
            self._has_saved_inputs = True

    def _basis(self, counted: DayCounts) -> Basis:
        criterion, calibrator = self._criterion, self.calibrator
        counted = with_passing(
            self._store, criterion.config.passing, counted.settings, counted, criterion.classes
        )
        basis = basis_of(self._config, criterion, calibrator, counted)
        earlier = {
            name: comparable
            for name, days in BASELINE_DAYS.items()
            if (comparable := self._comparable(counted, days, basis.test))
        }
        current = self.current(counted.day)  # only counting a day again takes its mark away
        is_marked = bool(
            current and current.basis.has_judge_moved and current.basis.counted.name == counted.name
        )
        shares = calibrator.common_shares(earlier) if calibrator else []
        by_class = calibrator.common_classes(earlier) if calibrator else []
        return replace(
            basis,
            baselines={
                name: pooled_counts(row for day in days for row in day.counts)
                for name, days in earlier.items()
            },
            has_judge_moved=is_marked or gate.has_judge_moved(counted, self.moves),
            common_shares=basis.common_shares + shares,
            common_classes=basis.common_classes + by_class,
        )

    def _comparable(self, counted: DayCounts, days: int, test: Accuracy | None) -> list[DayCounts]:
        """The published days before, where the same judge and settings gave sound counts."""
        before = (self.current(counted.day - timedelta(back)) for back in range(1, days + 1))
        return [
            basis.counted
            for basis in (publication.basis for publication in before if publication)
            if gate.is_baseline(basis, counted, test, self.moves)
        ]


def basis_of(
    config: Config, criterion: ResolvedCriterion, calibrator: Calibrator | None, counted: DayCounts
) -> Basis:
    """Of a day by itself, with no baselines."""
    statistics = config.statistics
    return Basis(
        counted,
        criterion.judge.model,
        calibrator.accuracy(counted, criterion.identity.models) if calibrator else None,
        calibrator.drawn_counts(counted) if calibrator else None,
        baselines={},
        confidence=statistics.confidence,
        method=statistics.method,
        seed=statistics.seed,
        common_shares=calibrator.common_shares({THE_DAY: [counted]}) if calibrator else [],
        common_classes=calibrator.common_classes({THE_DAY: [counted]}) if calibrator else [],
    )
