"""The distinct endpoints of a config, each with the criteria that it judges."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property

from judgelib.config import Config
from judgelib.config.endpoint import Endpoint
from judgelib.engine.limits.budget import Spend
from judgelib.engine.limits.limiter import RateLimits
from judgelib.errors import InputError
from judgelib.judge.price import TokenPrice, find_price
from judgelib.judge.request import Connection, key_variable
from judgelib.store.formats import digest


@dataclass(eq=False)
class Route:
    """An endpoint as one command uses it."""

    endpoint: Endpoint
    criteria: list[str]
    spend: Spend = field(default_factory=Spend)

    @cached_property
    def price(self) -> TokenPrice | None:
        return find_price(self.endpoint)

    @property
    def usd(self) -> float | None:
        return self.spend.usd if not self.spend.calls or self.price else None

    @property
    def limiter(self) -> str:
        """Routes that differ only in such things as `params` have one quota, and so one limiter."""
        return digest([self.endpoint.base_url, self.endpoint.model, key_variable(self.endpoint)])

    @property
    def limits(self) -> RateLimits:
        own = self.endpoint
        return RateLimits(own.rpm or math.inf, own.tpm or math.inf, own.max_concurrency)

    def connect(self, config: Config) -> Connection:
        """Checks all that can be checked before a call."""
        try:
            if config.budget.max_usd is not None and self.price is None:
                raise InputError(
                    f"budget.max_usd needs the price of {self.endpoint.model!r}, which is not "
                    "known. Add endpoint.price: {input: ..., output: ...}, or use budget.max_calls."
                )
            _keep_key_at_home(self.endpoint, config)
            return Connection.from_config(self.endpoint)
        except InputError as error:
            if self.endpoint == config.endpoint:
                raise
            raise InputError(f"criteria.{self.criteria[0]}.endpoint: {error}") from None


def routes_of(config: Config) -> list[Route]:
    routes: list[Route] = []
    for name in config.criteria:
        if endpoint := config.endpoint_of(name):
            if same := next((route for route in routes if route.endpoint == endpoint), None):
                same.criteria.append(name)
            else:
                routes.append(Route(endpoint, [name]))
    return routes


def _keep_key_at_home(own: Endpoint, config: Config) -> None:
    """Two hosts of one provider, such as two of Azure's, have the same usual variable."""
    variable, common = key_variable(own), config.endpoint
    is_asked = own.api_key_env or (common and own.base_url == common.base_url)
    if is_asked or own.has_authorization or not os.environ.get(variable or ""):
        return
    for other in filter(None, [common, *map(config.endpoint_of, config.criteria)]):
        if other.base_url != own.base_url and key_variable(other) == variable:
            raise InputError(
                f"{variable} may hold the key of {other.base_url}. Add `api_key_env`, to say "
                f"which key goes to {own.base_url}."
            )
