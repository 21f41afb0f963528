"""The blocks of a trace as HTML: data indented, prose as Markdown, and nothing invisible."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from markupsafe import Markup

from judgelib.labelling.layout.blocks import Block
from judgelib.labelling.layout.trace import Part
from judgelib.web.trace import markdown
from judgelib.web.trace.indenting import indented

# Characters for one trace. Past these, a text is shown as it is.
MOST_MARKDOWN = 60_000
MOST_JSON = 200_000
_MOST_BOXED = 50  # invisible characters in one text. More are named without a box
_FOLDED_OVER = {  # characters, or lines
    "system": (600, 10),
    "result": (1_500, 16),
    "call": (6_000, 60),
    "raw": (100_000, 5_000),
}

# Controls, marks of direction, spaces of no width, and tags. Joiners are part of ordinary writing.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e"
    "\u2060-\u206f\ufeff\U000e0000-\U000e007f]"
)
# The transcript sets what lies beside a message's words in brackets, under its name.
_ASIDE = re.compile(r"\[[a-z_][ \w,.]{0,80}(?:: .*)?\]", re.DOTALL)
_BEFORE_JSON = re.compile(r"(?:\[[a-z_][^\n{\]]{0,80}?[:\]] )?\s*+(?=[\[{])")
_KEY = re.compile(r'"[^"\n]{0,200}":(?= )')


class Shown(NamedTuple):
    """A block, ready for the page."""

    block: Block
    html: Markup
    source: str = ""  # if the HTML differs from it
    folded_lines: int = 0


def shown_parts(parts: Sequence[Part]) -> list[tuple[str, list[Shown]]]:
    """The last blocks have first call on the limits, since they are mostly what is judged."""
    renderer = _Renderer()
    shown = [(p.title, [renderer.shown(b) for b in reversed(p.blocks)][::-1]) for p in parts[::-1]]
    return shown[::-1]


def visible(text: str) -> Markup:
    """Text as HTML, in which a character that cannot be seen is named."""
    return _named(escape(text, quote=False))


def _named(html: str) -> Markup:
    if not (found := _INVISIBLE.findall(html)):
        return Markup(html)
    form = '<span class="control">U+{:04X}</span>' if len(found) <= _MOST_BOXED else "[U+{:04X}]"
    return Markup(html.translate({code: form.format(code) for code in map(ord, set(found))}))


class _Renderer:
    def __init__(self) -> None:
        self._markdown_left, self._json_left = MOST_MARKDOWN, MOST_JSON

    def shown(self, block: Block) -> Shown:
        text = block.text
        is_data = block.kind in ("call", "result", "raw")
        data = self._data(text, may_go_on=is_data) if block.kind != "raw" else None
        if data or is_data:
            text = data or text
            html = _underlined(text, block)
            if data and not block.seen_spans:
                html = _KEY.sub(r'<span class="key">\g<0></span>', html)
            html, is_changed = f"<pre>{html}</pre>", text != block.text
        elif not block.seen_spans and (prose := self._prose(text)):
            html, is_changed = f'<div class="prose">{prose}</div>', True
        else:
            style = "text aside" if _ASIDE.fullmatch(text) else "text"
            html = f'<p class="{style}" dir="auto">{_underlined(text, block)}</p>'
            is_changed = False
        lines, most = text.count("\n") + 1, _FOLDED_OVER.get(block.kind)
        is_folded = most and (len(text) > most[0] or lines > most[1])
        source = block.logged or (block.text if is_changed else "")
        return Shown(block, _named(html), source, lines if is_folded else 0)

    def _data(self, text: str, *, may_go_on: bool) -> str | None:
        """Indented, if it is JSON. Prose may merely begin as JSON does: "[1] See the note"."""
        if len(text) > self._json_left or not (before := _BEFORE_JSON.match(text)):
            return None
        self._json_left -= len(text)
        if not (found := indented(text, before.end())):
            return None
        rest = text[found[1] :]
        return before[0] + found[0] + rest if may_go_on or rest.strip() in ("", "]") else None

    def _prose(self, text: str) -> str | None:
        if len(text) > self._markdown_left or not markdown.has_markup(text):
            return None
        if (cost := markdown.cost(text)) > self._markdown_left:
            return None
        self._markdown_left -= cost
        return markdown.markdown(text)


def _underlined(text: str, block: Block) -> str:
    """The text differs from the block's only in its white space, so count other characters."""
    if not block.seen_spans:
        return escape(text, quote=False)
    own, places = ([n for n, c in enumerate(t) if not c.isspace()] for t in (block.text, text))
    pieces, at = [], 0
    for start, stop in block.seen_spans:
        first, last = bisect_left(own, start), bisect_left(own, stop) - 1
        if first <= last:
            begin, end = places[first], places[last] + 1
            pieces += [escape(text[at:begin]), f"<mark>{escape(text[begin:end])}</mark>"]
            at = end
    return "".join(pieces) + escape(text[at:])
