"""The parts of a chat message, in any provider's form, as the lines of a transcript."""

from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from judgelib.cells.binary import PLACEHOLDER
from judgelib.judge.attachments import without_attachments
from judgelib.judge.json_text import decoded, unpacked

Fields = dict[str, Any]

_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "id")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_RESULT_KEYS = ("content", "output", "response", "result")
_TEXT_KEYS = ("text", "content", "thinking", "reasoning", "refusal", "summary")
_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
CALL_TYPES = (
    "function_call",
    "custom_tool_call",
    "tool_call",
    "tool_use",
    "server_tool_use",
    "mcp_tool_use",
    "server_tool_call",
)
RESULT_ENDINGS = ("tool_result", "_call_output", "tool_call_response")
_MEDIA_TYPES = (
    *("image", "image_url", "input_image", "audio", "input_audio", "video", "video_url"),
    *("file", "input_file", "document", "blob", "uri"),
)
# Gemini and Bedrock give a part no type: its one filled key says what it is.
_CALL_KEYS = ("functionCall", "function_call", "toolUse")
_RESPONSE_KEYS = ("functionResponse", "function_response", "toolResult")
_MEDIA_KEYS = ("inlineData", "inline_data", "fileData", "file_data", *_MEDIA_TYPES)
_KEYED_PARTS = ("text", "reasoningContent", *_CALL_KEYS, *_RESPONSE_KEYS, *_MEDIA_KEYS)
_SELF_EXPLAINING_KEYS = (
    *("media_type", "mime_type", "mimeType", "format", "modality", "filename", "name"),
    *("url", "image_url", "uri", "fileUri", "file_uri"),
)


class Line(NamedTuple):
    """Some words, a tool call or a tool's result. `call_id` ties the last two together."""

    text: str
    kind: Literal["text", "call", "result"] = "text"
    call_id: str = ""
    tool: str = ""
    payload: Any = None  # the arguments or the result, where `text` has words around them


def joined_text(lines: list[Line]) -> str:
    return "\n".join([line.text for line in lines if line.text])


def is_filled(value: Any) -> bool:
    """A Parquet struct has all the fields of its schema, and the unused ones are null or ""."""
    if isinstance(value, dict):
        return any(map(is_filled, value.values())) or [] in value.values()
    return value is not None and value not in ("", [])


def first_filled(fields: Fields, keys: Collection[str]) -> str:
    for key in keys:
        if key in fields and is_filled(fields[key]):
            return key
    return ""


def _first_given(fields: Fields, keys: Collection[str]) -> str:
    """A tool's arguments or result say something even if all of their values are empty."""
    return first_filled(fields, keys) or next((key for key in keys if fields.get(key)), "")


def other_fields(fields: Fields, shown: Collection[str]) -> list[Line]:
    """Fields that we do not know may still be what the rubric asks about."""
    return [
        Line(f"[{key}: {decoded(value)}]")
        for key, value in fields.items()
        if key not in shown and is_filled(value)
    ]


def may_hold_parts(text: str) -> bool:
    """A column has one type, so loggers often write a list of parts as JSON among plain texts."""
    return '"type"' in text and text.lstrip().startswith(("[", '"'))


def content_lines(content: Any) -> list[Line]:
    parts = unpacked(content) if isinstance(content, str) and may_hold_parts(content) else None
    if isinstance(parts, list) and all(map(_is_known_part, parts)):
        content = without_attachments(parts)
    if not isinstance(content, list):
        return [] if content is None else [Line(decoded(content))]
    return [line for part in content for line in part_lines(part)]


def _is_known_part(part: Any) -> bool:
    kind = str(part.get("type")) if isinstance(part, dict) else ""
    if kind in (*_TEXT_TYPES, "thinking"):
        return bool(first_filled(part, _TEXT_KEYS))
    return kind in (*CALL_TYPES, "image", "image_url") or kind.endswith(RESULT_ENDINGS)


