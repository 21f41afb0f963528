"""The one path from a question to what its figures are a function of.

A question is answered as if its slices had been the config's segments, and its period one day.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, cached_property, partial
from itertools import groupby, pairwise
from threading import Lock

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion, resolve_criterion
from judgelib.alignment.judges import identity_of, load_judge
from judgelib.alignment.trials import calibrator_for
from judgelib.calibration.calibrator import Calibrator, Span
from judgelib.calibration.sources import StoredSources
from judgelib.config import Config
from judgelib.config.logs import OVERALL
from judgelib.dates import Period
from judgelib.days.passing import under_passing
from judgelib.days.pooling import as_one_sample, pool_days
from judgelib.errors import InputError
from judgelib.labelling.candidates import describe_passed_over
from judgelib.labels.records import span
from judgelib.labels.store import LabelStore
from judgelib.logs.index import KEPT
from judgelib.logs.items import sql_digests
from judgelib.logs.source import LogSource
from judgelib.metrics.publish import basis_of
from judgelib.questions.judged_day import logs_of
from judgelib.questions.recount import recount
from judgelib.questions.slices import Slicing, without_columns
from judgelib.questions.unanswered import LogsExpired, NoRows, OtherConfig, SeveralJudges
from judgelib.redaction.redactor import rule_names, unsealed
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import SourceKey, load_calibration
from judgelib.store.day_counts import DayCounts
from judgelib.store.drifts import read_moves
from judgelib.store.formats import DamagedFile
from judgelib.store.layout import judge_path
from judgelib.store.metrics import Basis
from judgelib.threads import map_ahead

_DAYS_AT_ONCE = 2


def criteria_asked(config: Config, criterion: str | None) -> list[str]:
    """The one that is named, or else all."""
    return [criterion] if criterion and config.criterion(criterion) else list(config.criteria)


class Query:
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
        self.config = config.model_copy(update={"logs": slicing.applied_to(config.logs)})
        self.name, self.slicing = name, slicing
        self.expired: set[date] = set()  # days whose stored segments stood in for their logs
        self._store = Bucket(config.store)
        self._labels = labels or LabelStore(self._store, config)
        self._published: dict[date, Basis | None] = {}
        self._sliced: dict[str, DayCounts] = {}  # by name
        self._criteria = {criterion.judge.version: criterion for criterion in resolved}
        self._sources: dict[str, StoredSources] = {}
        self._logs: dict[date, Callable[[], LogSource]] = {}
        self._lock = Lock()

    def published(self, period: Period) -> list[Basis]:
        """Of each day that has figures, oldest first, with the segments that it was given."""
        days = sorted(day for day in self._days if day in period)
        unread = [day for day in days if day not in self._published]
        found = map_ahead(self._read, unread, self._store.reads_at_once)
        self._published.update(zip(unread, found, strict=True))
        return list(filter(None, map(self._published.get, days)))

    def days(self, period: Period) -> list[DayCounts]:
        """The published days' counts. Refuses a period with none, or with several judges."""
        days = [basis.counted for basis in self.published(period)]
        if not days:
            raise NoRows(
                f"{self.name!r} is not published for {span(period.first, period.last)}. Judge it "
                "with `judgelib run` or `judgelib backfill`."
            )
        runs = [list(own) for _, own in groupby(days, lambda day: day.version)]
        if runs[1:]:
            judges = "; ".join(f"{r[0].version} for {span(r[0].day, r[-1].day)}" for r in runs)
            raise SeveralJudges(
                f"{self.name!r} was judged by more than one version: {judges}. Ask about each "
                "apart, or backfill the period."
            )
        if changed := [b.day for a, b in pairwise(days) if a.sql.get(KEPT) != b.sql.get(KEPT)]:
            raise OtherConfig(
                f"From {changed[0]}, {self.name!r} counts other traffic, since logs.where or "
                "logs.group changed. Ask about each part apart, or backfill the period."
            )
        return days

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
        return notes

    def criterion(self, version: str) -> ResolvedCriterion:
        """With that judge, which need not be the config's, and today's labels."""
        if version not in self._criteria:
            self._criteria[version] = self._resolve(version)
        return self._criteria[version]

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

    @cached_property
    def _days(self) -> list[date]:
        return metrics.published_days(self._store)

    def _resolve(self, version: str) -> ResolvedCriterion:
        config, name = self.config, self.name
        if not (judge := load_judge(self._store, version)):
            raise DamagedFile(f"{self._store.locate(judge_path(version))} is missing. Restore it.")
        if set(judge.labels) != set(config.criteria[name].labels):
            raise OtherConfig(
                f"Version {version} of {name!r} gave other labels than the config has: "
                f"{', '.join(judge.labels)}. Backfill its days, or read their published metrics."
            )
        judge = replace(
            judge, criterion=name, redact=unsealed(judge.redact, rule_names(config.redact))
        )
        with suppress(InputError):
            found = resolve_criterion(config, self._labels, name, judge)
            if found.calibration:
                return found
        # An earlier judge may not fit today's labels. It keeps those that it was published with.
        days = filter(None, map(self._published.get, sorted(self._published, reverse=True)))
        test = next((day.test for day in days if day.counted.version == version), None)
        criterion = config.criteria[name]
        calibration = load_calibration(self._store, name, test.calibration_id) if test else None
        if calibration and (
            calibration.passing != criterion.upper_side
            or list(calibration.not_applicable) != criterion.not_applicable
            or self._labels.retired_before(name)
        ):
            calibration = None
        identity = identity_of(self._store, name, version)
        return ResolvedCriterion(
            name, criterion, judge, calibration, identity, config.logs, config.sample
        )

    def _read(self, day: date) -> Basis | None:
        current = metrics.read_current(self._store, day, self.name)
        return current.publication.basis if current else None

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
        stored = self.slicing.from_segments(counted)
        if stored and self.slicing.dimensions.keys() <= set(counted.dimensions):
            return stored
        try:
            with self._lock:
                shared = self._logs.get(counted.day)
                source = shared() if shared else logs_of(self.config, [counted])
            return recount(self.config, criterion, counted, source)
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

    def _calibrator(self, days: Sequence[DayCounts], pooled: DayCounts) -> Calibrator | None:
        criterion = self.criterion(pooled.version)
        if not (calibration := criterion.calibration):
            return None
        if pooled.version not in self._sources:
            self._sources[pooled.version] = StoredSources(
                self._store, calibration, criterion.identity, self._source
            )
        stored, own = self._sources[pooled.version], None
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
