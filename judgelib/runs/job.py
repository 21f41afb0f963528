"""A job over some days: judge what is due, newest day first, and publish it.

A day that cannot be published never stops the others, nor does an endpoint that fails stop the
criteria of another. Such an error is raised once the rest is done.
"""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial

from judgelib import gate
from judgelib.alerts.alerts import find_alerts
from judgelib.alerts.delivery import deliver
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.alignment.judges import save_judge
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.days.batch import SampledRows
from judgelib.days.count import RepliesMissing, count_days
from judgelib.days.look_up import PendingCalls
from judgelib.days.passing import with_passing
from judgelib.engine.executors.executor import BlocksLost
from judgelib.engine.executors.placement import Placement
from judgelib.engine.progress import Meter
from judgelib.engine.retries import ModelChanged, NoAnswers, RequestRejected
from judgelib.engine.session import Session
from judgelib.engine.work import ChatJob, Failures, Job, Progress
from judgelib.errors import (
    NEEDS_ATTENTION,
    InputError,
    Interrupted,
    JudgelibError,
    LogsChanged,
    Stopped,
)
from judgelib.judge.reply import Outcome
from judgelib.logs.opening import one_run
from judgelib.metrics.corrections import Corrections, correct_days
from judgelib.metrics.origin import require_same_logs, save_origin
from judgelib.questions.periods import keep_periods
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.runs.plan import Plan, predict
from judgelib.runs.run_plan import DueBatch, RunPlan
from judgelib.store.batches import open_batches
from judgelib.store.day_counts import DayCounts, latest_day_counts
from judgelib.store.formats import unique_name
from judgelib.store.leases import Release, held_by_backfills, in_use, lease
from judgelib.store.runs import Alert, DayResult, EndpointSpend, RunRecord, save_run
from judgelib.version import VERSION

log = logging.getLogger(__name__)

_PUBLISH_SECONDS = 10.0  # days that finish within this long of each other are published together
_PLANS = 3  # for logs that are rewritten while they are read, and nodes that die

_Key = tuple[date, str]  # a day and a criterion


@dataclass(frozen=True)
class Options:
    """What `run` and `backfill` have in common."""

    uncalibrated: bool = False
    """Publish raw rates, with no estimate, for a criterion that has no calibration."""
    retry_unjudged: bool = False
    """Send refused, over-long and unparsable rows again."""
    batch: bool = False
    """Use the Batch API: half the price, and up to a day's wait."""
    placement: Placement = field(default_factory=Placement)
    replace: bool = False
    """Let a day replace its figures though it has lost rows, or would no longer be sound."""
    logs_moved: bool = False
    """The logs that this store's figures come from are now at `logs.path`."""


