"""The worker with a grader that is no chat endpoint."""

import asyncio
import threading

from judgelib.engine.calls import Call, Reply
from judgelib.engine.limits.budget import Allowance
from judgelib.engine.limits.limiter import Grant, RateLimits
from judgelib.engine.work import ChatJob, Target, Task
from judgelib.engine.worker import Worker
from judgelib.judge.failures import RESET
from judgelib.judge.prompt import Judge, content_key
from judgelib.judge.providers import PROVIDERS
from judgelib.judge.reply import Outcome, Verdict
from judgelib.judge.request import Connection
from judgelib.judge.stored import cache_of
from judgelib.store.bucket import Bucket


class EchoingGrader:
    """Gives each text as its label, after failing once."""

    limits = RateLimits()

    def prepare(self, tasks):
        return [Call(t.target, t.index, content_key(t.text), t.text.encode()) for t in tasks]

    async def grade(self, call):
        return Reply(Verdict(Outcome.JUDGED, call.body.decode())) if call.failures else RESET

    async def close(self):
        pass


async def unlimited(tokens, seen):
    return Grant(calls=len(tokens), concurrency=1)


def test_any_graders_failures_are_retried_and_its_verdicts_stored(tmp_path):
    judge, store = Judge("A rubric.", "{{ text }}", ("pass", "fail"), "none"), Bucket(str(tmp_path))
    connection = Connection("", PROVIDERS["generic"], 60, 60, {})
    job, reports = ChatJob([Target(judge, "gold")], store, connection, None), []
    worker = Worker(job, EchoingGrader(), Allowance(), unlimited, reports.append)
    asyncio.run(worker.run([[Task(0, 0, "pass"), Task(0, 1, "fail")]], threading.Event()))
    cache = cache_of(store, judge)
    (table,) = cache.read_files(cache.files("gold"), ["key", "label"])
    stored = {row["key"]: row["label"] for row in table.to_pylist()}
    assert stored == {content_key(label): label for label in ("pass", "fail")}
    assert sum(report.spend.calls for report in reports) == 4
