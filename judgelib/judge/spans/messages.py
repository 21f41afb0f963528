"""The messages in a span's input or output, without the request or response around them."""

import re
from collections.abc import Iterator
from typing import Any

from judgelib.judge.json_text import decoded, unpacked
from judgelib.judge.parts import (
    CALL_TYPES,
    RESULT_ENDINGS,
    Fields,
    Line,
    is_filled,
    joined_text,
    other_keys,
)
from judgelib.judge.spans.span import field, is_given, plain_name
from judgelib.judge.spans.values import call_arguments, canonical, is_bookkeeping, only_prose
from judgelib.judge.transcript import SYSTEM_KEYS, Turn, as_message, responses_item, untied_turns

CONTEXT = "context"  # the role of text that a request holds beside its messages
_LISTS = ("messages", "contents", "choices", "candidates", "generations", "prompts")
_HOLDERS = (*_LISTS, "message", "input", "output", "content", "prompt", "completion", "text")
_REPEATS = ("text", "output_text")  # of what a response also has as a message
_OF_A_RESPONSE = re.compile(r"usage(metadata)?|(finish|stop)reason|generationinfo|llmoutput")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


def said_in(value: Any, role: str) -> list[Turn]:
    """What a model was given or gave. Whatever is no message is taken as spoken in this role."""
    return _as_turns(list(_messages(call_arguments(value), role)))


def take_messages(value: Any) -> tuple[list[Turn], Any]:
    """The messages that lie anywhere in a value, and the value without them."""
    found: list[Fields] = []

    def rest(value: Any) -> Any:
        value = unpacked(value)
        if message := _message(value):
            return found.append(message)
        if isinstance(value, dict):
            return {key: rest(inner) for key, inner in value.items() if key not in _repeats(value)}
        return [rest(inner) for inner in value] if isinstance(value, list) else value

    left = rest(call_arguments(value))
    return _as_turns(found), left


def holds_messages(value: Any) -> bool:
    value = unpacked(value)
    if isinstance(value, list):
        return any(map(holds_messages, value))
    return isinstance(value, dict) and (
        _message(value) is not None or any(holds_messages(value.get(key)) for key in _HOLDERS)
    )


def _messages(value: Any, role: str) -> Iterator[Fields]:
    inner = unpacked(value)
    if message := _message(inner):
        yield message
    elif isinstance(inner, list) and holds_messages(inner):
        for item in inner:
            yield from _messages(item, role)
    elif isinstance(inner, dict) and (key := _holder(inner, role)):
        yield from _opened(inner, key, role)
    elif is_given(value) and inner != [] and inner != {}:
        are_parts = isinstance(inner, list) and all(field(part, "type") for part in inner)
        yield _cleaned({"role": role, "content": inner if are_parts else decoded(value)})


def _holder(fields: Fields, role: str) -> str | None:
    """Where a request or response has what was said. None for an object that is itself speech."""
    keys = [key for key in _HOLDERS if is_filled(fields.get(key))]
    if key := next((key for key in keys if holds_messages(fields[key])), None):
        return key
    others = [key for key in fields if key not in keys[:1] and is_filled(fields[key])]
    if role == "user":
        is_around = all(is_bookkeeping(key) or key in SYSTEM_KEYS for key in others)
    else:  # a model may itself answer with an object that has a `text` and a `score`
        is_around = any(_OF_A_RESPONSE.fullmatch(plain_name(key)) for key in fields) or (
            not others and keys in (["choices"], ["generations"], ["candidates"])
        )
    return keys[0] if keys and is_around else None


def _opened(fields: Fields, key: str, role: str) -> Iterator[Fields]:
    rest = {k: v for k, v in fields.items() if k not in (key, *SYSTEM_KEYS, *_repeats(fields))}
    beside = only_prose(rest)
    if role == "user":
        for system in filter(is_filled, map(fields.get, SYSTEM_KEYS)):
            yield from _messages(field(system, "parts") or system, "system")
        yield from [{"role": CONTEXT, "content": beside}] if beside else []
    held = unpacked(fields[key])
    for item in held if key in _LISTS and isinstance(held, list) else [fields[key]]:
        for inner in item if isinstance(item, list) and key == "generations" else [item]:
            yield from _messages(inner, role)
    if beside and role != "user":
        yield {"role": role, "content": beside}


def _repeats(fields: Fields) -> tuple[str, ...]:
    return _REPEATS if "message" in fields or "output" in fields else ()


def _message(value: Any) -> Fields | None:
    if not isinstance(value, dict):
        return None
    if message := as_message(value):
        return _cleaned(message)
    if responses_item(value):
        return _cleaned_part(value)  # type: ignore[no-any-return]
    is_hosted_tool = str(value.get("type")).endswith("_call") and "status" in value
    return _cleaned({"role": "assistant", "content": [value]}) if is_hosted_tool else None


def _cleaned(message: Fields) -> Fields:
    extra = unpacked(message.get("additional_kwargs"))
    fields = extra if isinstance(extra, dict) else {}
    fields = fields | {k: v for k, v in message.items() if is_filled(v) or k not in fields}
    fields = {
        key: [_cleaned_part(part) for part in value]
        if key in ("content", "parts") and isinstance(value, list)
        else value
        for key, value in fields.items()
        if key == "tool_call_id" or not (_is_wrapping(key, value) or key == "additional_kwargs")
    }
    role = str(message["role"]).lower()
    # Langfuse logs the tools that a model was offered as messages.
    if role == "tool" and "tool_call_id" not in fields and field(fields.get("content"), "function"):
        return {"role": role, "content": None}
    return fields | {"role": _ROLES.get(role, role)}


def _cleaned_part(part: Any) -> Any:
    """A part of an unknown type may be a tool's data, whose ids and times are what it said."""
    if not isinstance(part, dict):
        return part
    kind = str(part.get("type"))
    if kind in CALL_TYPES or kind.endswith(RESULT_ENDINGS):
        kept: tuple[str, ...] = ("type", "id", "tool_call_id")
    elif kind.endswith(("text", "thinking", "reasoning", "refusal", "_call")):
        kept = ("type",)
    else:
        return other_keys(part, "thoughtSignature", "thought_signature")
    return {k: v for k, v in part.items() if k in kept or not _is_wrapping(k, v)}


def _is_wrapping(key: str, value: Any) -> bool:
    return is_bookkeeping(key) or (key == "status" and value in ("success", "completed"))


def _as_turns(messages: list[Fields]) -> list[Turn]:
    return [own for message in messages for turn in untied_turns(message) for own in _even(turn)]


def _even(turn: Turn) -> Iterator[Turn]:
    """One spelling for calls and results, with each result as a turn of its own."""
    lines = turn.lines
    is_result = bool(lines) and lines[0].kind == "result" and not lines[0].text
    if is_result and (lines[0].call_id or joined_text(lines)):
        lines = [lines[0]._replace(payload=joined_text(lines))]
    own = []
    for line in lines:
        if line.kind == "result" and line.payload is not None:
            yield Turn(
                "tool",
                turn.speaker if turn.role == "tool" else "tool",
                [line._replace(text=canonical(line.payload))],
            )
        elif line.tool:
            own.append(call_line(line.tool, line.payload, line.call_id))
        elif line.text.strip():
            own.append(line)
    if own:
        yield turn._replace(lines=own)


def call_line(tool: str, arguments: Any, call_id: str) -> Line:
    return Line(f"{tool}({canonical(arguments)})", "call", call_id, tool, arguments)
