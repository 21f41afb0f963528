"""What a judge costs, from the tokens that its replies state."""

from collections.abc import Iterable
from math import floor, log10
from statistics import fmean

from judgelib.config.endpoint import Endpoint
from judgelib.engine.chat import bill
from judgelib.judge.price import find_price
from judgelib.judge.reply import decode_completion


def usd_per_1000_rows(endpoint: Endpoint | None, bodies: Iterable[bytes | None]) -> float | None:
    """Of live calls like those that got these replies. A function has no endpoint, and is free."""
    if endpoint is None:
        return 0.0
    if (price := find_price(endpoint)) is None:
        return None
    costs = [
        bill(price, 0, reply, body).usd
        for body in filter(None, bodies)
        if (reply := decode_completion(body)) and reply.usage and reply.usage.prompt_tokens
    ]
    return 1000 * fmean(costs) if costs else None


def dollars(usd: float | None) -> str:
    """With enough digits that a small cost never reads as none."""
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.{1 - floor(log10(usd))}f}"
