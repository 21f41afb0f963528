"""The turns of a conversation, from the messages of any provider or framework."""

from collections.abc import Iterator
from itertools import groupby
from operator import countOf
from typing import Any, NamedTuple

from judgelib.judge.attachments import without_attachments
from judgelib.judge.json_text import decoded, unpacked
from judgelib.judge.parts import (
    CALL_TYPES,
    RESULT_ENDINGS,
    Fields,
    Line,
    call_lines,
    content_lines,
    first_filled,
    is_filled,
    joined_text,
    may_hold_parts,
    other_fields,
    other_keys,
    part_lines,
)

_SPEECH_KEYS = ("content", "parts", "tool_calls", "function_call", "refusal", "audio")
_TOOL_ROLES = ("tool", "function")
_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    **{role: role for role in ("system", "tool", "function", "chat")},
}
# The fields of a request or response, around its messages.
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_MESSAGE_KEYS = ("messages", "contents", "message", "content")
_ASKING_KEYS = ("input", "query", "question")
_REPLY_WORDS = ("output", "response", "choices", "candidates", "completion", "answer", "reply")


class Turn(NamedTuple):
    """One message. Without a role, it holds fields that were logged beside the messages."""

    role: str
    speaker: str
    lines: list[Line]


def read_turns(value: Any) -> list[Turn]:
    """The conversation in a message, a list of them, or a request or response; [] if none."""
    return tie_results(untied_turns(value))


def transcript(value: Any) -> str:
    """The same as one text; "" if there is no conversation."""
    value = unpacked(value)
    if isinstance(value, list) and all(map(_is_plain, value)):  # as most are, so save the time
        return "\n\n".join([f"{turn['role']}: {decoded(turn['content'])}" for turn in value])
    return as_text(read_turns(value))


def as_text(turns: list[Turn]) -> str:
    said = [(speaker, joined_text(lines)) for _, speaker, lines in turns]
    return "\n\n".join([f"{speaker}: {text}" if speaker else text for speaker, text in said])


def without_system_prompt(text: str) -> str:
    """For an excerpt of a transcript: that prompt tells no trace from another."""
    before, user, after = text.partition("user: ")
    start, system, _ = before.partition("system: ")
    return start + user + after if system and user else text


def _is_plain(message: Any) -> bool:
    """Whether this is a message with a role, a text and nothing else."""
    return (
        isinstance(message, dict)
        and isinstance(text := message.get("content"), str)
        and isinstance(role := message.get("role"), str)
        and role != ""
        and role not in _TOOL_ROLES
        and (len(message) == 2 or len(message) - countOf(message.values(), None) == 2)
        and not may_hold_parts(text)
    )


def untied_turns(value: Any) -> list[Turn]:
    """With calls and results not yet written out, which `tie_results` does."""
    if _is_plain(value):
        return [Turn(value["role"], value["role"], [Line(decoded(value["content"]))])]
    value = unpacked(value)
    if isinstance(value, dict):
        turn = _message(value) or responses_item(value)
        return [turn] if turn else _wrapper(value)
    if not isinstance(value, list) or not any(found := list(map(untied_turns, value))):
        return []
    return [
        turn
        for item, turns in zip(value, found, strict=True)
        if turns or is_filled(item)
        for turn in turns or [Turn("", "", part_lines(without_attachments(item)))]
    ]


def as_message(fields: Fields) -> Fields | None:
    """The fields with a role among them, if they are a message."""
    if not fields.get("role"):
        fields = _from_langchain(fields) or _from_gemini(fields) or fields
    return fields if fields.get("role") and not fields.keys().isdisjoint(_SPEECH_KEYS) else None


def _message(given: Fields) -> Turn | None:
    if not (fields := as_message(given)):
        return None
    role = str(fields["role"])
    fields = without_attachments({key: value for key, value in fields.items() if value is not None})
    lines = content_lines(fields.get("content"))
    if parts := fields.get("parts"):
        lines += content_lines(unpacked(parts))
    is_result = role in _TOOL_ROLES and not any(line.kind == "result" for line in lines)
    if is_result or fields.get("tool_call_id"):
        lines.insert(0, Line("", "result", str(fields.get("tool_call_id") or "")))
    calls = unpacked(fields.get("tool_calls"))
    for call in [*(calls if isinstance(calls, list) else [calls]), fields.get("function_call")]:
        lines += call_lines(call) if call else []
    shown = ("role", "name", "content", "parts", "tool_calls", "function_call", "tool_call_id")
    speaker = f"{role} ({fields['name']})" if fields.get("name") else role
    return Turn(role, speaker, lines + other_fields(fields, shown))


