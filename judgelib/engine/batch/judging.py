"""Judging through the Batch API. Each step is stored first, so any run can take over."""

import logging
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import IO

import numpy as np
from openai.types import Batch

from judgelib.engine.batch.api import BatchApi, Missing, QueueFull, Unavailable, error_for
from judgelib.engine.batch.backlog import Backlog
from judgelib.engine.batch.queue import QueueQuota, is_queue_full
from judgelib.engine.batch.results import BatchResults
from judgelib.engine.recorder import CallRecorder
from judgelib.engine.session import Session, stops_every_job
from judgelib.engine.signals import stopping_on_signals
from judgelib.engine.work import ChatJob, Failures, Feed, Indices, Progress
from judgelib.errors import InputError, JudgelibError, Stopped
from judgelib.judge.failures import Remedy, classify
from judgelib.judge.reply import Outcome
from judgelib.store import batches
from judgelib.store.batches import BatchRecord
from judgelib.store.formats import unique_name

log = logging.getLogger(__name__)

MAX_TRIES = 3
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
_ENDED = ("completed", "expired", "cancelled", "failed")


def judge_in_batches(
    session: Session, feeds: Mapping[ChatJob, Feed], on_progress: Callable[[Progress], None]
) -> Failures:
    """Judge every task of each job's feed, beginning with the batches under way."""
    with session.spending():
        return _repeat(session, feeds, on_progress, _BatchRun.advance)


def collect_batches(session: Session, feeds: Mapping[ChatJob, Feed]) -> Failures:
    """Before a live run: store the replies of earlier batches. A job stops if they still run."""
    return _repeat(session, feeds, lambda _: None, _BatchRun.collect_ended)


def _repeat(
    session: Session,
    feeds: Mapping[ChatJob, Feed],
    on_progress: Callable[[Progress], None],
    step: Callable[[_BatchRun], bool],
) -> Failures:
    """Take each job's step in turn, until it says that it is done or meets an error."""
    stops: list[Exception] = []
    failures: Failures = {}
    runs: dict[ChatJob, _BatchRun] = {}
    with ExitStack() as stack:
        for job, feed in feeds.items():
            run = _BatchRun(session, job, feed, on_progress, stops, runs.values())
            runs[job] = stack.enter_context(closing(run))
        stack.enter_context(stopping_on_signals(stops))
        while runs and not stops:
            job, run = min(runs.items(), key=lambda pair: pair[1].due_at)
            if (left := run.due_at - time.monotonic()) > 0:
                time.sleep(min(left, 0.25))
                continue
            try:
                if run.take(step):
                    del runs[job]
            except JudgelibError as error:
                if stops_every_job(error):
                    raise
                failures[job] = session.located(job, error)
                del runs[job]
    if stops:
        raise stops[0]
    return failures


@dataclass(eq=False)
class _Submission:
    """A batch that was sent, or is about to be, and has not been cleared away."""

    record: BatchRecord
    indices: Indices  # of a batch that was taken over, only those that this run wants
    queued: float  # our tokens in the provider's queue when it was sent, with its own
    is_admitted: bool = False
    files_to_delete: list[str | None] | None = None  # set once its results are stored


