"""The rows of a feed as batches see them: a few numbers for each, and no text."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from judgelib.engine.batch.lines import request_line
from judgelib.engine.calls import Call
from judgelib.engine.chat import ChatFormat
from judgelib.engine.limits.budget import Allowance
from judgelib.engine.limits.caps import CAP_GROWTH, LEAST_CAP, LONGEST_REPLY, UNPROVEN_REPLY
from judgelib.engine.work import ChatJob, Feed, Indices
from judgelib.judge.request import with_cap

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000  # of the 200 MB that a file may have
_FIRST_CAP = 2 * LEAST_CAP  # a reply that it cuts short waits for another batch
_CAP_BYTES = 40
_KEY = np.dtype("V16")


class Backlog:
    """The size, cost and state of each call of a feed, in arrays by the call's index."""

    def __init__(self, job: ChatJob, feed: Feed, *, has_budget: bool) -> None:
        self._job, self._feed, self._chat = job, feed, ChatFormat(job)
        self.keys = np.zeros(len(feed), _KEY)
        self.targets, self.sizes = np.zeros((2, len(feed)), np.int32)
        self.tokens, self.usd = np.zeros((2, len(feed)))
        self.tries = np.zeros(len(feed), np.int8)
        self.is_waiting = np.ones(len(feed), bool)
        # A whole batch is reserved at once, so under a budget every request needs an output cap.
        builder = self._chat.builders[job.own[0]]  # a job's criteria share their params
        self._own_cap, self._choices = builder.output_cap, builder.choices
        self._unproven_usd = 0.0  # more for each row, where the server may ignore the cap
        if job.price and not (builder.output_cap or job.connection.provider.obeys_output_cap):
            self._unproven_usd = UNPROVEN_REPLY * builder.choices * job.price.output
        needs_cap = has_budget and not builder.output_cap
        self.caps = np.full(len(feed), needs_cap * max(_FIRST_CAP, int(4 * job.usual_output)))
        for call, line in self._lines(np.arange(len(feed))):
            self.targets[call.index] = call.target
            self.sizes[call.index] = len(line) + _CAP_BYTES * needs_cap
            self.tokens[call.index] = call.prompt_tokens
            self._reserve(call.index)
        self._versions = np.array([target.judge.version for target in job.targets])
        self._by_urgency = np.argsort(self.targets, kind="stable")

    def call(self, index: int) -> Call:
        """Without its request."""
        key, tokens = self.keys[index].tobytes(), float(self.tokens[index])
        return Call(int(self.targets[index]), index, key, prompt_tokens=tokens)

    def holding(self, version: str, keys: list[bytes]) -> Indices:
        """The waiting calls that have these keys."""
        wanted = np.sort(np.frombuffer(b"".join(keys), _KEY))
        own = np.flatnonzero(self.is_waiting & (self._versions == version)[self.targets])
        nearest = np.searchsorted(wanted, self.keys[own]).clip(max=len(wanted) - 1)
        return own.compress(wanted[nearest] == self.keys[own])

    def raise_cap(self, index: int, cut_at: int) -> None:
        if self.caps[index]:
            self.caps[index] = min(cut_at * CAP_GROWTH, LONGEST_REPLY)
            self._reserve(index)

    def unsendable(self, quota: float) -> Indices:
        return np.flatnonzero(self.is_waiting & ((self.sizes > MAX_BYTES) | (self.tokens > quota)))

    def next_file(self, allowance: Allowance) -> Indices:
        """The most urgent calls of one judge version and cap that fit a file and the budget."""
        waiting = self._by_urgency[self.is_waiting[self._by_urgency]]
        if not len(waiting):
            return waiting
        is_alike = self._versions == self._versions[self.targets[waiting[0]]]
        has_same_cap = self.caps[waiting] == self.caps[waiting[0]]
        indices = waiting[is_alike[self.targets[waiting]] & has_same_cap]
        indices = indices[: int(max(0, min(MAX_REQUESTS, allowance.calls)))]
        fits = self.sizes[indices].cumsum() <= MAX_BYTES
        # The first row needs only its own cap's worth, so that a small budget is of use too.
        usd = self.usd[indices].cumsum() - self._unproven_usd * (np.arange(len(indices)) == 0)
        return np.compress(fits & (usd <= allowance.usd), indices)

    def _reserve(self, index: int) -> None:
        if price := self._job.price:
            output = (self._own_cap or int(self.caps[index])) * self._choices
            per_byte, per_token = price.dearest(size := int(self.sizes[index]))
            self.usd[index] = size * per_byte + output * per_token + self._unproven_usd

    def write(self, indices: Indices, file: IO[bytes]) -> None:
        lines = self._lines(np.sort(indices), int(self.caps[indices[0]]))
        file.writelines(line for _, line in lines)
        file.seek(0)

    def _lines(self, indices: Indices, cap: int = 0) -> Iterator[tuple[Call, bytes]]:
        for tasks in self._feed.tasks(indices):
            for call in self._chat.prepare(tasks):
                self.keys[call.index] = call.key
                body = with_cap(call.body, self._job.connection.provider.cap_fields[0], cap)
                yield call, request_line(call, self._job.targets[call.target], body)
