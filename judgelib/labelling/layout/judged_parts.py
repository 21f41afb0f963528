"""Which blocks of a trace the judge sees, where its template picks or its text is cut."""

import re
from collections import Counter
from typing import Any, NamedTuple

from judgelib.errors import InputError
from judgelib.judge.json_text import verbatim
from judgelib.judge.readable import readable
from judgelib.judge.spans.trace import trace_text
from judgelib.judge.template import Template
from judgelib.labelling.layout.blocks import Block, JudgeSees
from judgelib.labelling.layout.letter_tracer import TRACED, LetterTracer, TooManyLetters

_DISTINCT = 40  # a shorter text may be within another by chance
_WORD = re.compile(r"\w+")
_TRANSCRIPT_WORDS = {"system", "user", "assistant", "tool", "calls", "with", "id", "result"}
_STRETCH = re.compile(r"1(?:[1 ]*1)?")


class Column(NamedTuple):
    """A value that a template reads, all of it as a text, and that text in blocks."""

    name: str
    value: Any
    text: str
    blocks: list[Block]
    is_trace: bool  # read as spans, by the filter `transcript`


def mentions(name: str, code: str) -> int:
    return len(re.findall(rf"\b{re.escape(name)}\b", code))


def rendered(template: Template, values: dict[str, Any]) -> str:
    """With nothing redacted or cut."""
    return str(template.render({name: [value] for name, value in values.items()}, 1).texts[0])


def marked(columns: list[Column], template: Template, uncut: str, judged: str) -> list[Column]:
    """With `seen` on every block, unless the judge sees them all."""
    cut = _cut_from(uncut, judged)
    placed = {c.name: _by_place(c, template.code, uncut, cut) for c in columns}
    traced = _by_letter(columns, template, uncut, cut) if None in placed.values() else {}
    found = [
        c._replace(blocks=placed[c.name] or traced.get(c.name) or _all(c, "unknown"))
        for c in columns
    ]
    is_all_seen = all(block.seen == "all" for column in found for block in column.blocks)
    return columns if is_all_seen else found


def _cut_from(uncut: str, judged: str) -> range:
    """The characters that `truncate` took out."""
    for note in re.finditer(r"\n\[(\d{1,12}) characters were cut here\](?=\n)", judged):
        start, stop = note.start(), note.start() + int(note[1])
        if len(uncut) - stop == len(judged) - note.end() - 1 and uncut != judged:
            return range(start, stop)
    return range(0)


def _all(column: Column, seen: JudgeSees) -> list[Block]:
    return [block._replace(seen=seen) for block in column.blocks]


def _by_place(column: Column, code: str, uncut: str, cut: range) -> list[Block] | None:
    """For a column that the template shows whole, which is the usual case."""
    text = column.text
    if not column.blocks:
        return []
    if len(text) < _DISTINCT and not _is_spliced(column, code):
        return None
    if not cut:
        is_whole = text in uncut or (not column.is_trace and verbatim(column.value) in uncut)
        return _all(column, "all") if is_whole else None
    if uncut.count(text) != 1 or mentions(column.name, code) != 1:
        return None  # what is cut in one place may be shown in another
    start = uncut.index(text)
    return [_less(block, cut.start - start, cut.stop - start) for block in column.blocks]


def _is_spliced(column: Column, code: str) -> bool:
    """Whether the template seems to show the column. Tracing tells if a text's condition held."""
    if isinstance(column.value, str) and re.search(r"\bif\b", code):
        return False
    return bool(re.search(rf"\b{re.escape(column.name)}['\"\] ]*(\||-?\}}\}})", code))


def _less(block: Block, start: int, stop: int) -> Block:
    """With all of it seen but for a stretch of its column."""
    first = block.start - (len(block.tool) + 1 if block.kind == "call" else 0)
    if block.end <= start or stop <= first:
        return block._replace(seen="all")
    if start <= first and block.end <= stop:
        return block._replace(seen="none")
    spans = (0, start - block.start), (max(stop - block.start, 0), len(block.text))
    return block._replace(seen="part", seen_spans=tuple((a, b) for a, b in spans if a < b))


def _by_letter(
    columns: list[Column], template: Template, uncut: str, cut: range
) -> dict[str, list[Block]]:
    """Render the row again with each letter told apart, and see which of them come through."""
    tracer = LetterTracer(template.code)
    try:
        values = {column.name: tracer.applied(column.value) for column in columns}
        shown = rendered(template, values)
    except TooManyLetters, InputError, RecursionError:
        return {}
    if not tracer.reads_as(shown, uncut):
        return {}  # the template acts on the letters themselves
    judged = _Judged(f"{shown[: cut.start]}\n{shown[cut.stop :]}")
    found = {}
    for column in columns:
        text = (trace_text if column.is_trace else readable)(values[column.name])
        if tracer.reads_as(text, column.text):
            found[column.name] = judged.marked(column.blocks, text)
    return found


class _Judged:
    """The judge's text, traced. Keys, numbers and roles are not, and are looked for as words."""

    def __init__(self, text: str) -> None:
        self._text, self._letters = text, set("".join(TRACED.findall(text)))

    def marked(self, blocks: list[Block], column: str) -> list[Block]:
        wholes = {block: self._is_whole(block, column) for block in blocks}
        # Those that no block accounts for, and so may have come from any other.
        words = Counter(_WORD.findall(self._text))
        for block in filter(wholes.get, blocks):
            words.subtract(_WORD.findall(column, block.start, block.end))
        loose = set(+words)
        return [
            block._replace(seen="all") if wholes[block] else self._in_part(block, column, loose)
            for block in blocks
        ]

    def _is_whole(self, block: Block, column: str) -> bool:
        """A block with no traced letter is known by those just before it: its tool's name."""
        text = _with_tool(block, column)
        if not TRACED.search(text):
            text = column[max(block.start - _DISTINCT, 0) : block.end]
        found = TRACED.search(text)
        return bool(found and found[0][0] in self._letters and text in self._text)

    def _in_part(self, block: Block, column: str, loose: set[str]) -> Block:
        text = _with_tool(block, column)
        letters, words = set("".join(TRACED.findall(text))), set(_WORD.findall(text))
        if letters.isdisjoint(self._letters):
            words -= _TRANSCRIPT_WORDS if letters else set()
            is_absent = words.isdisjoint(loose) if letters or words else text not in self._text
            return block._replace(seen="none" if is_absent else "unknown")
        if letters <= self._letters and not words:
            return block._replace(seen="all")
        if letters <= self._letters and words <= loose:
            return block._replace(seen="unknown")
        flags = "".join(
            "1"
            if letter in self._letters
            else "0"
            if letter in letters or letter.isalnum()
            else " "
            for letter in column[block.start : block.end]
        )
        spans = tuple(found.span() for found in _STRETCH.finditer(flags))
        return block._replace(seen="part", seen_spans=spans)


def _with_tool(block: Block, column: str) -> str:
    named = len(block.tool) + 1 if block.kind == "call" and block.tool else 0
    return column[block.start - named : block.end]
