"""A span as every convention is read into it, and the means to find its fields in a row."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from judgelib.judge.json_text import BrokenJson, decoded, from_json, unpacked
from judgelib.judge.parts import Fields
from judgelib.logs.fields import outer_names

type Kind = Literal[
    "model", "tool", "retrieval", "agent", "step", "message", "evaluation", "plumbing"
]
# What the conventions call each kind, in lower case. Any other is a step.
_KINDS: dict[Kind, str] = {
    "model": "llm generation chat text_completion generate_content completion model llm_call",
    "tool": "tool execute_tool tool_call function",
    "retrieval": "retriever retrieval reranker",
    "agent": "agent invoke_agent",
    "evaluation": "evaluator",
    "plumbing": "embedding embeddings create_agent prompt",
}
KINDS = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_TRACEBACK = "Traceback (most recent call last)"


@dataclass(eq=False)
class Span:
    """One piece of work in a trace. Its input and output are as they were logged."""

    kind: Kind
    name: str = ""
    input: Any = None
    output: Any = None
    error: str = ""
    id: str = ""
    parent: str = ""
    call_id: str = ""  # of the model's request that a tool answers

    @property
    def has_content(self) -> bool:
        return is_given(self.input) or is_given(self.output)


class Event(NamedTuple):
    """Something that an OpenTelemetry span recorded as it ran."""

    name: str
    attributes: Fields


def kind_of(word: Any) -> Kind:
    return KINDS.get(str(word).lower(), "step")


def is_given(value: Any) -> bool:
    """Exports write what is absent as null, as "" or as JSON's null."""
    return value not in (None, "", "null")


def unquoted(value: Any) -> Any:
    """A column that may hold objects often has even plain text as JSON."""
    with suppress(BrokenJson):
        if isinstance(value, str) and value.startswith('"'):
            return from_json(value)
    return value


def error_text(logged: Any) -> str:
    """Without the traceback, whose paths and line numbers are no part of what happened."""
    before, _, after = decoded(logged).partition(_TRACEBACK)
    return before.strip() or after.strip().rpartition("\n")[2] or "failed"


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """One spelling for `trace_id`, `traceId` and `TraceId`."""
    return name.replace("_", "").lower()


class Row:
    """A row whose columns are found by any spelling."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._filled = {plain_name(k): v for k, v in fields.items() if is_given(v)}

    def has(self, *names: str) -> bool:
        """Whether it has any of these columns, even if null."""
        return not set(map(plain_name, names)).isdisjoint(map(plain_name, self.fields))

    def get(self, *names: str) -> Any:
        """The first of these columns that is filled."""
        return next((self._filled[n] for n in map(plain_name, names) if n in self._filled), None)

    def text(self, *names: str) -> str:
        return decoded(self.get(*names))


def field(value: Any, *names: str) -> Any:
    """What lies under the first dotted name that has anything, whether nested or flattened."""
    value = unpacked(value)
    if not isinstance(value, dict):
        return None
    for name in names:
        prefix = f"{name}."
        if inner := {
            key.removeprefix(prefix): item
            for key, item in value.items()
            if key.startswith(prefix) and is_given(item)
        }:
            return inner
        if is_given(value.get(name)):
            return value[name]
        for outer in filter(value.__contains__, outer_names(name)):
            if (found := field(value[outer], name.removeprefix(f"{outer}."))) is not None:
                return found
    return None


def items(value: Any) -> list[Any]:
    """A list, also from keys such as `0.role` and `1.role`."""
    value = unpacked(value)
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    found: dict[int, Any] = {}
    for key, inner in value.items():
        number, _, rest = key.partition(".")
        if number.isdecimal() and is_given(inner):
            fields = {rest: inner} if rest else inner
            if isinstance(fields, dict):
                found.setdefault(int(number), {}).update(fields)
    return [found[number] for number in sorted(found)]
