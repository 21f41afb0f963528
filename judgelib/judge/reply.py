"""From the body of a reply to a verdict, or to the reason that it holds none."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from judgelib.judge.answer import AnswerReader

# Raise it when replies would be read otherwise: stored ones are then read again.
PARSER_VERSION = 2


class Outcome(StrEnum):
    """How a row ended. Every row ends in exactly one of these."""

    JUDGED = "judged"
    # Known without a call.
    EMPTY = "empty"
    NO_ID = "no_id"
    UNREADABLE = "unreadable"
    FORGOTTEN = "forgotten"
    # About the row itself: stored, and tried again only with --retry-unjudged.
    REFUSED = "refused"
    FILTERED = "filtered"
    TOO_LONG = "too_long"
    TRUNCATED = "truncated"
    UNPARSABLE = "unparsable"
    REJECTED = "rejected"
    FUNCTION_ERROR = "function_error"
    # The provider's trouble: tried again by the next run.
    SERVER_ERROR = "server_error"
    TIMEOUT = "timeout"
    CONNECTION_ERROR = "connection_error"
    RATE_LIMITED = "rate_limited"
    OTHER_MODEL = "other_model"


UNSENT = frozenset({Outcome.EMPTY, Outcome.NO_ID, Outcome.UNREADABLE, Outcome.FORGOTTEN})
TRANSIENT = frozenset(
    {
        Outcome.SERVER_ERROR,
        Outcome.TIMEOUT,
        Outcome.CONNECTION_ERROR,
        Outcome.RATE_LIMITED,
        Outcome.OTHER_MODEL,
    }
)


class Verdict(NamedTuple):
    """How a row ended, with the judge's answer if it gave one."""

    outcome: str
    label: str | None = None
    confidence: float | None = None
    reasoning: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class _Message(msgspec.Struct, gc=False):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct, gc=False):
    message: _Message | None = None
    finish_reason: str | None = None
    native_finish_reason: str | None = None  # a gateway's upstream's
    error: Any = None


class _PromptDetails(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class Usage(msgspec.Struct, gc=False):
    """The tokens that a reply says it used."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Any = None  # in dollars, from gateways that state it


class Completion(msgspec.Struct, gc=False):
    """The fields that we read of a chat completion. One that failed may have no choices."""

    choices: list[_Choice] | None = None
    model: str | None = None
    usage: Usage | None = None
    system_fingerprint: str | None = None
    service_tier: str | None = None
    error: Any = None

    @property
    def stated_error(self) -> Any:
        return self.error or (self.choices[0].error if self.choices else None)


_decode_completion = msgspec.json.Decoder(Completion, strict=False).decode

_JUDGED = Outcome.JUDGED.value  # an enum is slow to reach, and to turn into Arrow
_MID_SENTENCE = re.compile(r"\w+,? \w+ \w+ ?\Z")
_FINISHED = {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "tool_calls"}
_CUT_SHORT = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_FILTERED = re.compile(r"filter|safety|recitation|blocklist|prohibited|spii|guardrail|sensitive")
_FAILED = re.compile(r"error|abort|insufficient|cancel|time_?out|fail|overload|interrupt")


def decode_completion(body: bytes) -> Completion | None:
    """None if the body is no chat completion at all, such as a proxy's error page."""
    try:
        completion = _decode_completion(body)
    except ValueError, RecursionError:
        return None
    return completion if completion.choices or completion.usage or completion.error else None


class ReplyParser:
    """Reads a completion's verdict: `server_error` if it broke off, whatever text it holds."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._reader = AnswerReader(labels)

    def parse(self, completion: Completion) -> Verdict:
        choice = completion.choices[0] if completion.choices else _Choice()
        message, usage = choice.message or _Message(), completion.usage or Usage()
        content, reader = message.content or "", self._reader
        if not isinstance(content, str):
            said = (part for part in content if part.get("type") not in ("thinking", "reasoning"))
            content = "".join(str(part.get("text") or "") for part in said)
        source = completion.model, usage.prompt_tokens, usage.completion_tokens
        finish = (choice.finish_reason or "").lower()
        if choice.native_finish_reason and _FAILED.search(choice.native_finish_reason.lower()):
            finish = "error"
        # Where a server does not say how a reply ended, prose that stops in mid-sentence broke off.
        is_finished = finish in _FINISHED if finish else not _MID_SENTENCE.search(content[-200:])

        if completion.error or choice.error or (not is_finished and _FAILED.search(finish)):
            return Verdict(Outcome.SERVER_ERROR, None, None, None, *source)
        if not is_finished and _FILTERED.search(finish):
            outcome = Outcome.FILTERED
        elif message.refusal or finish == "refusal":
            outcome = Outcome.REFUSED
        elif answer := reader.read_object(content) or (is_finished and reader.read_prose(content)):
            return Verdict(_JUDGED, answer.label, answer.confidence, answer.reasoning, *source)
        elif finish in _CUT_SHORT:
            outcome = Outcome.TRUNCATED
        else:
            is_whole = is_finished and content.strip()
            outcome = Outcome.UNPARSABLE if is_whole else Outcome.SERVER_ERROR
        return Verdict(outcome, None, None, message.refusal or content or None, *source)
