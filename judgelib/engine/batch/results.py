"""From a batch's result lines to the cache, by the parser and the rules of a live call."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from judgelib.engine.batch.api import error_for
from judgelib.engine.batch.backlog import Backlog
from judgelib.engine.batch.lines import Result, read_result
from judgelib.engine.calls import Call, Reply
from judgelib.engine.chat import ChatFormat
from judgelib.engine.recorder import CallRecorder
from judgelib.engine.retries import OTHER_MODELS_IN_A_ROW, given_up, model_changed, rejection
from judgelib.engine.work import ChatJob, Indices
from judgelib.errors import JudgelibError
from judgelib.judge.failures import Failure, Remedy, classify
from judgelib.judge.reply import Outcome, decode_completion
from judgelib.judge.stored import StoredReplies
from judgelib.store.batches import BatchRecord

_NO_INDEX = -1
_FLUSH_BYTES = 8 << 20


class BatchResults:
    """One batch's results. Those that only an earlier run wanted are stored as well."""

    def __init__(
        self, job: ChatJob, backlog: Backlog, record: BatchRecord, indices: Indices
    ) -> None:
        own = next(target for target in job.targets if target.judge.version == record.version)
        targets = [*job.targets, *(own._replace(partition=name) for name in record.partitions)]
        self._places = {part: len(job.targets) + n for n, part in enumerate(record.partitions)}
        self._job = replace(job, targets=targets, own=[*job.own, *self._places.values()])
        self._backlog = backlog
        self._chat, self.recorder = ChatFormat(self._job), CallRecorder(self._job)
        self._cache = StoredReplies(job.store, own.judge, own.identity)
        self._cap = record.output_cap
        self._open = {call.key: call for call in map(backlog.call, indices.tolist())}
        self._doubted: list[tuple[Call, Failure]] = []
        self._other_models: list[Failure] = []
        self.outcomes: dict[int, str] = defaultdict(lambda: Outcome.TIMEOUT)  # of open calls
        self.replies = 0
        self._error: JudgelibError | None = None

    def errors(self) -> Iterator[JudgelibError]:
        """What in these results stops the run."""
        if self._error:
            yield self._error
        if len(self._other_models) > max(OTHER_MODELS_IN_A_ROW, self.replies / 2):
            yield model_changed(self._other_models[0])

    def read(self, lines: Iterable[bytes]) -> None:
        held = 0
        for result in filter(None, map(read_result, lines)):
            if result.partition in self._places:
                self._accept(result)
                held += len(result.body)
            if held > _FLUSH_BYTES:
                self.recorder.store(self.recorder.records)
                held = 0

    def look_in_cache(self) -> None:
        """For when the result files are gone: another run may have collected them."""
        for partition in {self._job.targets[call.target].partition for call in self._open.values()}:
            for key in self._cache.find(partition, self._open)["key"]:
                self.recorder.mark_stored(self._open.pop(key))

    def finish(self, *, has_worked: bool) -> list[int]:
        """Store the rest. Returns the indices of the calls that still have no reply."""
        for call, failure in self._doubted:
            if has_worked or self.replies:
                self._postpone(call, failure)  # a batch cannot show that the row is at fault
            elif not self._error:
                self._error = rejection(self._job.connection, failure, has_replies=False)
        self.recorder.store(self.recorder.records)
        return [call.index for call in self._open.values()]

    def _accept(self, result: Result) -> None:
        sent = Call(self._places[result.partition], _NO_INDEX, result.key)
        call = self._open.get(result.key, sent)
        call.cap = self._cap
        reply = self._reply(call, result)
        self.recorder.record(call, reply)
        if reply.verdict and self._job.targets[call.target].partition != result.partition:
            self.recorder.record(sent, Reply(reply.verdict, reply.body))  # sent for another day
        if failure := reply.failure:
            self._fail(call, failure)
        elif reply.verdict:
            self._open.pop(call.key, None)
        elif call is not sent:
            self.outcomes[call.index] = Outcome.TRUNCATED
            self._backlog.raise_cap(call.index, call.cap)

    def _reply(self, call: Call, result: Result) -> Reply:
        if result.status == 200 and (completion := decode_completion(result.body)):
            reply = self._chat.read(call, completion, result.body)
            self.replies += bool(reply.verdict or not reply.failure)
        else:
            settings = self._chat.builders[call.target].settings
            cap = self._job.connection.provider.cap_fields[:1] if self._cap else ()
            reply = Reply(failure=classify(result.status, result.body, {}, [*settings, *cap]))
        if reply.failure and reply.failure.remedy is Remedy.GIVE_UP:
            self.recorder.record(call, reply)  # for its cost
            return given_up(reply.failure)
        return reply

    def _fail(self, call: Call, failure: Failure) -> None:
        self.outcomes[call.index] = failure.outcome
        if failure.outcome is Outcome.OTHER_MODEL:
            self._other_models.append(failure)
        elif failure.remedy is Remedy.POSTPONE:
            self._postpone(call, failure)
        elif failure.remedy is Remedy.DOUBT:
            self._doubted.append((call, failure))
        elif failure.remedy in (Remedy.STOP, Remedy.WAIT_FOR_QUOTA):
            self._error = error_for(self._job.connection, failure)

    def _postpone(self, call: Call, failure: Failure) -> None:
        if self._open.pop(call.key, None):
            self.recorder.postpone(call, failure.outcome)
