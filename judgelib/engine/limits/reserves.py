"""Holding `max_usd`: before a call goes, the most that it can cost is set aside.

With no output cap, that is a model's longest reply. While the budget covers that for every call in
flight, requests go as they are. After that they carry a cap, well above the replies seen, and a
reply that it cuts short is asked for again with a higher one.
"""

import math

from judgelib.engine.calls import Call, Reply
from judgelib.engine.limits.budget import Allowance
from judgelib.engine.limits.caps import LEAST_CAP, LONGEST_REPLY, OutputCaps
from judgelib.engine.work import ChatJob, Progress
from judgelib.judge.failures import RESET, Failure


class Reserves:
    """One worker's reserves, out of its allowance."""

    def __init__(self, job: ChatJob, allowance: Allowance) -> None:
        self._allowance, self._price = allowance, job.price
        self._limits_usd = allowance.usd < math.inf
        self._held = 0.0
        self._markup, self._hidden_prompt = 1.0, 0  # as far as replies have shown any
        self.caps = OutputCaps(job.connection.provider, job.usual_output)
        self.most_cap, self._is_capping = math.inf, False

    @property
    def usual_cap(self) -> float:
        """The output cap that calls now carry; 0 for none."""
        return min(self.caps.usual, self.most_cap) if self._is_capping else 0

    def reserve(self, call: Call, in_flight: int) -> bool:
        """Set the call's cap and its reserve. False if the budget cannot cover it now."""
        if not self._limits_usd or self._price is None:
            return self._allowance.reserve(0.0)
        caps, size, free = self.caps, len(call.body) + self._hidden_prompt, self._allowance.usd
        per_byte, per_token = self._price.dearest(size)
        prompt = size * per_byte * self._markup
        per_token *= call.choices * self._markup
        if call.own_cap:  # the longest reply is longer only where that cap is ignored
            cap, output = 0, max(call.own_cap, caps.longest)
        elif 2 * (in_flight + 1) * (prompt + LONGEST_REPLY * per_token) <= free + self._held:
            cap, output = 0, LONGEST_REPLY
        else:
            cap, output = caps.choose(call, self.most_cap)
            left = (free - prompt) / per_token if per_token and not in_flight else math.inf
            if output > left >= max(call.least_cap, caps.longest, LEAST_CAP / 2):
                output = int(left)  # the last of the budget
                cap = min(cap or output, output) if caps.may_cap(call) else 0
        if not self._allowance.reserve(reserved := prompt + output * per_token):
            caps.wants_trial = in_flight > 0 and self._allowance.calls >= 1
            return False
        if cap or call.cap:
            caps.apply(call, cap)
        call.reserved, self._is_capping = reserved, cap > 0
        self._held += reserved
        return True

    def settle_reply(self, call: Call, reply: Reply) -> None:
        if reply.verdict or not reply.failure:  # one that broke off shows nothing
            self.caps.observe(call, reply.output_tokens / call.choices, is_cut=not reply.verdict)
            if self._limits_usd and (reply.markup > 1 or reply.prompt_tokens > len(call.body)):
                self._markup = max(self._markup, reply.markup)
                self._hidden_prompt = max(self._hidden_prompt, reply.prompt_tokens - len(call.body))
        if self._limits_usd:
            self._settle(call, reply.usd)

    def settle_unanswered(self, call: Call, failure: Failure, progress: Progress) -> Reply:
        """A reply that was lost on its way is billed all the same, so its cost is estimated."""
        lost, price, more = Reply(failure=failure), self._price, 0.0
        if failure.may_be_billed or failure is RESET:
            lost.prompt_tokens, lost.output_tokens = int(call.prompt_tokens), int(self.caps.longest)
            lost.usd = price.cost(lost.prompt_tokens, lost.output_tokens) if price else 0.0
        if failure.may_be_billed and price:  # it may have run on to its very end
            output = call.own_cap or self.caps.unseen_output(call)
            more = max(0.0, price.cost(call.prompt_tokens, output) - lost.usd)
            progress.forfeit.usd += more
        self._settle(call, lost.usd + more)
        return lost

    def _settle(self, call: Call, usd: float) -> None:
        self._held -= call.reserved
        self._allowance.usd += call.reserved - usd
        if call.cap:
            self.caps.forget_trial(call)
