"""Generated support traffic. Whether each answer is right is known, and is in no column."""

import random
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

USUAL_RATE = 0.88
BROKEN_PRODUCT, BROKEN_SHARE = "billing", 0.5  # of its answers, which then show their template


class Topic(NamedTuple):
    """A support question, with templates for its policy and its answer."""

    product: str
    question: str
    policy: str
    answer: str


class Trace(NamedTuple):
    """One row of the generated logs."""

    trace_id: str
    created_at: datetime
    product: str
    channel: str
    question: str
    policy: str
    answer: str


_TOPICS = [
    Topic(
        "billing", "When will my refund arrive?", "Refunds take {}.", "your refund arrives in {}"
    ),
    Topic("billing", "How long do I have to pay?", "Invoices are due in {}.", "you have {} to pay"),
    Topic("shipping", "When will it get here?", "Delivery takes {}.", "it will reach you in {}"),
    Topic(
        "shipping", "Can I send it back?", "Returns are open for {}.", "you can return it for {}"
    ),
    Topic("account", "Can I undo closing my account?", "We keep it {}.", "you can undo it for {}"),
]
_IN_WORDS = {7: "a week", 14: "two weeks", 21: "three weeks", 30: "a month"}
_PLACEHOLDERS = ["{period}", "{due_in}", "{policy.days}"]
_OPENINGS = ["Thanks for asking:", "Good news:", "I checked, and", "Happy to help:"]


def generate(day: date, count: int, rng: random.Random, *, is_broken: bool) -> list[Trace]:
    """A day's traces. On a broken day, one product often leaves its period unfilled."""
    midnight = datetime.combine(day, time(), UTC)
    traces = []
    for number in range(count):
        topic, days = rng.choice(_TOPICS), rng.choice(list(_IN_WORDS))
        is_hit = is_broken and topic.product == BROKEN_PRODUCT
        answer = _answer(topic, days, rng.random() < USUAL_RATE, rng)
        if is_hit and rng.random() < BROKEN_SHARE:
            answer = f"{rng.choice(_OPENINGS)} {topic.answer.format(rng.choice(_PLACEHOLDERS))}."
        trace = Trace(
            f"{rng.getrandbits(48):012x}",
            midnight + timedelta(days=number / count),
            topic.product,
            rng.choice(["chat", "email"]),
            f"Order {rng.randrange(10**7, 10**8)}. {topic.question}",
            topic.policy.format(f"{days} days"),
            answer,
        )
        traces.append(trace)
    return traces


def true_label(policy: str, answer: str) -> str:
    """An answer is right if it gives the policy's period, in digits or in words."""
    days = next(days for days in _IN_WORDS if f" {days} days" in policy)
    return "pass" if f" {days} days" in answer or _IN_WORDS[days] in answer else "fail"


def _answer(topic: Topic, days: int, is_right: bool, rng: random.Random) -> str:
    if is_right:
        period = _IN_WORDS[days] if rng.random() < 0.13 else f"{days} days"
    elif rng.random() < 0.25:
        return "Sorry, I can't help with that. Please try our help pages."
    elif rng.random() < 0.12:
        period = f"{days} {rng.choice(['hours', 'weeks'])}"
    else:
        period = f"{rng.choice([other for other in _IN_WORDS if other != days])} days"
    return f"{rng.choice(_OPENINGS)} {topic.answer.format(period)}."
