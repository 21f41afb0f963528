"""What a search found."""

from typing import Any

from judgelib.judge.json_text import unpacked
from judgelib.judge.parts import is_filled
from judgelib.judge.spans.script import said_by
from judgelib.judge.spans.span import Span, field
from judgelib.judge.spans.values import call_arguments, canonical, pruned
from judgelib.judge.transcript import Turn

_LISTS = ("documents", "docs", "nodes", "results")
_TEXTS = ("page_content", "pageContent", "content", "text", "kwargs.page_content", "node.text")
_SOURCES = tuple(
    f"{holder}{name}"
    for name in ("title", "source", "url", "file_name")
    for holder in ("", "metadata.", "kwargs.metadata.")
)


class Documents:
    """Numbers the documents of a trace, so that one that is found again is only named."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def found_by(self, span: Span) -> Turn:
        asked = call_arguments(span.input)
        query = canonical(field(asked, "query") or pruned(asked, is_filled))
        found = unpacked(field(span.output, *_LISTS) or span.output)
        listed = found if isinstance(found, list) else [found] if found else []
        lines = [f"[query: {query}]"] if query else []
        lines += map(self._line, listed)
        return said_by("retrieval", *lines, *(["[no documents]"] if found == [] else []))

    def _line(self, document: Any) -> str:
        text = canonical(
            field(document, *_TEXTS) or pruned(document, is_filled) or field(document, "id")
        )
        if text in self._numbers:
            return f"[document {self._numbers[text]} again]"
        number = self._numbers[text] = len(self._numbers) + 1
        source = canonical(field(document, *_SOURCES))
        return f"[document {number}{f', {source}' if source else ''}] {text}"
