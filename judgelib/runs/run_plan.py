"""What a job over some days has to do, found without a call, and with no write unless asked."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, datetime
from functools import partial
from typing import NamedTuple

import polars as pl

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion, resolve_criteria
from judgelib.dates import Period
from judgelib.days.batch import DayBatch, SampledRows, read_days
from judgelib.days.look_up import PendingCalls
from judgelib.days.rates import expected_size
from judgelib.engine.executors.exchange import apply
from judgelib.engine.session import Session
from judgelib.errors import InputError
from judgelib.gathering import gather
from judgelib.judge.reply import UNSENT, Outcome
from judgelib.labels.store import LabelStore
from judgelib.logs.listing import warn_of
from judgelib.logs.source import Fragment, fingerprint
from judgelib.logs.traffic import estimate_shares, open_logs
from judgelib.metrics.publish import Publisher
from judgelib.store.day_counts import COUNTER_VERSION, DayCounts, has_verdicts, latest_day_counts
from judgelib.store.verdicts import is_whole, some_ids

BATCH_ROWS = 4_000_000  # small days are read together up to this many rows
_FILTER_COST = 0.1  # of a row that the filter removes, beside one that it keeps


class DueBatch(NamedTuple):
    """Some days that have been read: the calls that they need, and those that cannot go on."""

    pending: PendingCalls
    held: list[tuple[SampledRows, gate.Hold]]  # for the rows that they have lost
    misread: list[tuple[SampledRows, InputError]]  # for a damaged file, or a template that fails


class RunPlan:
    """Tells unchanged days from those that are due, by metadata, and chooses the executor."""

    def __init__(
        self,
        session: Session,
        period: Period,
        run_id: str,
        *,
        uncalibrated: bool,
        retry_before: datetime | None = None,
        replaceable: Collection[date] = (),
        in_batches: bool = False,
        keep_replies: bool = False,
    ) -> None:
        self.session, self.period, self.as_of = session, period, datetime.now(UTC)
        self._retry_before, self._replaceable = retry_before, replaceable
        self._in_batches = in_batches
        config = session.config
        self.labels = labels = LabelStore(session.store, session.config)
        self.criteria = resolve_criteria(
            config, labels, uncalibrated=uncalibrated, keep_replies=keep_replies
        )
        self.publishers = {
            c: Publisher(config, labels, c, run_id, self.as_of) for c in self.criteria
        }
        self.source = open_logs(config, period)
        self.unchanged: list[tuple[ResolvedCriterion, DayCounts]] = []  # but for `passing`, perhaps
        self._due: dict[date, dict[ResolvedCriterion, DayCounts | None]] = {}  # and the last counts
        for day in sorted(period, reverse=True):
            for criterion in self.criteria:
                counted = None
                for counted in self._earlier_counts(criterion, day):
                    if self._stands(criterion, counted):
                        self.unchanged.append((criterion, counted))
                        break
                else:
                    self._due.setdefault(day, {})[criterion] = counted
        fragments = self.source.fragments() if self._due else []
        self._shares = estimate_shares(fragments, config.logs)
        self._rows = self._estimate_rows(fragments)
        self._only_batch: DueBatch | None = None
        warn_of(self.source.skipped)

    def batches(self) -> Iterator[DueBatch]:
        """The days that are due, newest first. A single batch is read once, however often asked."""
        if self._due:
            calls = 0 if self._in_batches else self._estimate_calls()  # the driver sends batches
            rows = sum(self._rows.values()) * max(self._shares.kept, _FILTER_COST)
            self.session.executors.choose(rows=rows, calls=calls)
        groups = list(gather(self._due, lambda d: self._rows[d] * len(self._due[d]), BATCH_ROWS))
        for days in groups:
            try:
                due = self._only_batch or self._read(days)
            except InputError:
                if len(self._due) == 1:
                    raise
                yield from self._one_by_one(days)
                continue
            self._only_batch = due if len(groups) == 1 else None
            yield due

    def look_up(self, batch: DayBatch, samples: Sequence[SampledRows]) -> PendingCalls:
        return PendingCalls(self.session, batch, samples, self._retry_before)

    def _one_by_one(self, days: list[date]) -> Iterator[DueBatch]:
        """So that a day that cannot be read stops no other. An error that recurs is raised."""
        errors: set[str] = set()
        for day in days:
            try:
                due = self._read([day])
            except InputError as error:
                if str(error) in errors:
                    raise
                errors.add(str(error))
                misread = [(SampledRows(day, criterion), error) for criterion in self._due[day]]
                due = DueBatch(self.look_up(DayBatch.empty(), []), [], misread)
            yield due

    def _read(self, days: list[date]) -> DueBatch:
        published = {day: ids for day in days if (ids := self._published_ids(day)) is not None}
        due = {day: list(self._due[day]) for day in days}
        batch = read_days(self.session, self.source, due, published)
        samples, held, misread = [], [], []
        for sample in batch.samples:
            day, publisher = sample.day, self.publishers[sample.criterion]
            current = None if day in self._replaceable else publisher.current(day)
            hold = gate.lost_rows(current, day, sample.n_rows, sample.kept_share)
            hold = hold or gate.lost_rows_around(current, day, sample.rows_around)
            if hold and sample.n_rows:
                held.append((sample, hold))
            elif error := sample.read_error():
                misread.append((sample, error))
            else:
                samples.append(sample)
        return DueBatch(self.look_up(batch, samples), held, misread)

    def _published_ids(self, day: date) -> pl.Series | None:
        """Some of them, where a file of the day is gone: late rows can hide that from the count."""
        for criterion in self._due[day]:
            if current := self.publishers[criterion].current(day):
                counted = current.basis.counted
                gone = {s.path for s in counted.sources} - {s.path for s in self.source.versions}
                if gone and counted.settings == criterion.settings:
                    read = partial(some_ids, self.session.store)
                    if len(ids := apply(self.session.executor, read, [counted])[0]):
                        return ids
        return None

    def _earlier_counts(self, criterion: ResolvedCriterion, day: date) -> Iterator[DayCounts]:
        """The day's published counts, and then the latest under this judge version."""
        if current := self.publishers[criterion].current(day):
            yield current.basis.counted
        store, version = self.session.store, criterion.judge.version
        if latest := latest_day_counts(store, criterion.name, version, day):
            yield latest

    def _stands(self, criterion: ResolvedCriterion, counted: DayCounts) -> bool:
        """Whether counting the day again would give the same."""
        unjudged = counted.outcomes.keys() - {Outcome.JUDGED, *UNSENT}
        passing = counted.passing if counted.by_label else criterion.config.passing
        asked = criterion.config.passing, tuple(criterion.config.not_applicable)
        is_alike = (counted.passing, counted.not_applicable) == asked
        return (
            self._is_same_judge(criterion, counted)
            and counted.settings == criterion.settings_with(passing)
            and counted.counter_version == COUNTER_VERSION
            and counted.counts[0].n_rows > 0
            and not (counted.to_retry or (self._retry_before and unjudged))
            and self.source.is_unchanged(counted.day, counted.sources)
            and has_verdicts(self.session.store, counted)
            and (is_alike or (bool(counted.by_label) and is_whole(self.session.store, counted)))
        )

    def _is_same_judge(self, criterion: ResolvedCriterion, counted: DayCounts) -> bool:
        """Whether the replies that were counted still count."""
        return (
            counted.version == criterion.judge.version
            and not any(map(criterion.identity.is_other_model, counted.models))
            and not gate.counts_other_judge(counted, self.publishers[criterion].moves)
        )

    def _estimate_rows(self, fragments: Sequence[Fragment]) -> dict[date, float]:
        """Of the logs, before the filter."""
        rows = dict.fromkeys(self._due, 0.0)
        for fragment in fragments:
            held = list(filter(fragment.may_be_dated, rows))
            for day in held:
                rows[day] += fragment.rows / len(held)
        return rows

    def _estimate_calls(self) -> float:
        """Rows that were sampled when the day was last counted are taken to be in the cache."""
        calls = 0.0
        for day, criteria in self._due.items():
            for criterion, last in criteria.items():
                if criterion.judge.function:  # most are done before Ray would have started
                    continue
                known, items = 0, self._rows[day] * self._shares.items
                if last and self._is_same_judge(criterion, last):
                    is_alike = last.settings == criterion.settings
                    known = last.counts[0].n_rows if is_alike else sum(last.outcomes.values())
                    known -= last.to_retry
                    if is_alike and self._shares.items != 1:  # a better guide than a few rows
                        items = last.counts[0].n_rows * self._growth(last)
                calls += expected_size(self.session.config, max(0, items - known))
        return calls

    def _growth(self, last: DayCounts) -> float:
        """The size of the day's files, beside what it was."""
        now = sum(file.size for file in fingerprint(self.source.fragments(), last.day))
        return now / max(1, sum(file.size for file in last.sources))
