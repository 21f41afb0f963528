"""Calls as they are prepared, and replies as they are read and stored, for any transport."""

from collections import defaultdict
from typing import Any

import msgspec

from judgelib.engine.work import Job, Progress, Task
from judgelib.judge.prompt import content_key
from judgelib.judge.reply import Completion, ReplyParser, Usage, Verdict
from judgelib.judge.request import BYTES_PER_TOKEN, RequestBuilder
from judgelib.store.cache import Cache, as_table

Records = dict[int, list[tuple[Any, ...]]]


class Call(msgspec.Struct, gc=False):
    target: int
    ticket: int
    key: bytes
    body: bytes
    prompt_tokens: float  # estimated
    charge: float = 0.0  # on its latest try: the tokens leased,
    round: int = 0  # the limiter's round,
    reserved: float = 0.0  # and the dollars set aside
    failures: int = 0
    refusals: int = 0
    quota_refusals: int = 0


class Clerk:
    """Turns tasks into calls, and replies into cache segments and progress reports."""

    def __init__(self, job: Job) -> None:
        self._job = job
        judges = {judge.version: judge for judge, _ in job.targets}
        builders = {
            v: RequestBuilder(judge, job.connection.provider) for v, judge in judges.items()
        }
        parsers = {v: ReplyParser(judge.labels) for v, judge in judges.items()}
        self.builders = [builders[judge.version] for judge, _ in job.targets]
        self.parsers = [parsers[judge.version] for judge, _ in job.targets]
        self.progress = Progress()
        self._records: Records = defaultdict(list)

    def prepare(self, tasks: list[Task]) -> list[Call]:
        calls = []
        for task in tasks:
            builder = self.builders[task.target]
            key, body = content_key(task.text), builder.body(task.text)
            calls.append(Call(task.target, task.ticket, key, body, builder.prompt_tokens(body)))
        return calls

    def bill(self, completion: Completion, prompt_estimate: float, reply: bytes) -> float:
        """Count a reply's tokens, estimated if it gives none, and return its cost."""
        usage = completion.usage or Usage()
        prompt = usage.prompt_tokens or int(prompt_estimate)
        # Some providers count hidden reasoning in the total alone.
        output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt)
        output = output or len(reply) // BYTES_PER_TOKEN
        spend = self.progress.spend
        spend.input_tokens += prompt
        spend.output_tokens += output
        if self._job.price is None:
            return 0.0
        details = usage.prompt_tokens_details
        cached = (details.cached_tokens or 0, details.cache_write_tokens or 0) if details else ()
        cost = self._job.price.cost(prompt, output, *cached)
        spend.usd += cost
        return cost

    def record(self, call: Call, reply: bytes | None, verdict: Verdict) -> None:
        self._records[call.target].append((call.key, reply, *verdict))
        self.progress.stored.append(call.ticket)

    def take(self) -> tuple[Records, Progress]:
        """All since the last take, to be given to `store`, perhaps in another thread."""
        taken = self._records, self.progress
        self._records, self.progress = defaultdict(list), Progress()
        return taken

    def store(self, records: Records, progress: Progress) -> Progress:
        for target, rows in records.items():
            judge, partition = self._job.targets[target]
            Cache(self._job.store, judge.version).append(partition, as_table(rows))
            progress.segments.append(target)
        return progress
