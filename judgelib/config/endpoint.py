"""The keys of `endpoint`: the judge model and its limits."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from judgelib.config.headers import named_headers, plain_headers
from judgelib.config.section import AnyCase, Section, Text

_RESERVED_PARAMS = {"model", "messages", "response_format", "stream"}
# The keys of the common endpoint that hold only at its address, and only for its model there.
_OF_THE_ADDRESS = ("provider", "api_key_env", "headers", "headers_env", "max_concurrency")
_OF_THE_MODEL = ("price", "rpm", "tpm", "revision", "batch_model", "batch_queue_tokens")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name) or (len(name) > 30 and not name.isupper()):
        # The value may be a secret, so it is not repeated.
        raise ValueError("give the name of an environment variable, never the secret itself")
    return name


Variable = Annotated[str, AfterValidator(_variable_name)]
ProviderName = Literal["openai", "azure", "anthropic", "gemini", "ollama", "vllm", "generic"]


class Price(Section):
    """What a model's tokens cost."""

    input: Annotated[float, Field(ge=0)]
    """Dollars for a million prompt tokens."""
    output: Annotated[float, Field(ge=0)]
    """Dollars for a million completion tokens."""
    cached_input: Annotated[float, Field(ge=0)] | None = None
    """Dollars for a million prompt tokens read from the provider's cache; `input` if absent."""


class Endpoint(Section):
    """The judge model and its limits."""

    base_url: Text
    """The OpenAI-compatible route, such as `https://api.openai.com/v1`."""
    model: Text
    """The judge model. Prefer a dated snapshot to an alias."""
    provider: Annotated[ProviderName, AnyCase] | None = None
    """Whose quirks apply. Taken from `base_url` if absent."""
    api_key_env: Variable | None = None
    """The variable that holds the key. A hosted provider's usual one if absent."""
    headers: Annotated[dict[str, Text], AfterValidator(plain_headers), Field(repr=False)] = {}
    """Headers to send with every request, such as a gateway's. A secret is refused here."""
    headers_env: Annotated[dict[str, Variable], AfterValidator(named_headers)] = {}
    """Headers whose values are secret, each with the variable that holds its value."""
    params: dict[str, JsonValue] = {}
    """Request parameters, sent as given. No sampling parameter is sent unasked."""
    revision: str = ""
    """Any text, as part of the judge version. Change it when an alias moves to a new model."""
    reply_format: Annotated[Literal["json_schema", "text"], AnyCase] = "json_schema"
    """`text` sends no `response_format`, for a server that refuses it."""
    rpm: PositiveFloat | None = None
    """Requests a minute, for the whole cluster. Learned from replies if absent."""
    tpm: PositiveFloat | None = None
    """Tokens a minute, for the whole cluster. Learned from replies if absent."""
    max_concurrency: PositiveInt = 4096
    """A ceiling on calls in flight to each model. The job finds the level that it needs."""
    timeout: PositiveFloat = 300
    """Seconds allowed for one whole request."""
    max_outage: PositiveFloat = 60
    """Seconds of nothing but failures before the job stops with exit 3."""
    price: Price | None = None
    """The model's price. Taken from genai-prices if absent."""
    batch_model: Text | None = None
    """The deployment of the same model that `--batch` uses, on Azure. No part of the version."""
    batch_queue_tokens: PositiveInt | None = None
    """The Batch API's queued-token quota. Found from refusals if absent."""

    @property
    def has_authorization(self) -> bool:
        """Whether a header of its own takes the place of the key."""
        return "authorization" in map(str.lower, (*self.headers, *self.headers_env))

    @field_validator("base_url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must begin with http:// or https:// and name a host")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no user, password or query; a key goes in api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("params")
    @classmethod
    def _not_ours(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(_RESERVED_PARAMS & params.keys()):
            raise ValueError(f"judgelib sets {taken[0]!r} itself; remove it")
        return params

    @model_validator(mode="after")
    def _each_header_once(self) -> Self:
        names = [name.lower() for name in (*self.headers, *self.headers_env)]
        if len(set(names)) < len(names):
            raise ValueError("a header is named twice in `headers` and `headers_env`")
        if self.has_authorization and self.api_key_env:
            raise ValueError("`api_key_env` sets the Authorization header too; remove one of them")
        return self


class OwnEndpoint(Endpoint):
    """Some keys of an endpoint, to go over those of the common one."""

    base_url: Text = ""
    model: Text = ""

    def over(self, common: Endpoint | None) -> Endpoint:
        return Endpoint(**self.inherited(common), **self.model_dump(exclude_unset=True))

    def inherited(self, common: Endpoint | None) -> dict[str, Any]:
        if common is None:
            return {}
        is_elsewhere = self.base_url not in ("", common.base_url)
        is_another = is_elsewhere or self.model not in ("", common.model)
        dropped = _OF_THE_ADDRESS * is_elsewhere + _OF_THE_MODEL * is_another
        return common.model_dump(exclude={*dropped, *self.model_fields_set})