def part_lines(part: Any) -> list[Line]:
    if not isinstance(part, dict):
        return [Line(decoded(part))]
    kind = part.get("type")
    if not kind or not isinstance(kind, str):
        return _untyped(part)
    if kind in CALL_TYPES:
        return call_lines(part)
    if kind.endswith(RESULT_ENDINGS):
        return _result(part)
    if kind in _MEDIA_TYPES:
        return _media(kind, part)
    key = first_filled(part, _TEXT_KEYS)
    text = joined_text(content_lines(part.get(key)))
    rest = other_fields(part, ("type", "cache_control", key))
    if kind in _TEXT_TYPES:
        return [Line(text), *rest]
    inside = joined_text([Line(text), *rest])
    return [Line(f"[{kind}: {inside}]" if inside else f"[{kind}]")]


def call_lines(call: Any) -> list[Line]:
    call = unpacked(call)
    if not isinstance(call, dict):
        return [Line(decoded(call), "call")] if is_filled(call) else []
    holder = first_filled(call, ("function", "custom"))
    function = call[holder] if isinstance(call.get(holder), dict) else call
    call_id = _call_id(call)
    if not function.get("name"):
        return [Line(decoded(call), "call", call_id)] if is_filled(call) else []
    key = _first_given(function, _ARGUMENT_KEYS)
    shown = ("name", key, "type", "index", "cache_control", *_ID_KEYS)
    rest = other_fields(function, shown)
    rest += other_fields(call, (holder, *shown)) if function is not call else []
    name, arguments = str(function["name"]), function.get(key)
    return [Line(f"{name}({decoded(arguments)})", "call", call_id, name, arguments), *rest]


def _call_id(fields: Fields) -> str:
    return str(fields.get(first_filled(fields, _ID_KEYS), ""))


def _result(fields: Fields) -> list[Line]:
    key = _first_given(fields, _RESULT_KEYS)
    lines = content_lines(fields.get(key))
    shown = (key, "type", "name", "cache_control", *_ID_KEYS)
    lines += other_fields(fields, shown if fields.get("is_error") else (*shown, "is_error"))
    text = joined_text(lines)
    name = str(fields.get("name") or "")
    source = f" from {name}" if name else ""
    return [Line(f"[tool result{source}: {text}]", "result", _call_id(fields), name, text)]


def _untyped(part: Fields) -> list[Line]:
    if not any(key in part for key in _KEYED_PARTS):
        return [Line(decoded(part))]
    lines, shown = [], ["thought", "cache_control"]
    for key, value in part.items():
        fields = value if isinstance(value, dict) else {}
        if key == "text":
            text = decoded(value)
            lines.append(Line(f"[reasoning: {text}]" if part.get("thought") else text))
        elif key == "reasoningContent" and isinstance(fields.get("reasoningText"), dict):
            reasoning = fields["reasoningText"] | other_keys(fields, "reasoningText")
            lines += part_lines(reasoning | {"type": "reasoning"}) if is_filled(reasoning) else []
        elif key in _CALL_KEYS and fields.get("name"):
            lines += call_lines(fields)
        elif key in _RESPONSE_KEYS and (fields.get("name") or _call_id(fields)):
            lines += _result(fields)
        elif key in _MEDIA_KEYS and is_filled(fields):
            lines += _media(key if key in _MEDIA_TYPES else "file", fields)
        else:
            continue
        shown.append(key)
    return lines + other_fields(part, shown)


def other_keys(fields: Fields, *keys: str) -> Fields:
    return {key: value for key, value in fields.items() if key not in keys}


def _media(kind: str, fields: Fields) -> list[Line]:
    facts = ", ".join(dict.fromkeys(_facts(other_keys(fields, "type", "cache_control"))))
    return [Line(f"[{kind}: {facts}]" if facts else f"[{kind}]")]


def _facts(fields: Fields) -> Iterator[str]:
    """All that is known of an attachment, however its provider nests it."""
    for key, value in sorted(fields.items()):
        if isinstance(value, dict) and key != "citations":
            yield from _facts(other_keys(value, "type"))
        elif is_filled(value):
            text = decoded(value)
            if found := PLACEHOLDER.fullmatch(text):
                yield from found[1].split(", ")
            else:
                yield text if key in _SELF_EXPLAINING_KEYS else f"{key}: {text}"
