"""Giving each letter of a row a character of its own, by which to follow it through a template."""

import json
import re
from functools import cache
from typing import Any

from judgelib.cells.binary import PLACEHOLDER
from judgelib.judge.attachments import text_without_attachments
from judgelib.judge.json_text import JSON_STRING, may_be_json, unpacked

MOST_LETTERS = 200_000
_FIRST = 0x40000  # Unicode assigns nothing here
TRACED = re.compile(f"[{chr(_FIRST)}-{chr(_FIRST + MOST_LETTERS - 1)}]+")
# What these hold decides how a message is read.
_STRUCTURAL = re.compile(r"(?i)role|type|id|(tool_?)?(call|use)_?id|data|\w*signature")
_STRING = JSON_STRING.pattern
_KEY_AND_STRING = re.compile(rf"(?:({_STRING})\s*:\s*)?({_STRING})(?!\s*:)|{_STRING}")
_LITERAL = re.compile(r"""(['"])(.*?)\1""")


class TooManyLetters(Exception):
    """A row has more letters than can be told apart."""


class LetterTracer:
    """For one row. What the template's code quotes is left as it is, since it may look for that."""

    def __init__(self, code: str) -> None:
        quoted = {text for _, text in _LITERAL.findall(code) if re.search(r"\w", text)}
        self._quoted = re.compile(f"({'|'.join(map(re.escape, sorted(quoted))) or '(?!)'})")
        self._originals: list[str] = []

    def applied(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return type(value)({k: self.applied(inner, k) for k, inner in value.items()})
        if isinstance(value, list):
            return [self.applied(inner, key) for inner in value]
        if not isinstance(value, str) or _STRUCTURAL.fullmatch(key):
            return value
        if unpacked(value) is not value or (may_be_json(value) and JSON_STRING.fullmatch(value)):
            return _KEY_AND_STRING.sub(self._json_string, value)
        if PLACEHOLDER.fullmatch(value) or text_without_attachments(value) != value:
            return value
        pieces = self._quoted.split(value)
        pieces[::2] = [re.sub(r"\w+|[^\x00-\x7f\s]", self._word, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def reads_as(self, traced: str, text: str) -> bool:
        """Whether its own letters, put back, give the text, but for its case."""
        restored = traced.translate(dict(enumerate(self._originals, _FIRST)))
        return len(restored) == len(text) and restored.lower() == text.lower()

    def _json_string(self, found: re.Match[str]) -> str:
        if found[2] is None:
            return found[0]
        try:
            traced = self.applied(json.loads(found[2]), (found[1] or "")[1:-1])
        except ValueError:
            return found[0]
        return found[0].removesuffix(found[2]) + json.dumps(traced, ensure_ascii=False)

    def _word(self, found: re.Match[str]) -> str:
        start = len(self._originals)
        if start + len(found[0]) > MOST_LETTERS:
            raise TooManyLetters
        self._originals += found[0]
        return _palette()[start : len(self._originals)]


@cache
def _palette() -> str:
    return "".join(map(chr, range(_FIRST, _FIRST + MOST_LETTERS)))
