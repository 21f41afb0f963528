import json

import openai
import polars as pl
import pytest

from judgelib.alignment.judges import current_judge
from judgelib.config.endpoint import Endpoint
from judgelib.errors import InputError
from judgelib.judge.failures import Remedy, classify
from judgelib.judge.price import find_price
from judgelib.judge.prompt import Judge, enclose
from judgelib.judge.providers import PROVIDERS, find_provider, is_floating_alias
from judgelib.judge.request import Connection, RequestBuilder


def body(provider, model="m", **params):
    judge = Judge("r", "{{ t }}", ("pass", "fail"), model, params)
    return json.loads(RequestBuilder(judge, PROVIDERS[provider]).body("x"))


def test_our_request_means_the_same_as_the_sdks(project, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, name.lower())
    project.set(endpoint__provider="openai", endpoint__params={"temperature": 0})
    text = 'é "\n 中'
    project.write_logs(project.rows(1).with_columns(text=pl.lit(text)))
    project.run("--uncalibrated", code=4)
    judge = current_judge(project.config, "good")
    openai.OpenAI(base_url=server.url).chat.completions.create(
        model=judge.model,
        messages=[
            {"role": "system", "content": judge.prefix},
            {"role": "user", "content": enclose(text)},
        ],
        response_format=judge.response_format,
        temperature=0,
        store=False,
    )
    ours, theirs = server.requests
    assert (ours.method, ours.path, ours.json) == (theirs.method, theirs.path, theirs.json)
    for header in b"authorization content-type accept openai-organization openai-project".split():
        assert ours.headers[header] == theirs.headers[header]


def test_a_minimal_config_sends_nothing_unasked():
    assert set(body("generic")) == {"model", "messages", "response_format"}


def test_the_reply_schema_puts_reasoning_first():
    schema = body("generic")["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == ["reasoning", "label", "confidence"]


def test_each_providers_quirks_are_applied():
    assert body("openai")["store"] is False
    assert body("ollama", max_completion_tokens=9)["max_tokens"] == 9
    assert "prompt_cache_options" not in body("openai", "gpt-5.4")
    explicit = body("openai", "gpt-6")
    assert explicit["messages"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://x.openai.azure.com/openai/v1", "azure"),
        ("https://api.anthropic.com/v1", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://api.openai.com.example/v1", "generic"),
    ],
)
def test_the_provider_follows_from_the_address(url, name):
    assert find_provider(None, url).name == name


def test_a_key_goes_only_where_the_config_ties_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    connection = Connection.from_config(Endpoint(base_url="https://gateway.example", model="m"))
    assert "Authorization" not in connection.headers
    hosted = Endpoint(base_url="https://api.openai.com/v1", model="m")
    assert "secret" not in repr(Connection.from_config(hosted))
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(InputError, match="OPENAI_API_KEY is not set"):
        Connection.from_config(hosted)


def test_prices_come_from_the_library_or_not_at_all():
    price = find_price(Endpoint(base_url="https://api.openai.com/v1", model="gpt-4.1"))
    assert 0 < price.cache_read < price.input < price.output
    assert find_price(Endpoint(base_url="https://api.openai.com/v1", model="no-such")) is None


def test_a_dated_model_is_no_floating_alias():
    assert is_floating_alias("gpt-4.1")
    assert not is_floating_alias("gpt-4.1-2025-04-14")


@pytest.mark.parametrize(
    ("status", "text", "remedy", "outcome"),
    [
        (429, "rate_limit_exceeded", Remedy.SLOW_DOWN, "rate_limited"),
        (429, "insufficient_quota", Remedy.WAIT_FOR_QUOTA, "rate_limited"),
        (429, "Request too large for the model", Remedy.POSTPONE, "rate_limited"),
        (400, "Your credit balance is too low", Remedy.WAIT_FOR_QUOTA, "rate_limited"),
        (400, "prompt is too long: 250000 tokens", Remedy.GIVE_UP, "too_long"),
        (400, "exceed_context_size_error", Remedy.GIVE_UP, "too_long"),
        (400, "cyber_policy", Remedy.GIVE_UP, "filtered"),
        (400, "API key not valid", Remedy.STOP, "rejected"),
        (529, "overloaded", Remedy.RETRY, "server_error"),
        (307, "", Remedy.STOP, "rejected"),
    ],
)
def test_each_kind_of_error_has_its_remedy(status, text, remedy, outcome):
    failure = classify(status, text.encode(), {}, [])
    assert (failure.remedy, failure.outcome) == (remedy, outcome)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "2"}, 2),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
    ],
)
def test_retry_after_is_read_in_all_its_forms(headers, seconds):
    assert classify(429, b"", headers, []).retry_after == seconds
