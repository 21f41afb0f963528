"""From a task to a chat request, and from a chat completion to a reply, live or in a batch."""

from collections.abc import Callable, Mapping

from judgelib.engine.calls import Call, Reply
from judgelib.engine.limits.caps import is_cut_by_cap
from judgelib.engine.work import ChatJob, Task
from judgelib.judge.failures import classify_broken, other_model
from judgelib.judge.price import PRIORITY, TokenPrice
from judgelib.judge.prompt import content_key
from judgelib.judge.reply import Completion, Outcome, ReplyParser, Usage
from judgelib.judge.request import BYTES_PER_TOKEN, RequestBuilder


class ChatFormat:
    """Writes the requests of a job's calls, and reads their replies."""

    def __init__(self, job: ChatJob) -> None:
        self._price, provider = job.price, job.connection.provider
        own = {number: job.targets[number] for number in job.own}
        judges = {target.judge.version: target.judge for target in own.values()}
        builders = {v: RequestBuilder(j, provider, job.deployment) for v, j in judges.items()}
        parsers = {v: ReplyParser(judge.labels) for v, judge in judges.items()}
        self.builders = {n: builders[target.judge.version] for n, target in own.items()}
        self._readers = {n: (parsers[t.judge.version], t.identity) for n, t in own.items()}

    def prepare(self, tasks: list[Task]) -> list[Call]:
        calls = []
        for task in tasks:
            builder = self.builders[task.target]
            key, body = content_key(task.text), builder.body(task.text)
            tokens, cap = builder.prompt_tokens(body), builder.output_cap
            calls.append(Call(task.target, task.index, key, body, tokens, cap, builder.choices))
        return calls

    def read(
        self,
        call: Call,
        completion: Completion,
        body: bytes,
        headers: Callable[[], Mapping[str, str]] = dict,
    ) -> Reply:
        """Bill and parse a completion, and decide whether it settles its row."""
        parser, identity = self._readers[call.target]
        verdict = parser.parse(completion)
        reply = bill(self._price, call.prompt_tokens, completion, body)
        if not verdict.label and verdict.outcome is Outcome.SERVER_ERROR:
            reply.failure = classify_broken(completion, headers())
        elif not (call.cap and is_cut_by_cap(call.cap, verdict, reply.output_tokens)):
            reply.verdict = verdict
            if identity.is_other_model(verdict.model):
                reply.failure = other_model(verdict.model)
        return reply


def bill(price: TokenPrice | None, estimate: float, completion: Completion, body: bytes) -> Reply:
    """`estimate` is of the prompt's tokens, for a reply that does not state them."""
    if not (completion.usage or completion.choices):  # a bare error costs nothing
        return Reply()
    usage = completion.usage or Usage()
    prompt = usage.prompt_tokens or int(estimate)
    # Some providers count hidden reasoning in the total alone.
    output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt)
    output = output or len(body) // BYTES_PER_TOKEN
    if price is None:
        return Reply(None, body, prompt, output)
    details = usage.prompt_tokens_details
    cached = (details.cached_tokens or 0, details.cache_write_tokens) if details else ()
    usd = expected = price.cost(prompt, output, *cached)
    if completion.service_tier == PRIORITY:
        usd *= price.priority_markup
    if isinstance(usage.cost, float):
        usd = max(usd, usage.cost)
    return Reply(None, body, prompt, output, usd, usd / expected if expected else 1.0)
