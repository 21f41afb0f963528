"""Markdown from a trace as HTML that runs nothing, loads nothing and hides nothing.

Whatever Markdown would take out of sight is not parsed at all, and so stays as it was typed: HTML,
comments, links with their titles and definitions, images, entities and backslashes.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_RULES = (
    *("blockquote", "code", "fence", "heading", "hr", "list", "table"),
    *("backticks", "emphasis", "strikethrough"),
)
_HAS_MARKUP = re.compile(r"[*`|]|~~|\]\(|^(?:\t| {4}| *(?:[-+>#]|___|\d+[.)]))", re.MULTILINE)
_HAS_INLINE_MARKUP = re.compile(r"[*`]|~~")
_SYNTAX = str.maketrans("", "", " \t\r\n|:*#>`~+\\.)_-")
_TARGET = re.compile(r"(?<=\])\((?:\w{1,20}:|www\.|[/#])[^()\n]{0,2000}\)")
_ALIGNED = {"text-align:right": ' class="right"', "text-align:center": ' class="center"'}
_TAGS = {
    "paragraph_open": '<p dir="auto">',
    "heading_close": "</p>",
    "list_item_close": "</div></li>",
    "table_open": '<div class="scroll" tabindex="0"><table>',
    "table_close": "</table></div>",
    "hr": "<hr>",
}


def has_markup(text: str) -> bool:
    return _HAS_MARKUP.search(text) is not None


def cost(text: str) -> int:
    """In characters of prose. Short rows are filled out, so a little text can make many cells."""
    lines = text.splitlines()
    cells = len(lines) * max(line.count("|") for line in lines)
    return len(text) + 5 * (len(lines) + cells + text.count("*"))


def markdown(text: str) -> str | None:
    """None if it would lose words, as a table does those of a row that is wider than its head."""
    tokens = _parser().parse(text)
    kept = "".join([token.info + token.content for token in tokens])
    if kept.translate(_SYNTAX) != text.translate(_SYNTAX):
        return None
    return "".join(_html(tokens))


def _html(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        match token.type:
            case "inline" if _HAS_INLINE_MARKUP.search(token.content):
                inner: list[Token] = []
                yield from _html(_parser().inline.parse(token.content, _parser(), {}, inner))
            case "inline" | "text":
                yield _TARGET.sub(r'<span class="target">\g<0></span>', escape(token.content))
            case "code_inline":
                yield f"<code>{escape(token.content)}</code>"
            case "fence" | "code_block":
                language = token.info and f'<span class="language">{escape(token.info)}</span>'
                yield f"<pre>{language}<code>{escape(token.content)}</code></pre>"
            case "heading_open":
                yield f'<p class="lead-in" dir="auto"><span class="marker">{token.markup} </span>'
            case "list_item_open":  # a browser would count for itself, and make a bullet of a minus
                marker = "•" if token.markup == "*" else token.info + token.markup
                yield f'<li><span class="marker">{marker} </span><div>'
            case "th_open" | "td_open":
                yield f"<{token.tag}{_ALIGNED.get(str(token.attrGet('style')), '')}>"
            case kind:
                yield _TAGS.get(kind) or f"<{'/' if token.nesting < 0 else ''}{token.tag}>"


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero", {"maxNesting": 12}).enable(_RULES)
    parser.core.ruler.enableOnly(["normalize", "block"])  # most paragraphs need no inline pass
    parser.inline.ruler.at("emphasis", _emphasis)
    return parser


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Only by asterisks around whole words, which spares `2*3*4`, `src/*.py` and `__init__`."""
    from markdown_it.rules_inline import emphasis

    start, count = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    for delimiter in state.delimiters[count:]:
        delimiter.open &= before in " \t\n([\"'~" or not before.isascii()
        delimiter.close &= before != "/" and not (after.isascii() and after.isalnum())
    return True