class DaysJob:
    """A nightly run, which has a main day, or a backfill, which has none."""

    def __init__(
        self,
        config: Config,
        period: Period,
        options: Options,
        main_day: date | None = None,
        *,
        allow_empty: bool = False,
        shadow: bool = False,
    ) -> None:
        self._period, self._options = period, options
        self._main_day, self._shadow = main_day, shadow
        self._replaceable = {
            day for day in period if options.replace or shadow or (allow_empty and day == main_day)
        }
        self._session = Session(config, options.placement, is_urgent=main_day is not None)
        command = "run" if main_day else "backfill"
        self._record = RunRecord(unique_name(), command, datetime.now(UTC), VERSION)
        self._counted: dict[_Key, tuple[ResolvedCriterion, DayCounts]] = {}
        self._results: dict[_Key, DayResult] = {}
        self._corrections: dict[ResolvedCriterion, Corrections] = {}
        self._errors: list[JudgelibError] = []
        self._stopped: dict[str, JudgelibError] = {}  # the criteria whose judge failed, and how
        self._published_at = 0.0

    def execute(self, confirm: Callable[[Plan], None] | None = None) -> RunRecord:
        record = self._record
        try:
            with in_use(self._session.store), self._session, one_run():
                self._plan_and_run(confirm)
        except JudgelibError as error:
            if self._session.spend.calls or self._has_figures() or error.exit_code != 2:
                record.exit_code, record.error = error.exit_code, str(error)
                with suppress(JudgelibError):  # the store may be what failed
                    self._close(has_time=not isinstance(error, Interrupted))
                error.record = record
            raise
        self._close()
        return record

    def _plan_and_run(self, confirm: Callable[[Plan], None] | None) -> None:
        """Start again where the logs change or rows are lost. What was paid for is in the cache."""
        failures = 0
        while True:
            done = self._session.spend.calls, len(self._counted)
            try:
                self._plan(None if self._session.spend.calls else confirm)
                return self._judge_and_publish()
            except (LogsChanged, BlocksLost) as error:
                # A long job may lose any number of nodes, as long as it gets on between them.
                has_got_on = done != (self._session.spend.calls, len(self._counted))
                failures = 1 if isinstance(error, BlocksLost) and has_got_on else failures + 1
                if failures == _PLANS:
                    raise
                if isinstance(error, LogsChanged):
                    log.info("The logs have changed. Planning again.")
                else:
                    log.warning("A node died with rows of this job. Reading them again.")

    def _plan(self, confirm: Callable[[Plan], None] | None) -> None:
        session, options = self._session, self._options
        self._run_plan = run_plan = RunPlan(
            session,
            self._period,
            self._record.run_id,
            uncalibrated=options.uncalibrated,
            retry_before=self._record.started_at if options.retry_unjudged else None,
            replaceable=self._replaceable,
            in_batches=options.batch,
            keep_replies=True,
        )
        self._record.skipped_files = [
            f"{at}: {why}" for at, why in sorted(run_plan.source.skipped)[:1000]
        ]
        names = [] if self._shadow else list(session.config.criteria)
        for name in [] if options.logs_moved else names:
            require_same_logs(session.config, session.store, name)
        if confirm:
            confirm(predict(run_plan, batch=options.batch))
        for name in names if options.logs_moved else []:
            save_origin(session.config, session.store, name)
        self._counted, self._errors, self._stopped = {}, [], {}
        for criterion, counted in run_plan.unchanged:
            if counted.settings != criterion.settings:
                passing, classes = criterion.config.passing, criterion.classes
                counted = with_passing(session.store, passing, criterion.settings, counted, classes)
            self._counted[counted.day, criterion.name] = criterion, counted

    def _judge_and_publish(self) -> None:
        try:
            for due in self._run_plan.batches():
                samples = self._admit(due)
                look_up = partial(self._run_plan.look_up, due.pending.batch, samples)
                try:
                    self._settle(due.pending if samples == due.pending.samples else look_up())
                except RepliesMissing:  # a damaged cache file has been set aside
                    self._settle(look_up())
                if len(self._stopped) == len(self._session.config.criteria):
                    raise next(iter(self._stopped.values()))
        except JudgelibError:
            if self._has_figures() or self._stopped:
                with suppress(JudgelibError):
                    self._publish(self._counted)
            raise
        self._session.executors.wind_down()
        # Again for every day: one that was published early could not yet look back at the rest.
        self._publish(self._counted)
        if not self._shadow:
            self._correct_other_days()
        if errors := [*self._stopped.values(), *self._errors]:
            raise errors[0]
        if all(result.action == "no_logs" for result in self._results.values()):
            raise InputError("The logs have no rows on these days. Check the dates and logs.time.")

    def _admit(self, due: DueBatch) -> list[SampledRows]:
        """The batch's days that are to be judged now. The others get their result here."""
        for sample, hold in due.held:
            self._hold(sample, hold)
        for sample, error in due.misread:
            self._hold(sample, gate.Hold(str(error)))
            if self._main_day in (None, sample.day):  # an earlier night has had this error
                self._errors.append(error)
        busy = held_by_backfills(self._session.store) if self._main_day else set()
        admitted = []
        for sample, name in zip(due.pending.samples, due.pending.lease_names, strict=True):
            publisher, day = self._run_plan.publishers[sample.criterion], sample.day
            had = gate.most_rows(publisher.current(day))
            if not sample.n_rows and day != self._main_day:
                action = DayResult(*_key(sample), sample.criterion.judge.version, "no_logs")
                self._results[_key(sample)] = (
                    action if self._shadow else publisher.without_logs(day)
                )
            elif not sample.n_rows and had and day not in self._replaceable:
                message = (
                    f"The logs have no rows for {day}, which is already published with {had:,}. "
                    "Pass --allow-empty to replace those figures."
                )
                self._refuse(sample, InputError(message))
            elif sample.criterion.name in self._stopped:
                self._hold_back(sample, self._stopped[sample.criterion.name])
            elif name in busy and day != self._main_day:
                self._hold(sample, gate.Hold("A backfill is judging it.", needs_attention=False))
            else:
                admitted.append(sample)
        return admitted

    def _settle(self, pending: PendingCalls) -> None:
        """Make the calls, and count each day once it has its replies."""
        session, samples = self._session, pending.samples
        uncounted = set(range(len(samples)))

        def count(targets: Iterable[int]) -> list[_Key]:
            due = sorted(uncounted.intersection(targets))
            uncounted.difference_update(due)
            return self._count(pending, due)

        def note(progress: Progress) -> None:
            pending.note(progress)
            meter.advance(progress)
            is_due = time.monotonic() - max(started, self._published_at) > _PUBLISH_SECONDS
            if is_due and len(pending) and uncounted.intersection(pending.finished()):
                self._publish(count(pending.finished()))
                if not self._options.batch:  # whoever holds a day may take over its batches
                    release(set(names) - {names[target] for target in uncounted})

        release: Release
        names, started = pending.lease_names, time.monotonic()
        if len(pending):
            measured = (sample.criterion.calibration for sample in samples)
            outputs = [calibration.output_tokens if calibration else 0 for calibration in measured]
            jobs = session.jobs(pending.targets, set(pending.left.nonzero()[0]), outputs)
            for criterion in {sample.criterion for sample in samples}:
                save_judge(session.store, criterion.judge)  # `forget` needs it after a kill too
            with lease(session.store, names, is_backfill=not self._main_day) as release:
                pending.feed()  # the run that held the lease may have made some of the calls
                try:
                    with Meter(len(pending)) as meter:
                        failures = self._judge(jobs, pending, note)
                except JudgelibError:
                    if session.spend.calls:
                        with suppress(JudgelibError):
                            self._publish(count(pending.finished()))
                    raise
                for job, error in failures.items():
                    if not isinstance(error, NoAnswers):
                        count(set(job.own).intersection(pending.finished()))
                    own = sorted(uncounted.intersection(job.own))
                    uncounted.difference_update(own)
                    self._settle_stopped(pending, own, error)
        count(uncounted)

    def _judge(
        self, jobs: list[Job], pending: PendingCalls, note: Callable[[Progress], None]
    ) -> Failures:
        session, failures = self._session, Failures()
        chats = [job for job in jobs if isinstance(job, ChatJob)]
        if self._options.batch:
            from judgelib.engine.batch.judging import judge_in_batches  # the SDK is slow to import

            functions = [job for job in jobs if job not in chats]
            failures = session.judge(functions, pending.feed_of, note)
            return failures | judge_in_batches(
                session, {j: pending.feed_of(j) for j in chats}, note
            )
        if batched := [job for job in chats if open_batches(job.store, job.places)]:
            from judgelib.engine.batch.judging import collect_batches

            failures = collect_batches(session, {job: pending.feed_of(job) for job in batched})
        live = [job for job in jobs if job not in failures]
        return failures | session.judge(live, pending.feed_of, note)

    def _settle_stopped(
        self, pending: PendingCalls, targets: list[int], error: JudgelibError
    ) -> None:
        """Hold the days that an endpoint or function has left, and ask it nothing more."""
        if isinstance(error, NoAnswers):
            if not (targets := self._settle_without_answers(pending, targets, error)):
                return
        elif not targets:
            self._errors.append(error)
        for sample in (pending.samples[target] for target in targets):
            self._hold_back(sample, error)
            self._stopped[sample.criterion.name] = error

    def _hold_back(self, sample: SampledRows, error: JudgelibError) -> None:
        self._hold(sample, gate.Hold(str(error), needs_attention=False))

    def _settle_without_answers(
        self, pending: PendingCalls, targets: list[int], stop: NoAnswers
    ) -> list[int]:
        """Every call failed. Where a day's few last rows did so before too, it goes without them.

        Nothing else tells such rows from an outage, and they must not hold back their day for good.
        Returns the targets that remain.
        """
        if isinstance(stop, ModelChanged):  # for the gate to mark or hold
            log.warning("%s", stop)
            self._count(pending, targets, stop.outcome)
            return []
        # Rejections cost nothing, and come at once. Any number of rows may be bad in that way.
        is_too_many = gate.is_most if stop.outcome is Outcome.REJECTED else gate.is_partial
        must_recur = not isinstance(stop, RequestRejected)  # the day's other rows went through
        samples, left = pending.samples, pending.left.tolist()
        nearly_done = [n for n in targets if not is_too_many(left[n], samples[n].n_sampled)]
        done = self._count(pending, nearly_done, stop.outcome, failures_must_recur=must_recur)
        if len(done) == len(targets):
            log.warning("A few rows are left for the next run. %s", stop)
        return [n for n in targets if _key(samples[n]) not in done]

    def _count(
        self,
        pending: PendingCalls,
        targets: Sequence[int],
        outcome_of_the_rest: str | None = None,
        *,
        failures_must_recur: bool = False,
    ) -> list[_Key]:
        """Count some days. Returns those that are fit to go before the gate."""
        session, samples = self._session, [pending.samples[target] for target in targets]
        most_to_retry = [self._to_retry(s) if failures_must_recur else math.inf for s in samples]
        days = count_days(session, pending, targets, self._run_plan.as_of, outcome_of_the_rest)
        fit = []
        for sample, counted, most in zip(samples, days, most_to_retry, strict=True):
            if counted.to_retry > most:
                continue
            if error := gate.outage(counted):
                self._refuse(sample, Stopped(f"{error} {session.advice}".strip()))
            else:
                self._counted[_key(sample)] = sample.criterion, counted
                fit.append(_key(sample))
        return fit

    def _to_retry(self, sample: SampledRows) -> int:
        """How many rows the last run left for this one."""
        name, version = sample.criterion.name, sample.criterion.judge.version
        earlier = latest_day_counts(self._session.store, name, version, sample.day)
        return earlier.to_retry if earlier else 0

    def _hold(self, sample: SampledRows, hold: gate.Hold) -> None:
        result = DayResult(*_key(sample), sample.criterion.judge.version, "held", note=hold.reason)
        publisher = self._run_plan.publishers[sample.criterion]
        self._results[_key(sample)] = result if self._shadow else publisher.hold(sample.day, hold)

    def _refuse(self, sample: SampledRows, error: JudgelibError) -> None:
        self._hold(sample, gate.Hold(str(error)))
        self._errors.append(error)

    def _publish(self, keys: Collection[_Key]) -> None:
        for publisher in self._run_plan.publishers.values():
            publisher.look_again({day for day, _ in keys})
        for key in sorted(keys):  # oldest first, since each is the next one's baseline
            criterion, counted = self._counted[key]
            publisher = self._run_plan.publishers[criterion]
            if self._shadow:
                result = publisher.shadow(counted)
            else:
                result = publisher.publish(counted, may_replace=counted.day in self._replaceable)
            if key not in self._results and result.action == "published":
                log.info("Published %s for %s.", result.criterion, result.date)
            self._results[key] = result
        self._published_at = time.monotonic()

    def _correct_other_days(self) -> None:
        for criterion, publisher in self._run_plan.publishers.items():
            done = [day for day, name in self._counted if name == criterion.name]
            config, labels = self._session.config, self._run_plan.labels
            found = correct_days(config, labels, criterion, publisher, done, self._main_day)
            self._corrections[criterion] = found
            if found.new:
                self._record.misfits[criterion.name] = found.new
            if criterion.calibration and criterion.calibration.waiting:
                self._record.waiting_labels[criterion.name] = criterion.calibration.waiting

    def _keep_periods(self) -> None:
        config, labels = self._session.config, self._run_plan.labels
        for criterion, corrections in self._corrections.items():
            query = Query(config, criterion.name, Slicing(), labels, [criterion])
            keep_periods(query, [*self._period, *(day.date for day in corrections.days)])

    def _has_figures(self) -> bool:
        return any(result.action not in ("held", "no_logs") for result in self._results.values())

    def _close(self, *, has_time: bool = True) -> None:
        record, session = self._record, self._session
        spend = session.spend
        record.days = [self._results[key] for key in sorted(self._results)]
        record.engine = session.executor.name
        record.calls, record.refused = spend.calls, spend.refused
        record.input_tokens, record.output_tokens = spend.input_tokens, spend.output_tokens
        record.usd = None if any(route.usd is None for route in session.routes) else spend.usd
        record.endpoints = [
            EndpointSpend(route.endpoint.model, route.criteria, route.spend.calls, route.usd)
            for route in session.routes
        ]
        record.seconds = (datetime.now(UTC) - record.started_at).total_seconds()
        try:
            # A stopped run too: the next one will find the days that it published unchanged.
            if self._main_day and record.days:
                criteria = self._run_plan.criteria
                record.alerts = find_alerts(session.config, criteria, record.days, self._main_day)
                record.alerts += [
                    Alert("misfit", self._main_day, c.name, " ".join(map(str, found.to_alert)))
                    for c, found in self._corrections.items()
                    if found.to_alert
                ]
            if record.alerts or record.misfits or any(day.needs_attention for day in record.days):
                record.exit_code = record.exit_code or NEEDS_ATTENTION
        finally:
            record.days += [day for found in self._corrections.values() for day in found.days]
            save_run(session.store, record)
        for criterion, found in self._corrections.items():
            found.save(session.store, criterion)
        if self._main_day:
            deliver(session.store, session.config, record, has_time=has_time)
        if has_time:  # last, since the next run can make them again
            self._keep_periods()


def _key(sample: SampledRows) -> _Key:
    return sample.day, sample.criterion.name
