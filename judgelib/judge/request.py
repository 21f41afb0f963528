"""Where a request goes, and its bytes. Live calls and batches both send what is built here."""

import os
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from judgelib.config.endpoint import Endpoint
from judgelib.config.headers import is_header_value
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, enclose
from judgelib.judge.providers import Provider, bills_cache_writes, find_provider

BYTES_PER_TOKEN = 4
JSON_HEADERS = {"Content-Type": "application/json", "Accept": "application/json"}
_OPENAI_HEADERS = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}


@dataclass(frozen=True)
class Connection:
    """Where calls go, with which key, and how long they may wait."""

    base_url: str
    provider: Provider
    timeout: float
    max_outage: float
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def from_config(cls, endpoint: Endpoint) -> Self:
        provider = find_provider(endpoint.provider, endpoint.base_url)
        # A server that the config does not tie to a key is never sent one.
        variable = key_variable(endpoint)
        key = os.environ.get(variable or "", "").strip()
        own = endpoint.headers | {n: _secret(n, v) for n, v in endpoint.headers_env.items()}
        taken = {name.lower() for name in own}
        needs_key = provider.key_variable and not endpoint.has_authorization
        if not key and needs_key and not _is_loopback(endpoint.base_url):
            raise InputError(f"{variable} is not set. Put the {provider.name} key in it.")
        if not is_header_value(key):
            raise InputError(f"{variable} holds characters that no key has.")
        headers = dict(JSON_HEADERS)
        if key:
            headers["Authorization"] = f"Bearer {key}"
        if provider.name == "openai":
            headers |= {h: os.environ[v] for v, h in _OPENAI_HEADERS.items() if v in os.environ}
        headers = {
            name: value for name, value in headers.items() if name.lower() not in taken
        } | own
        return cls(endpoint.base_url, provider, endpoint.timeout, endpoint.max_outage, headers)


def key_variable(endpoint: Endpoint) -> str | None:
    return endpoint.api_key_env or find_provider(endpoint.provider, endpoint.base_url).key_variable


def _secret(header: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if value and is_header_value(value):
        return value
    # What does not look like a variable's name may be the secret itself.
    name = variable if variable.isupper() else "its variable"
    fault = "holds a line break, or a character that is not ASCII" if value else "is not set"
    raise InputError(f"endpoint.headers_env.{header}: {name} {fault}. Put the value in it.")


class RequestBuilder:
    """Encodes all but the trace once, so that a row costs one string encoding."""

    def __init__(self, judge: Judge, provider: Provider, deployment: str | None = None) -> None:
        body: dict[str, Any] = {"model": deployment or judge.model} | provider.body
        system: Any = judge.prefix
        if provider.takes_cache_breakpoint and bills_cache_writes(judge.model):
            explicit = {"mode": "explicit"}
            body["prompt_cache_options"] = explicit
            system = [{"type": "text", "text": system, "prompt_cache_breakpoint": explicit}]
        if judge.response_format:
            body["response_format"] = judge.response_format
        body |= {provider.renamed.get(name, name): value for name, value in judge.params.items()}
        body["messages"] = [{"role": "system", "content": system}, {"role": "user", "content": 0}]
        self._head = msgspec.json.encode(body).removesuffix(b"0}]}")
        self._other_bytes = len(self._head) - len(judge.prefix.encode())
        self.settings = [name for name in body if name != "messages"]
        cap = body.get("max_completion_tokens") or body.get("max_tokens")
        self.output_cap: int = cap if isinstance(cap, int) and cap > 0 else 0
        self.choices: int = n if isinstance(n := body.get("n"), int) else 1

    def body(self, text: str) -> bytes:
        return b"".join((self._head, msgspec.json.encode(enclose(text)), b"}]}"))

    def prompt_tokens(self, body: bytes) -> float:
        """An estimate from the length of the messages, as providers make before they admit it."""
        return (len(body) - self._other_bytes) / BYTES_PER_TOKEN


def with_cap(body: bytes, field: str, output_tokens: int) -> bytes:
    """A request with an output cap that the budget calls for; as it is, for 0."""
    return b'%b,"%b":%d}' % (body[:-1], field.encode(), output_tokens) if output_tokens else body


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
