"""Finding what some rules match in a text, in time linear in its length."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import re2

from judgelib.errors import InputError
from judgelib.redaction.escapes import Unescaped
from judgelib.redaction.shapes import SHAPES
from judgelib.redaction.spans import Shape, Span

PATTERN = "pattern:"  # how the name of a user's own rule begins
OWN_WORD = "redacted"  # in the placeholder of such a rule
_WORDS = "|".join([*SHAPES, OWN_WORD])
WITH_DIGEST = re.compile(rf"\[({_WORDS}):[0-9a-f]{{16}}\]".encode())
PLACEHOLDER = re.compile(rf"\[(?:{_WORDS})(?::[0-9a-f]{{16}})?\]".encode())
_WINDOW = 8192
_SHORT_MATCH = 48


class Hit(NamedTuple):
    """Some bytes to take out, and the rule that found them."""

    start: int
    end: int
    rule: str


class Search:
    """Some rules, compiled. One pass over a text says which of their patterns are worth a look."""

    def __init__(self, rules: Sequence[str]) -> None:
        options = re2.Options()
        options.log_errors, options.max_mem = False, 64 << 20
        shapes = [(rule, shape) for rule in rules for shape in _shapes_of(rule)]
        self.patterns = [shape.pattern for _, shape in shapes]
        self._shapes = [(r, s, re2.compile(s.pattern.encode(), options)) for r, s in shapes]
        self._set = re2.Set.SearchSet(options)
        for pattern in self.patterns:
            self._set.Add(pattern.encode())
        self._set.Compile()

    def may_match(self, text: bytes) -> bool:
        return b"\\" in text or bool(self._set.Match(text))

    def hits(self, text: bytes, *, through_escapes: bool = True) -> list[Hit]:
        """In order, with those that overlap as one. None reaches into a placeholder."""
        unescaped = Unescaped(text) if through_escapes and b"\\" in text else None
        read = unescaped.text if unescaped else text
        if not (numbers := self._set.Match(read)):
            return []
        hits, stretches = [], _between_placeholders(read)
        for number in numbers:
            rule, shape, regex = self._shapes[number]
            hits += [Hit(*span, rule) for span in _spans(shape, regex, read, stretches)]
        if len(hits) > 1:
            hits = _merged(hits)
        if unescaped and hits:
            spans = unescaped.as_written([hit[:2] for hit in hits])
            return [Hit(*span, hit.rule) for span, hit in zip(spans, hits, strict=True)]
        return hits


def _shapes_of(rule: str) -> list[Shape]:
    if rule.startswith(PATTERN):
        return [Shape(rule.removeprefix(PATTERN))]
    if rule not in SHAPES:
        raise InputError(f"Only the digest of a `redact` rule is known ({rule}), so it cannot run.")
    return SHAPES[rule]


def _merged(hits: list[Hit]) -> list[Hit]:
    """Of those that overlap, the first and then the longest names the rule."""
    merged: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end, hit.rule)):
        if not merged or hit.start >= merged[-1].end:
            merged.append(hit)
        elif hit.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=hit.end)
    return merged


def _between_placeholders(text: bytes) -> list[Span]:
    if b"]" not in text:
        return [(0, len(text))]
    edges = [0, *(at for found in PLACEHOLDER.finditer(text) for at in found.span()), len(text)]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _spans(shape: Shape, regex: Any, text: bytes, stretches: list[Span]) -> Iterator[Span]:
    for start, end in stretches:
        at, stretch = start, text[start:end]
        while at < end and (match := _next_match(regex, text, at, end)):
            first, last = match.span()
            if spans := shape.take(stretch, first - start, last - start):
                for begin, stop in spans:
                    yield start + begin, start + stop
                at = max(start + stop, at + 1)
            else:
                at = max(first + 1, last - _SHORT_MATCH) if shape.may_nest else last


def _next_match(regex: Any, text: bytes, at: int, end: int) -> Any:
    """One search is linear, but `a*b|a` would read to the end for each `a`. So look near first."""
    window = _WINDOW
    while at + window < end:
        match = regex.search(text, at, at + window)
        if match and match.end() <= at + window // 2:
            return match
        window *= 8
    return regex.search(text, at, end)
