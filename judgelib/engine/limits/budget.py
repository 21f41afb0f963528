"""Calls, tokens and dollars: what was spent, and what may still be."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self


@dataclass
class Spend:
    """What some calls used."""

    calls: int = 0  # requests sent, retries included
    refused: int = 0  # of those, by a rate limit
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0  # stays 0 where the price is unknown

    def __add__(self, other: Self) -> Spend:
        return Spend(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass
class Allowance:
    """What may still be spent. Each worker holds a part, so no call waits on another process."""

    calls: float = math.inf
    usd: float = math.inf

    def __add__(self, other: Self) -> Allowance:
        return Allowance(self.calls + other.calls, self.usd + other.usd)

    def reserve(self, usd: float) -> bool:
        """Set aside one call and the most that it may cost, if they are left."""
        if self.calls < 1 or self.usd < usd:
            return False
        self.calls -= 1
        self.usd -= usd
        return True

    def part(self, share: float) -> Allowance:
        return Allowance(self.calls * share, self.usd * share)

    def divide(self, calls: Sequence[int], usd: Sequence[float]) -> list[Allowance]:
        """Among jobs, in proportion to the calls and the dollars that each is expected to take."""

        def parts(whole: float, needs: Sequence[float]) -> list[float]:
            total = sum(needs) or 1
            return [whole * (need / total) if whole < math.inf else whole for need in needs]

        return list(map(Allowance, parts(self.calls, calls), parts(self.usd, usd), strict=True))

    def deduct(self, calls: float, usd: float) -> None:
        if math.isfinite(self.calls):
            self.calls -= calls
        if math.isfinite(self.usd):
            self.usd -= usd
