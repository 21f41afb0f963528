"""Guessing which columns hold the conversation, from their names and some of their values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from judgelib.cells.binary import PLACEHOLDER
from judgelib.judge.json_text import decoded, unpacked
from judgelib.judge.transcript import read_turns

_ASKING = "question|prompt|input|query|instruction|request|req|utterance|problem|q"
_ANSWERING = (
    "answer|response|resp|output|completion|reply|replies|generation|generated|prediction|result"
    "|solution|summary|translation|a"
)
_SPEECH = f"{_ASKING}|{_ANSWERING}|message|msg|text|content|context|transcript|conversation|body"
_MACHINES = "assistant|ai|bot|chatbot|gpt|llm"
_PEOPLE = "user|human|customer|client|agent|system"  # these as often hold a name as what was said
# As the last word of a name, these say that the column is about the text, and is not the text.
_IDS = "id|uuid|guid|hash|sha|digest|key|fingerprint"
_FACTS = (
    "type|kind|format|version|name|role|status|code|lang|language|locale|model|mode|source|url|uri"
    "|path|email|ip|token|count|length|len|size|cost|ms|time|at|reason|category|channel"
)
_FACTS_OR_TEXTS = "code|source|email"  # as in `status_code`, but also in `generated_code`
# A judge that is shown these would be copying, not judging.
_VERDICTS = r"label\w*|judge\w*|reward|score\w*|rating|verdict|feedback|annotat\w+|grade\w*"
_ID_VALUE = re.compile(r"[\w.:/@+=-]*(\d|[_@])[\w.:/@+=-]*", re.ASCII)
_LONG_ID_VALUE = re.compile(r"(\w+[_-])?(?=.*[a-fA-F])(?=.*\d)[0-9a-fA-F-]{16,}")
_PROSE = re.compile(r"\S\s+\S|[^\x00-\u024f]")  # several words, or a script without spaces


def is_verdict(name: str) -> bool:
    return _has(_VERDICTS, _words(name)) or (
        "human" in _words(name) and not _has(f"human|{_SPEECH}|turn|said|says", _words(name)[-1:])
    )


def is_speech(name: str) -> bool:
    return _has(_SPEECH, _words(name)[-1:])


def trace_columns(columns: Mapping[str, Sequence[Any]]) -> list[str]:
    """Those to show a judge, with what was asked before what was answered."""
    texts = {
        name: [text for value in values for text in _texts(value)]
        for name, values in columns.items()
        if not _has(_IDS, _words(name)[-1:])
    }
    chosen = [name for name in texts if _is_trace(name, columns[name], texts[name])]
    if not chosen and any(texts.values()):
        return [max(texts, key=lambda name: sum(map(len, texts[name])))]
    return sorted(chosen, key=lambda name: (_is_answer(_words(name)), "system" not in _words(name)))


def _is_trace(name: str, values: Sequence[Any], texts: Sequence[str]) -> bool:
    words, filled = _words(name), [value for value in values if value is not None]
    if any(map(read_turns, filled)):
        return True
    if not texts:  # numbers, attachments, or nothing yet
        are_numbers = all(isinstance(value, int | float) for value in filled)
        return are_numbers and is_speech(name) and len(words) == 1
    if _share(_LONG_ID_VALUE, texts) > 0.9 or words[-2:] == ["user", "agent"]:
        return False
    are_ids = _share(_ID_VALUE, texts) > 0.9
    may_be_text = _has(_FACTS_OR_TEXTS, words[-1:]) and _is_varied(texts) and not are_ids
    is_fact = _has(_FACTS, words[-1:]) and not may_be_text
    if _has(_SPEECH, words) and not is_fact:
        is_nested = any(isinstance(unpacked(value), dict | list) for value in filled)
        is_named_so = is_speech(name) and not ("context" in words and is_nested)
        return is_named_so or not are_ids
    if _has(_MACHINES, words[-1:]):
        return not are_ids
    prose = [text for text in texts if _PROSE.search(text)]
    if sum(map(len, prose)) > 60 * len(values):
        return True
    if is_fact or len(prose) < len(filled) / 4:
        return False
    are_sentences = sum(len(t.split()) > 2 or not t.isascii() for t in prose) > len(prose) / 2
    return _has(f"{_PEOPLE}|{_MACHINES}", words) or (_is_varied(prose) and are_sentences)


def _is_varied(texts: Sequence[str]) -> bool:
    return len(set(texts)) > len(texts) / 2


def _is_answer(words: Sequence[str]) -> bool:
    return _has(f"{_ANSWERING}|{_MACHINES}|agent", words) and not _has(_ASKING, words[-1:])


def _texts(value: Any) -> Iterator[str]:
    """The strings in a value, but for attachments and what describes them."""
    value = unpacked(value)
    if isinstance(value, str) and value and not _is_attachment(value):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner)
    elif isinstance(value, dict):
        is_file = any(map(_is_attachment, value.values()))
        for key, inner in value.items():
            if not (is_file and _has(f"{_FACTS}|filename", _words(key)[-1:])):
                yield from _texts(inner)


def _is_attachment(value: Any) -> bool:
    return isinstance(value, str) and PLACEHOLDER.fullmatch(decoded(value)) is not None


def _words(name: str) -> list[str]:
    """`llm.userInput2` as llm, user, input."""
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+", name)]


def _has(pattern: str, words: Sequence[str]) -> bool:
    return any(re.fullmatch(f"({pattern})s?", word) for word in words)


def _share(pattern: re.Pattern[str], texts: Sequence[str]) -> float:
    return sum(len(text) < 200 and bool(pattern.fullmatch(text)) for text in texts) / len(texts)
