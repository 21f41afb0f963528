"""Finding what some rules match in a text, in time linear in its length."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import re2

from judgelib.redaction.escapes import Unescaped
from judgelib.redaction.shapes import SHAPES, Match, Shape, Span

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
        shapes = [
            (rule, shape)
            for rule in rules
            for shape in SHAPES.get(rule) or [Shape(rule.removeprefix(PATTERN))]
        ]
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
        hits = []
        for number in numbers:
            rule, shape, regex = self._shapes[number]
            hits += [Hit(start, end, rule) for start, end in _spans(shape, regex, read)]
        if len(hits) > 1:
            hits = _merged(hits)
        if unescaped and hits:
            spans = unescaped.as_written([hit[:2] for hit in hits])
            return [Hit(*span, hit.rule) for span, hit in zip(spans, hits, strict=True)]
        return hits


def _merged(hits: list[Hit]) -> list[Hit]:
    """Of those that overlap, the first and then the longest names the rule."""
    merged: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end, hit.rule)):
        if not merged or hit.start >= merged[-1].end:
            merged.append(hit)
        elif hit.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=hit.end)
    return merged


def _spans(shape: Shape, regex: Any, text: bytes) -> Iterator[Span]:
    at = 0
    for end, after in [*map(re.Match.span, PLACEHOLDER.finditer(text)), (len(text), 0)]:
        while at < end and (match := _next_match(regex, text, at, end)):
            if span := shape.take(match):
                yield span
                at = max(span[1], at + 1)
            else:
                first, last = match.span()
                at = max(first + 1, last - _SHORT_MATCH) if shape.may_nest else last
        at = after


def _next_match(regex: Any, text: bytes, at: int, end: int) -> Match:
    """One search is linear, but `a*b|a` would read to the end for each `a`. So look near first."""
    window = _WINDOW
    while at + window < end:
        match = regex.search(text, at, at + window)
        if match and match.end() <= at + window // 2:
            return match
        window *= 8
    return regex.search(text, at, end)