def _from_langchain(fields: Fields) -> Fields | None:
    """A message as `dumpd`, `messages_to_dict` or `model_dump` writes it, with a role."""
    kind = fields.get("type")
    holder = "kwargs" if kind == "constructor" else "data"
    if kind == "constructor" and isinstance(path := fields.get("id"), list) and path:
        kind = path[-1]
    if not isinstance(kind, str):
        return None
    role = _LANGCHAIN_ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower())
    if role and isinstance(inner := fields.get(holder), dict) and "content" in inner:
        fields = other_keys(fields, holder, "lc") | inner
    if not role or "content" not in fields:
        return None
    return other_keys(fields, "type", "id") | {"role": fields.get("role") or role}


def _from_gemini(fields: Fields) -> Fields | None:
    """Gemini takes a message without a role to be the user's."""
    parts = fields.get("parts")
    if not isinstance(parts, list) or is_filled(other_keys(fields, "parts")):
        return None
    has_text = any(isinstance(part, dict) and "text" in part for part in parts)
    return fields | {"role": "user"} if has_text else None


def responses_item(fields: Fields) -> Turn | None:
    """OpenAI's Responses API lists calls, results and reasoning beside the messages."""
    kind = fields.get("type")
    if not isinstance(kind, str):
        return None
    if fields.get("call_id") and kind.endswith(RESULT_ENDINGS):
        return Turn("tool", "tool", part_lines(without_attachments(fields)))
    if (fields.get("call_id") and kind in CALL_TYPES) or (
        kind == "reasoning" and "summary" in fields
    ):
        return Turn("assistant", "assistant", part_lines(without_attachments(fields)))
    return None


def _wrapper(fields: Fields) -> list[Turn]:
    found = {key: untied_turns(value) for key, value in fields.items()}
    if not any(found.values()):
        return []

    def place(key: str) -> tuple[int, str]:
        """Parquet and JSON order fields in any way, so put them in the order of events."""
        if any(word in key.lower() for word in _REPLY_WORDS):
            return 3, key
        return 1 if key in SYSTEM_KEYS else 2 if found[key] or key in _ASKING_KEYS else 0, key

    turns: list[Turn] = []
    fields = without_attachments(fields)
    for key in sorted(fields, key=place):
        if key in SYSTEM_KEYS and is_filled(fields[key]):
            turns.append(_system(fields[key]))
        elif key == "input" and not found[key] and isinstance(fields[key], str) and fields[key]:
            turns.append(Turn("user", "user", content_lines(fields[key])))
        elif found[key]:
            turns += [] if key in _MESSAGE_KEYS else [Turn("", "", [Line(f"[{key}]")])]
            turns += found[key]
        elif lines := other_fields({key: fields[key]}, ()):
            turns.append(Turn("", "", lines))
    return list(_joined(turns))


def _system(value: Any) -> Turn:
    if isinstance(value, dict) and (key := first_filled(value, ("parts", "content"))):
        lines = content_lines(value[key]) + other_fields(value, (key, "role"))
        return Turn("system", "system", lines)
    return Turn("system", "system", content_lines(value))


def _joined(turns: list[Turn]) -> Iterator[Turn]:
    """With neighbouring fields in one turn."""
    for is_message, group in groupby(turns, lambda turn: bool(turn.role)):
        run = list(group)
        yield from run if is_message else [Turn("", "", [x for turn in run for x in turn.lines])]


def tie_results(turns: list[Turn]) -> list[Turn]:
    """Write out calls and results, with their ids unless order alone ties one to the other."""
    steps = [line for turn in turns for line in turn.lines if line.kind != "text"]
    if not steps:
        return turns
    needs_id = [len(steps) > 1] * len(steps)
    for n, step in enumerate(steps):
        if step.kind == "call" and (n == 0 or steps[n - 1].kind == "result"):
            if n + 1 == len(steps):
                needs_id[n] = False
            elif steps[n + 1].kind == "result" and steps[n + 1].call_id in (step.call_id, ""):
                needs_id[n] = needs_id[n + 1] = False
            elif steps[n + 1].kind == "result" and not step.call_id:
                needs_id[n + 1] = False
    is_needed = iter(needs_id)
    for turn in turns:
        for n, line in enumerate(turn.lines):
            if line.kind != "text":
                turn.lines[n] = _written(line, line.call_id if next(is_needed) else "")
    return turns


def _written(step: Line, call_id: str) -> Line:
    if step.kind == "call":
        text = f"[calls {step.text} with id {call_id}]" if call_id else f"[calls {step.text}]"
    else:
        text = f"[answers call {call_id}] {step.text}".rstrip() if call_id else step.text
    return Line(text, step.kind)
