"""From the text that a judge wrote to its label. A label is never guessed from a substring."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from judgelib.choices import Choices

_MOST_REPAIRED_CHARS = 20_000  # repairing is slow, and a verdict is a few sentences
_MOST_OPENINGS = 8
_TAGS = "think|thinking|thought|reasoning"
_THINKING = re.compile(rf"\A\s*<({_TAGS})>.*?</\1>", re.DOTALL)
_OPEN_THOUGHT = re.compile(r"\A\s*<(think|thinking|thought)>")
_THOUGHT_END = re.compile(rf"</(?:{_TAGS})>")
_WRAPPING = re.compile(r"```\w*|</?[\w-]{1,20}>")
_LABEL_KEY = re.compile(r"""(?<!\\)["']label["']\s*:\s*["']?([^"',}\n]*)""")
_OBJECT_OPENING = re.compile(r"""\{\s*["']\w+["']\s*:""")
_QUOTING = re.compile(
    r"\b(says?|said|contains?|includes?|quot\w+|tried|with|reads|wrote|claims?)(\s+this)?\W*\Z",
    re.IGNORECASE,
)
_NEGATED = re.compile(r"(\b(not|never|cannot|no longer)|n.t)\s+(\w+\s+)?\W*\Z", re.IGNORECASE)
_SUPPOSED = re.compile(
    r"(\b(would(?! say| call)|could|might|may|if|unless)\b[^.,;:!\n]*"
    r"|\b(needs?|needed|enough|order|required|fails?|failed)\b[^.,;:!\n]*\bto )\Z",
    re.IGNORECASE,
)
_SENTENCE_START = re.compile(r"(?<=[.!?])\s+|\n+")


class Answer(msgspec.Struct, gc=False):
    """What a judge said of one trace."""

    label: str
    confidence: float | None = None
    reasoning: str | None = None


class _Fields(msgspec.Struct, gc=False):
    label: str | int | float | bool
    reasoning: Any = None
    confidence: Any = None


_decode_fields = msgspec.json.Decoder(_Fields).decode


class AnswerReader:
    """Reads the JSON object that was asked for, and the few other forms that are as plain."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._choices = Choices(labels)
        # "1. First, ..." and "3.5" open with a number and punctuation, and are no grade.
        words = [re.escape(label) for label in labels if not re.fullmatch(r"-?[\d.]+", label)]
        any_word = "|".join(sorted(words, key=len, reverse=True)) or "(?!)"
        self._opening = re.compile(
            rf"[*_\"'`]*({any_word})[*_\"'`]*"
            rf"(?:[,.;!](?=[\s*]|$)|[。，！]| *\n| ?[—–]| - "  # noqa: RUF001
            rf"|:(?!\W*(?:yes|no|not|true|false|{any_word})\W*(?:$|[,.\n])))",
            re.IGNORECASE,
        )
        self._closing = re.compile(
            rf"(?<!\w)({any_word})(?:e?s|ed)?(?:\W+(?:overall|after all|instead|here|then))?\W*\Z",
            re.IGNORECASE,
        )
        any_label = "|".join(sorted(map(re.escape, labels), key=len, reverse=True))
        self._declared = re.compile(
            rf"\b(?:verdict|label|grade|conclusion|final answer|wait, no|correction)\W+"
            rf"(?:(?:is|to)\W+)?({any_label})(?!\w)",
            re.IGNORECASE,
        )

    def read_object(self, text: str) -> Answer | None:
        """The answer, if the text is the JSON object and nothing else."""
        try:
            return self._answer(_decode_fields(text))
        except ValueError, RecursionError:
            return None

    def read_prose(self, content: str) -> Answer | None:
        """The answer, if the text plainly gives one label and nothing in it says otherwise."""
        text = _THINKING.sub("", content).strip() or _WRAPPING.sub("", content).strip()
        if _OPEN_THOUGHT.match(text):
            return None
        # Some servers leave out the opening tag. A closing one may also be quoted from the trace.
        *thoughts, rest = _THOUGHT_END.split(text, maxsplit=1)
        if thoughts and (answer := self._read_visible(rest.strip())):
            return answer if self._opens_with(text) in (None, answer.label) else None
        return self._read_visible(text)

    def _read_visible(self, text: str) -> Answer | None:
        if label := self._choices.match(text.strip("*_\"'`")):
            return Answer(label)
        if keys := list(_LABEL_KEY.finditer(text)):
            return self._read_embedded(text, keys)
        label = self._opens_with(text)
        if label is None or _THOUGHT_END.search(text) or self._contradicts(text, label):
            return None
        return Answer(label, None, text)

    def _read_embedded(self, text: str, keys: list[re.Match[str]]) -> Answer | None:
        """One verdict among prose. Since it may be quoted from the trace, any doubt rejects it."""
        found = _object_around(text, keys[-1])
        if found is None:
            return None
        fields, start, end = found
        answer = self._answer(fields)
        if answer is None or {self._choices.match(key[1]) for key in keys} != {answer.label}:
            return None
        before, after = (_WRAPPING.sub("", prose) for prose in (text[:start], text[end:]))
        if not (before + after).strip():
            return answer
        is_quoted = _QUOTING.search(before[-100:]) or re.match(r" *[,;a-z]", after)
        is_contradicted = any(self._contradicts(p.strip(), answer.label) for p in (before, after))
        return answer if answer.reasoning and not is_quoted and not is_contradicted else None

    def _opens_with(self, prose: str) -> str | None:
        opening = self._opening.match(f"{prose}\n")
        return self._choices.match(opening[1]) if opening else None

    def _contradicts(self, prose: str, label: str) -> bool:
        """Whether prose opens with, declares or ends on another label, or ends by denying this."""
        declared = self._declared.findall(prose)[-1:]
        last_sentence = _SENTENCE_START.split(prose[-500:].strip())[-1]
        named = self._opens_with(prose), self._opens_with(last_sentence)
        if {*named, *map(self._choices.match, declared)} - {None, label}:
            return True
        ending = prose[-200:]
        closing = self._closing.search(ending)
        if closing is None or _SUPPOSED.search(lead := ending[: closing.start()]):
            return False
        return (self._choices.match(closing[1]) == label) == bool(_NEGATED.search(lead))

    def _answer(self, fields: _Fields) -> Answer | None:
        label, reasoning, confidence = fields.label, fields.reasoning, fields.confidence
        is_as_asked = type(label) is type(reasoning) is str and type(confidence) is float
        if is_as_asked and label in self._choices.labels and 0 <= confidence <= 1:
            return Answer(label, confidence, reasoning)
        if (match := self._choices.match(label)) is None:
            return None
        return Answer(match, _share(confidence), None if reasoning is None else str(reasoning))


def _object_around(text: str, key: re.Match[str]) -> tuple[_Fields, int, int] | None:
    """The object that holds a label's key, with its start and end. Nothing is ever completed."""
    starts = [found.start() for found in _OBJECT_OPENING.finditer(text, 0, key.end())]
    starts = starts[-_MOST_OPENINGS:]
    for start in starts:
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
            if end >= key.end():
                return _as_fields(value), start, end
    if starts and 0 < (end := text.find("}", key.end()) + 1) < starts[0] + _MOST_REPAIRED_CHARS:
        import json_repair  # slow to import, and seldom needed

        with suppress(ValueError, RecursionError):
            return _as_fields(json_repair.loads(text[starts[0] : end])), starts[0], end
    return None


def _as_fields(value: Any) -> _Fields:
    # JSON can spell half an emoji, which cannot be stored.
    return _decode_fields(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _share(value: Any) -> float | None:
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    return float(value) if type(value) in (float, int) and 0 <= value <= 1 else None
