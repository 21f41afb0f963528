"""Finding files that a trace holds as base64, and putting a placeholder where each was."""

import ast
import base64
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from judgelib.cells.binary import is_binary, media_type, placeholder

DATA_URL_MARK = ";base64,"
# The fewest characters of base64 that count as a file.
_MIN_NAMED = 64  # in a data URL, or under a key such as `data`
_MIN_ALONE = 256  # as a whole value, with nothing to say what it is
MIN_IN_TEXT = 1024  # as a stretch of a longer text
_MOST_ENCODED_TEXT = 10_000

_DIGIT = "[A-Za-z0-9+/_-]"
# On one line, where JSON may have escaped the slashes, or wrapped as in an email.
_LAST_LINE = rf"{_DIGIT}{{1,76}}(?==)|(?:{_DIGIT}{{4}})++(?![\w .,?!])"
_PAYLOAD = rf"(?:(?:{_DIGIT}{{60,76}}\r?\n){{2,}}+(?:{_LAST_LINE})?|(?:{_DIGIT}++|\\/)++)={{0,2}}"
_DATA_URL = re.compile(rf"data:([\w.+/\\-]{{0,100}})(?:;[^;,]{{1,200}}){{0,4}};base64,({_PAYLOAD})")
_ALONE = re.compile(rf"(?:{_DIGIT}{{60,}}+\r?\n)*+{_DIGIT}*+={{0,2}}\s?\s?")
_STRETCH = re.compile(rf"(?<!{_DIGIT})(?={_DIGIT}{{8}}){_PAYLOAD}")
_SAMPLED_STRETCH = re.compile(rf"(?<![!-~\r\n])[!-~\r\n]{{{MIN_IN_TEXT // 16}}}")
_CHANGE_OF_CASE = re.compile("[A-Z][a-z]")
_URL_SAFE = str.maketrans("-_", "+/", "\\\r\n\t =")
_WORDS_AS_X = bytes(ord(" " if code > 127 or chr(code) in ' "' else "x") for code in range(256))

_PAYLOAD_KEY = re.compile(
    r"data|bytes|blob|content|file_?data|.*(b64|base64).*"
    r"|(thought_?)?signature|(encrypted|redacted)_?\w+",
    re.IGNORECASE,
)
_PAYLOAD_WORDS = ('data"', 'bytes"', 'blob"', "b64", "base64")
_MEDIA_TYPE_KEYS = ("media_type", "mediaType", "mime_type", "mimeType")
_MEDIA_TYPES = ("base64", "blob", "image", "audio", "file", "input_file", "redacted_thinking")
_MEDIA_HOLDERS = ("input_audio", "inline_data", "inlineData")
_LIKELY_MEDIA_HOLDERS = ("source", "audio", "file")  # any JSON has these, with a word for `data`


def text_without_attachments(text: str) -> str:
    if DATA_URL_MARK in text:
        text = _DATA_URL.sub(_data_url, text)
    if len(text) < _MIN_ALONE:
        return text
    if _ALONE.fullmatch(text) and _is_file(text):
        return placeholder(_decode(text))
    if text[0] == "\ufffd" and is_binary(text):  # an image that was stored as if it were text
        return placeholder(text.encode(errors="replace"))
    # Looking at every 16th character first spares prose a slow search.
    if len(text) >= MIN_IN_TEXT and _SAMPLED_STRETCH.search(text[::16]):
        return _STRETCH.sub(_stretch, text)
    return text


def without_attachments(value: Any, holder: str = "") -> Any:
    """A structure without the payloads that its keys announce, however short they are."""
    if isinstance(value, (list, tuple)):
        return [without_attachments(inner, holder) for inner in value]
    if not isinstance(value, dict):
        return value
    cleaned = type(value)(value)
    for key, inner in value.items():
        if _may_name_payload(key) and (data := _payload(value, holder, key, inner)):
            cleaned[key] = placeholder(data)
        elif isinstance(inner, (dict, list, tuple)):
            cleaned[key] = without_attachments(inner, key)
    return cleaned


def may_hold_attachment(json_text: str) -> bool:
    """False for most JSON without escapes, which then need not be parsed."""
    lower = json_text.lower()
    has_long_word = b"x" * _MIN_NAMED in json_text.encode(errors="replace").translate(_WORDS_AS_X)
    return has_long_word or any(map(lower.__contains__, _PAYLOAD_WORDS))


@lru_cache(maxsize=1024)
def _may_name_payload(key: str) -> bool:
    return _PAYLOAD_KEY.fullmatch(key) is not None


def _payload(owner: dict[str, Any], holder: str, key: str, value: Any) -> bytes | None:
    kind = owner.get("type")
    if (key == "content" and kind != "blob") or not isinstance(value, str | list):
        return None
    is_media = kind != "text" and (
        kind in _MEDIA_TYPES
        or holder in _MEDIA_HOLDERS
        or (holder in _LIKELY_MEDIA_HOLDERS and len(value) >= _MIN_NAMED)
        or any(map(owner.get, _MEDIA_TYPE_KEYS))
    )
    with suppress(ValueError, TypeError, SyntaxError):
        if isinstance(value, list):  # as JavaScript logs bytes
            return bytes(value) if kind == "Buffer" or media_type(bytes(value[:16])) else None
        if value.startswith(("b'", 'b"')):  # as Python does
            return bytes(ast.literal_eval(value))
        is_whole = is_media and _ALONE.fullmatch(value) and len("".join(value.split())) % 4 == 0
        if is_whole or (len(value) >= _MIN_NAMED and _is_mixed_base64(value)):
            return _decode(value)
    return None


def _data_url(found: re.Match[str]) -> str:
    if len(found[2]) < _MIN_NAMED and found[0] != found.string:
        return found[0]
    return placeholder(_decode(found[2]), found[1].replace("\\", ""))


def _stretch(found: re.Match[str]) -> str:
    is_file = len(found[0]) >= MIN_IN_TEXT and _is_file(found[0].replace("\\", ""))
    return placeholder(_decode(found[0])) if is_file else found[0]


def _is_file(text: str) -> bool:
    """A little text that someone has encoded is part of what they said."""
    if not _is_mixed_base64(text) and not media_type(_decode(text[:24])):
        return False
    return len(text) > _MOST_ENCODED_TEXT or is_binary(_decode(text).decode(errors="replace"))


def _is_mixed_base64(text: str) -> bool:
    """Unlike a long number, a hash, a gene, a path or a key held down."""
    if not _ALONE.fullmatch(text):
        return False
    sample = text[:1024] + text[len(text) // 2 :][:1024]
    capitals, changes = sum(map(str.isupper, sample)), len(_CHANGE_OF_CASE.findall(sample))
    return capitals > len(sample) / 5 and changes > len(sample) / 25


def _decode(text: str) -> bytes:
    digits = text.strip().translate(_URL_SAFE)
    return base64.b64decode(f"{digits[:-1] if len(digits) % 4 == 1 else digits}==")
