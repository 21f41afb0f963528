"""What tokens cost."""

import math
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from judgelib.config.endpoint import Endpoint
from judgelib.judge.providers import bills_cache_writes, find_provider

PRIORITY = "priority"
_SPECIMEN = 10_000  # tokens: under every provider's long-context price tier
_CACHED_FROM = 1024  # a shorter prompt never reaches the provider's cache
_USUAL_PRIORITY_MARKUP, _USUAL_WRITE_MARKUP = 2.0, 1.25


@dataclass(frozen=True)
class TokenPrice:
    """Dollars for one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    writes_every_prompt: bool = False  # to the provider's cache, unasked
    long_from: float = math.inf  # the prompt tokens above which `long` applies to the whole call
    long: TokenPrice | None = None
    priority_markup: float = 1.0  # for a reply served at that tier, though the config did not ask

    def cost(
        self, prompt: float, completion: float, read: int = 0, written: float | None = None
    ) -> float:
        """Of one call. `read` and `written` are the parts of the prompt that met the cache."""
        price = self.long if self.long and prompt > self.long_from else self
        if written is None:
            written = prompt - read if self.writes_every_prompt and prompt >= _CACHED_FROM else 0
        return (
            (prompt - read - written) * price.input
            + read * price.cache_read
            + written * price.cache_write
            + completion * price.output
        )

    def dearest(self, body_bytes: int) -> tuple[float, float]:
        """The most that a request's byte, and an output token, can cost. No token is shorter."""
        price = self.long if self.long and body_bytes > self.long_from else self
        return max(price.input, price.cache_write), price.output

    def times(self, factor: float) -> TokenPrice:
        return replace(
            self,
            input=self.input * factor,
            output=self.output * factor,
            cache_read=self.cache_read * factor,
            cache_write=self.cache_write * factor,
            long=self.long and self.long.times(factor),
        )

    def in_batches(self) -> TokenPrice:
        return self.times(0.5)


def find_price(endpoint: Endpoint) -> TokenPrice | None:
    """The config's price, else the one that genai-prices bundles, else None."""
    provider = find_provider(endpoint.provider, endpoint.base_url)
    if given := endpoint.price:
        cached = given.input if given.cached_input is None else given.cached_input
        written = given.input * _USUAL_WRITE_MARKUP
        price = TokenPrice(given.input, given.output, cached, written).times(1e-6)
    elif provider.name in ("ollama", "vllm"):
        return None
    else:
        try:
            price = _listed_price(endpoint, provider.price_list)
        except LookupError:
            return None
    is_unasked = bills_cache_writes(endpoint.model) and not provider.takes_cache_breakpoint
    return replace(price, writes_every_prompt=is_unasked)


def _listed_price(endpoint: Endpoint, price_list: str | None) -> TokenPrice:
    """The host's own price. Behind a gateway that is not listed, that of the model's maker."""
    from genai_prices import Usage, calc_price, data
    from genai_prices.types import PriceCalculation, TieredPrices

    hosts = (host.id for host in data.providers if re.match(host.api_pattern, endpoint.base_url))
    price_list = price_list or next(hosts, None)

    def calculate(tier: str, hour: int, **usage: int) -> PriceCalculation:
        return calc_price(
            Usage(**usage),
            endpoint.model,
            provider_id=price_list,
            genai_request_timestamp=datetime.now(UTC) + timedelta(hours=hour),
            price_context={"service_tier": tier},
        )

    def price_at(tier: str, tokens: int) -> TokenPrice:
        # Some hosts are cheaper at night, and a run may last into the dearest hour.
        hour = max(range(24), key=lambda h: calculate(tier, h, input_tokens=tokens).total_price)
        plain, read, written = (
            float(calculate(tier, hour, **{"input_tokens": tokens, part: tokens}).input_price)
            for part in ("input_tokens", "cache_read_tokens", "cache_write_tokens")
        )
        output = calculate(tier, hour, input_tokens=tokens, output_tokens=tokens).output_price
        return TokenPrice(plain, float(output), read, written).times(1 / tokens)

    asked = str(endpoint.params.get("service_tier", "default"))
    tier = "default" if asked == PRIORITY else asked
    price = price_at(tier, _SPECIMEN)
    tiers = getattr(calculate(tier, 0, input_tokens=1).model_price, "input_mtok", None)
    if isinstance(tiers, TieredPrices) and tiers.tiers:
        long = price_at(tier, tiers.tiers[-1].start + 1)
        price = replace(price, long_from=tiers.tiers[0].start, long=long)
    # Many lists lack the priority tier, and then give the standard price for it.
    listed = price_at(PRIORITY, _SPECIMEN).output
    markup = listed / price.output if listed > price.output > 0 else _USUAL_PRIORITY_MARKUP
    return price.times(markup) if asked == PRIORITY else replace(price, priority_markup=markup)