class _BatchRun:
    """Sends a feed's calls in batches, polls them, and collects those that have ended."""

    def __init__(
        self,
        session: Session,
        job: ChatJob,
        feed: Feed,
        on_progress: Callable[[Progress], None],
        stops: list[Exception],
        peers: Collection[_BatchRun],
    ) -> None:
        """`stops` end every run. `peers` are the runs, still going, that share the budget."""
        endpoint = session.config.endpoint_of(job.judge.criterion)
        assert endpoint
        price = job.price.in_batches() if job.price else None
        job = replace(job, price=price, deployment=endpoint.batch_model)
        self._session, self._job, self._on_progress = session, job, on_progress
        self._api = BatchApi(job.connection)
        self._backlog = Backlog(job, feed, has_budget=session.config.budget.max_usd is not None)
        self._queue = QueueQuota(endpoint.batch_queue_tokens)
        self._submissions: list[_Submission] = []
        self._errors: list[Exception] = []
        self._stops, self._peers = stops, peers
        self._pause, self._has_worked = FIRST_PAUSE, False
        self._failing_since: float | None = None
        self.due_at = 0.0
        for record in batches.open_batches(job.store, job.places):
            with suppress(FileNotFoundError):  # another run has just collected it
                keys = batches.read_batch_keys(job.store, record)
                self._track(record, self._backlog.holding(record.version, keys))
        if self._submissions:
            log.info("Taking over the batches of an earlier run: %s.", len(self._submissions))

    def close(self) -> None:
        self._api.close()

    def take(self, step: Callable[[_BatchRun], bool]) -> bool:
        """Take a step, waiting out the provider's faults. Returns whether it was the last."""
        connection, is_done = self._job.connection, False
        try:
            is_done, self._failing_since = step(self), None
        except Unavailable as fault:
            self._failing_since = self._failing_since or time.monotonic()
            if (lasted := time.monotonic() - self._failing_since) > connection.max_outage:
                raise Stopped(
                    f"{connection.base_url} has been failing for {lasted:.0f} s "
                    f"({fault}). Run again to resume."
                ) from None
        if self._errors:
            raise self._errors[0]
        self.due_at = time.monotonic() + self._pause
        self._pause = min(self._pause * 1.5, LONGEST_PAUSE)
        return is_done

    @property
    def _is_stopping(self) -> bool:
        return bool(self._errors or self._stops)

    def advance(self) -> bool:
        self._poll()
        self._drop_unsendable()
        while not self._is_stopping and len(indices := self._choose()) and self._submit(indices):
            pass
        self._on_progress(Progress())
        left = int(self._backlog.is_waiting.sum())
        may_get_more = any(run._submissions for run in self._peers)  # as reserves are settled
        if left and not may_get_more and not len(self._choose()):
            self._errors.append(self._session.out_of_budget(left))
        return not left and not self._awaited()

    def collect_ended(self) -> bool:
        self._poll()
        if running := [sent.record.batch_id or "" for sent in self._awaited()]:
            raise Stopped(
                f"Some of these rows are in batches that have not ended ({', '.join(running[:3])}"
                f"{', ...' if running[3:] else ''}). Run with --batch to wait for them, or cancel "
                "them at the provider and run again."
            )
        return True

    def _awaited(self) -> list[_Submission]:
        return [sent for sent in self._submissions if len(sent.indices)]

    def _queued(self) -> float:
        return sum(sent.record.tokens for sent in self._submissions)

    def _choose(self) -> Indices:
        """The rows of the next batch, or none if it has to wait."""
        # Sending more only as more are admitted, we upload little that the quota turns away.
        admitted = sum(sent.is_admitted for sent in self._submissions)
        if len(self._submissions) > 2 * admitted:
            return np.zeros(0, np.int64)
        indices = self._backlog.next_file(self._session.allowance)
        room = self._queue.limit - self._queued()
        fitting = indices[self._backlog.tokens[indices].cumsum() <= room]
        if not self._submissions:
            return indices[: max(1, len(fitting))]
        is_too_small = len(fitting) < len(indices) and room < self._queue.limit / 4
        return fitting[:0] if is_too_small else fitting

    def _drop_unsendable(self) -> None:
        backlog = self._backlog
        if len(indices := backlog.unsendable(self._queue.quota)):
            backlog.is_waiting[indices] = False
            self._session.advise(
                self._job,
                "One call is larger than a batch may be: raise endpoint.batch_queue_tokens or the "
                "provider's quota, or run without --batch.",
            )
            recorder = CallRecorder(self._job)
            for index in indices.tolist():
                recorder.postpone(backlog.call(index), Outcome.TOO_LONG)
            self._on_progress(recorder.progress)

    def _submit(self, indices: Indices) -> bool:
        store, backlog = self._job.store, self._backlog
        version = self._job.targets[backlog.targets[indices[0]]].judge.version
        record = BatchRecord(
            name=unique_name(),
            started_at=datetime.now(UTC),
            version=version,
            partitions=sorted({p for judge, p, _ in self._job.targets if judge.version == version}),
            calls=len(indices),
            tokens=float(backlog.tokens[indices].sum()),
            usd=float(backlog.usd[indices].sum()),
            output_cap=int(backlog.caps[indices[0]]),
        )
        with _scratch_file() as lines:
            backlog.write(indices, lines)
            batches.begin_batch(store, record, backlog.keys[indices].tolist())
            sent = self._track(record, indices)
            with self._undoing_refusal(sent):
                record.file_id = self._api.upload(record, lines)
        if record.file_id:
            batches.save_batch(store, record)
            with self._undoing_refusal(sent):
                record.batch_id = self._api.create(record.file_id)
        if record.batch_id:
            batches.save_batch(store, record)
            log.info("Sent %s, with %s requests.", record.batch_id, f"{record.calls:,}")
        return record.batch_id is not None

    @contextmanager
    def _undoing_refusal(self, sent: _Submission) -> Iterator[None]:
        try:
            yield
        except (QueueFull, Missing, JudgelibError) as error:
            if isinstance(error, QueueFull):
                self._note_full_queue(sent, str(error))
            elif isinstance(error, Missing):
                url = self._job.connection.base_url
                self._errors.append(InputError(f"{url} has no Batch API. Run without --batch."))
            elif self._is_stopping:  # a second signal, which leaves open whether the request went
                raise
            else:
                self._errors.append(error)
            self._release(sent, sent.indices)
            self._clear_away(sent)

    def _note_full_queue(self, sent: _Submission, error: str) -> None:
        log.info("The provider's batch queue is full. Sending less at a time.")
        if not self._queue.refuse(sent.queued, error):
            message = (
                "The provider's batch queue stays full. Wait for the other batches on this "
                "account, or cancel them, and run again to resume."
            )
            self._errors.append(Stopped(message))

    def _track(self, record: BatchRecord, indices: Indices) -> _Submission:
        self._backlog.is_waiting[indices] = False
        self._session.allowance.deduct(record.calls, record.usd)
        self._submissions.append(_Submission(record, indices, self._queued() + record.tokens))
        return self._submissions[-1]

    def _release(self, sent: _Submission, unanswered: Indices, *file_ids: str | None) -> None:
        self._backlog.is_waiting[unanswered] = True
        self._session.allowance.deduct(-sent.record.calls, -sent.record.usd)
        sent.files_to_delete = [sent.record.file_id, *file_ids]

    def _clear_away(self, sent: _Submission) -> None:
        self._api.delete(sent.files_to_delete or [])
        batches.forget_batch(self._job.store, sent.record)
        self._submissions.remove(sent)

    def _poll(self) -> None:
        for sent in list(self._submissions):
            if sent.files_to_delete is None and not self._is_stopping:
                self._check(sent)
            if sent.files_to_delete is not None:
                self._clear_away(sent)

    def _check(self, sent: _Submission) -> None:
        record, store = sent.record, self._job.store
        if record.batch_id is None:
            record.batch_id = self._api.recover(record)
            if record.batch_id is None:
                self._release(sent, sent.indices)
                return
            batches.save_batch(store, record)
        try:
            batch = self._api.retrieve(record.batch_id)
        except Missing:
            raise InputError(
                f"{self._job.connection.base_url} does not know {record.batch_id}, which an "
                "earlier run sent. Use that run's endpoint and key or, to judge its rows again, "
                f"delete {store.locate(record.path)}."
            ) from None
        if batch.status in _ENDED:
            self._collect(sent, batch)
        elif batch.status != "validating" and not sent.is_admitted:
            sent.is_admitted, self._pause = True, FIRST_PAUSE

    def _collect(self, sent: _Submission, batch: Batch) -> None:
        file_ids = batch.output_file_id, batch.error_file_id
        results = BatchResults(self._job, self._backlog, sent.record, sent.indices)
        is_gone = False
        with _scratch_file() as lines:  # whole first, so that a lost connection stores none twice
            for file_id in filter(None, file_ids):
                try:
                    self._api.download(file_id, lines)
                except Missing:
                    is_gone = True
            lines.seek(0)
            results.read(lines)
        if is_gone:
            results.look_in_cache()
        left, progress = results.finish(has_worked=self._has_worked), results.recorder.progress
        log.info("%s is %s, with %s replies.", batch.id, batch.status, f"{results.replies:,}")
        self._errors += results.errors()
        if results.replies or batch.status != "failed":
            progress.spend.calls = sent.record.calls
            self._has_worked |= results.replies > 0
            self._queue.succeed()
            self._pause = FIRST_PAUSE
        if batch.status != "failed" or self._note_failed_batch(sent, batch):
            self._backlog.tries[left] += not self._is_stopping
        indices = np.array(left, np.int64)
        is_spent = self._backlog.tries[indices] >= MAX_TRIES
        for index in indices[is_spent].tolist():
            results.recorder.postpone(self._backlog.call(index), results.outcomes[index])
        self._release(sent, indices[~is_spent], *file_ids)
        self._session.charge(self._job, progress.spend)
        try:
            self._on_progress(progress)
        except JudgelibError as error:
            self._stops.append(error)

    def _note_failed_batch(self, sent: _Submission, batch: Batch) -> bool:
        """Deal with a failed batch. Returns whether it counts as one of its rows' tries."""
        errors = batch.errors.to_json(indent=None) if batch.errors else ""
        if is_queue_full(errors):
            self._note_full_queue(sent, errors)
            return False
        failure = classify(400, errors.encode(), {}, ())
        is_last = (self._backlog.tries[sent.indices] >= MAX_TRIES - 1).any()
        if is_last or failure.remedy in (Remedy.STOP, Remedy.WAIT_FOR_QUOTA):
            self._errors.append(error_for(self._job.connection, failure))
        return True


@contextmanager
def _scratch_file() -> Iterator[IO[bytes]]:
    """It has no name, so not even a killed run leaves traces behind."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise Stopped(
            f"Cannot write a batch file in {tempfile.gettempdir()}: {error.strerror}. "
            "Make room there or set TMPDIR, and run again to resume."
        ) from None
