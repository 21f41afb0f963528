"""The one path from a question to what its figures are a function of.

A question is answered as if its slices had been the config's segments, and its period one day.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import cache, partial
from threading import Lock

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.alignment.trials import calibrator_for
from judgelib.calibration.calibrator import Calibrator, Span
from judgelib.calibration.sources import StoredSources
from judgelib.calibration.weighing import Sources
from judgelib.config import Config
from judgelib.config.logs import OVERALL
from judgelib.dates import Period
from judgelib.days.passing import under_passing
from judgelib.days.pooling import as_one_sample, pool_days
from judgelib.errors import InputError
from judgelib.labelling.drawing.candidates import describe_passed_over
from judgelib.labels.store import LabelStore
from judgelib.logs.index import KEPT
from judgelib.logs.items import sql_digests
from judgelib.logs.source import LogSource
from judgelib.metrics.publish import basis_of
from judgelib.questions.judged_day import JudgedDay, logs_of
from judgelib.questions.published_days import PublishedDays
from judgelib.questions.recount import recount
from judgelib.questions.slices import Slicing, without_columns
from judgelib.questions.unanswered import LogsExpired, OtherConfig
from judgelib.store.calibrations import Calibration, SourceKey
from judgelib.store.day_counts import DayCounts
from judgelib.store.drifts import read_moves
from judgelib.store.metrics import Basis
from judgelib.threads import map_ahead

_DAYS_AT_ONCE = 2


def criteria_asked(config: Config, criterion: str | None) -> list[str]:
    """The one that is named, or else all."""
    return [criterion] if criterion and config.criterion(criterion) else list(config.criteria)


class Query(PublishedDays):
    """One criterion's published days, in the slices of one question. It writes nothing."""

    def __init__(
        self,
        config: Config,
        name: str,
        slicing: Slicing,
        labels: LabelStore | None = None,
        resolved: Sequence[ResolvedCriterion] = (),
    ) -> None:
        """`resolved` saves finding a judge again, where the slices are the config's own."""
        super().__init__(config, name, slicing.applied_to(config.logs), labels, resolved)
        self.slicing = slicing
        self.expired: set[date] = set()  # days whose stored segments stood in for their logs
        self._sliced: dict[str, DayCounts] = {}  # by name
        self._sources: dict[str, StoredSources] = {}
        self._logs: dict[date, Callable[[], LogSource]] = {}
        self.rewritten: set[date] = set()  # days that were read from other files than were judged
        # The slices of labelled rows, by day and id.
        self._segments: dict[tuple[date | None, str], dict[str, str | None]] = {}
        self._lock = Lock()

    def read_together(self, period: Period) -> None:
        """If these days' logs are needed, list them once. A day that lacks a column has nulls."""
        days = [basis.counted for basis in self.published(period)]
        source = cache(partial(logs_of, self.config, days))
        self._logs = {day.day: source for day in days} | self._logs

    def notes(self, period: Period) -> list[str]:
        """What a reader should know of the days behind an answer that has been given."""
        published, notes = {day.day for day in self.days(period)}, []
        if lacking := {day: "not published" for day in period if day not in published}:
            notes.append(f"Left out: {describe_passed_over(lacking)}.")
        if expired := {day: "no longer whole in the logs" for day in self.expired if day in period}:
            notes.append(f"From the stored segments, since {describe_passed_over(expired)}.")
        if changed := {day: "in files that changed" for day in self.rewritten if day in period}:
            notes.append(
                f"Since it was judged, {describe_passed_over(changed)}. Its verdicts were matched "
                "by id: if the texts have changed too, run it again."
            )
        return notes

    def sliced(self, counted: DayCounts) -> DayCounts:
        """A day's counts by the question's slices. Raises LogsExpired if nothing has those."""
        if counted.name not in self._sliced:
            self._sliced[counted.name] = self._slice(counted)
        return self._sliced[counted.name]

    def basis(self, period: Period) -> Basis:
        """The period as one day, for `compute_rows`."""
        days = self.days(period)
        criterion = self.criterion(days[0].version)
        self.read_together(period)
        sliced = list(map_ahead(self.sliced, days, _DAYS_AT_ONCE))
        # A breakdown that only some days were given would speak for those alone.
        common = {OVERALL}.union(set.intersection(*(set(d.dimensions) for d in _with_rows(sliced))))
        pooled = pool_days(sliced, lambda part: part if part[0] in common else None)
        if self.config.logs.cluster:
            pooled = as_one_sample(pooled, sliced)
        basis = basis_of(self.config, criterion, self._calibrator(days, pooled), pooled)
        moves = read_moves(self._store, pooled.version)
        has_moved = any(
            day.has_judge_moved
            or gate.has_judge_moved(day.counted, moves)
            or gate.counts_other_judge(day.counted, moves)
            for day in self.published(period)
        )
        return replace(basis, has_judge_moved=has_moved)

    def narrowed(self, columns: Sequence[str]) -> Query:
        """The same by fewer columns, so that no others are read of the days that have labels."""
        query = Query(self._own_config, self.name, Slicing.each_of(columns), self._labels)
        found = {name: query.slicing.from_segments(day) for name, day in self._sliced.items()}
        query._sliced = {name: day for name, day in found.items() if day}
        query._segments = {
            row: {name: own[name] for name in query.slicing.dimensions}
            for row, own in self._segments.items()
        }
        return query

    def _slice(self, counted: DayCounts) -> DayCounts:
        with self._lock:
            criterion = self.criterion(counted.version)
        try:
            counted = under_passing(
                self._store, counted, criterion.config.passing, criterion.classes
            )
        except InputError as error:
            raise OtherConfig(str(error)) from None
        sql = sql_digests(self.config.logs)
        changed = {name for name, own in sql.items() if counted.sql.get(name) != own}
        counted = without_columns(counted, changed)
        # A trace's segment is its first value, and a filter looks at all its rows.
        needs_rows = self.slicing.where and self.config.logs.group
        stored = None if needs_rows else self.slicing.from_segments(counted)
        if stored and self.slicing.dimensions.keys() <= set(counted.dimensions):
            return stored
        try:
            with self._lock:
                shared = self._logs.get(counted.day)
                source = shared() if shared else logs_of(self.config, [counted])
            return self._recount(criterion, counted, JudgedDay(self.config, counted, source))
        except InputError as error:
            if stored:
                self.expired.add(counted.day)
                return stored
            if not isinstance(error, LogsExpired):
                raise
            kept = ", ".join(counted.dimensions) or "none"
            only = f"That day can be sliced only by its stored segments: {kept}."
            if sql.get(KEPT) != counted.sql.get(KEPT):
                raise OtherConfig(
                    f"logs.where or logs.group has changed since {counted.day} was counted. "
                    f"{only} Backfill it for more."
                ) from None
            raise LogsExpired(f"{error} {only}") from None

    def _recount(
        self, criterion: ResolvedCriterion, counted: DayCounts, day: JudgedDay
    ) -> DayCounts:
        trials = criterion.calibration.trials if criterion.calibration else ()
        labelled = [trial.id for trial in trials if trial.day == counted.day]
        found = recount(self.config, criterion, counted, day, labelled)
        self._segments |= {(counted.day, id_): own for id_, own in found.segments.items()}
        if not day.is_unchanged:
            self.rewritten.add(counted.day)
        return found.counted

    def _in_slices(
        self, calibration: Calibration, days: Sequence[DayCounts], sources: Sources
    ) -> Calibration:
        """A stored item may be redacted, or lack a column, so a label takes its row's slice."""
        reach = timedelta(self.config.statistics.label_days)
        keys = filter(None, (trial.source_key for trial in calibration.trials))
        sources({key for key in keys if days[0].day - reach <= key[0] <= days[-1].day + reach})
        if not self._segments:
            return calibration
        return calibration.with_trials(
            [
                replace(t, segments=self._segments.get((t.day, t.id), t.segments))
                for t in calibration.trials
            ]
        )

    def _calibrator(self, days: Sequence[DayCounts], pooled: DayCounts) -> Calibrator | None:
        criterion = self.criterion(pooled.version)
        if not (calibration := criterion.calibration):
            return None
        if pooled.version not in self._sources:
            self._sources[pooled.version] = StoredSources(
                self._store, calibration, criterion.identity, self._source
            )
        stored, own = self._sources[pooled.version], None
        calibration = self._in_slices(calibration, days, stored)
        key = pooled.day, pooled.counts[0].n_rows
        if days[1:]:  # A draw from these very days is one from the day that they are taken as.
            rows = {day.day: day.counts[0].n_rows for day in days if day.counts[0].n_rows}
            draws = enumerate(self._labels.draws_for(self.name, "test"))
            own = Span(days[0].day, days[-1].day, {n for n, d in draws if d.day_rows == rows})
            calibration = calibration.as_drawn_from(own.draws, key)

        def sources(keys: Collection[SourceKey]) -> dict[SourceKey, DayCounts]:
            whole = {key: pooled} if own and key in keys else {}
            return stored([other for other in keys if other not in whole]) | whole

        return calibrator_for(self.config, self._labels, criterion.judge, calibration, sources, own)

    def _source(self, counted: DayCounts) -> DayCounts:
        """Where the slices of a labelled day cannot be had, its labels count as imported ones."""
        with suppress(InputError):
            return self.sliced(counted)
        return replace(counted, counts=counted.counts[:1])


def _with_rows(days: list[DayCounts]) -> list[DayCounts]:
    return [day for day in days if day.counts[0].n_rows] or days
