"""An item laid out for a person: a part for each column, with what the judge sees of it marked."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from judgelib.judge.json_text import unpacked
from judgelib.judge.prompt import Judge, read_from_rows
from judgelib.judge.readable import readable
from judgelib.judge.spans.trace import trace_turns
from judgelib.judge.transcript import as_text, read_turns
from judgelib.labelling.layout.as_logged import as_logged
from judgelib.labelling.layout.blocks import Block, blocks_of
from judgelib.labelling.layout.judged_parts import Column, marked, mentions, rendered
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.logs.items import with_derived
from judgelib.logs.traces import ROWS
from judgelib.redaction.redactor import Found, redactor_for

MOST_CHARACTERS = 1_000_000
MOST_BLOCKS = 5_000


class Part(NamedTuple):
    """One column of an item."""

    title: str
    blocks: list[Block]


def lay_out(view: ItemView, item: Item) -> list[Part]:
    """The columns that the template reads, or else only the text that it makes of them."""
    judge, judged = view.judge, view.text(item) or ""
    is_cut = judge.truncate and len(judged) > judge.truncate[0]
    uncut = (replace(judge, truncate=None).render_item(item.fields) or "") if is_cut else judged
    columns = _columns(judge, item) if len(uncut) <= MOST_CHARACTERS else None
    if columns is None:
        return [Part("too large to lay out, so as the judge sees it", [Block("raw", "", judged)])]
    only_judged = [Part("trace", [Block("text", "", judged)])]
    if judge.redact and _would_leak(view, columns, uncut):
        return only_judged
    if not all(_covers_template(column, judge.template.code) for column in columns):
        return only_judged
    return [
        Part("trace" if c.name == ROWS else c.name, as_logged(c.blocks, c.value, view.redacted))
        for c in marked(columns, judge.template, uncut, judged)
        if c.blocks
    ]


def _columns(judge: Judge, item: Item) -> list[Column] | None:
    """In the template's order, so that a question precedes its answer. None if too large."""
    code, redactor = judge.template.code, redactor_for(judge.redact, judge.sources)
    given = judge.template.item_columns(with_derived(item.fields, dict(judge.derived)))
    try:
        columns = [
            _column(name, redactor.value(given[name][0], Found(), name), code)
            for name in sorted(given, key=code.find)
        ]
    except RecursionError:
        return None
    is_long = sum(len(column.text) for column in columns) > MOST_CHARACTERS
    return None if is_long or sum(len(c.blocks) for c in columns) > MOST_BLOCKS else columns


def _column(name: str, value: Any, code: str) -> Column:
    is_trace = _transcripts_of(name, code) > 0 and isinstance(unpacked(value), list)
    if name == ROWS and isinstance(value, list) and not is_trace:
        # Here the logs' columns are the rows' keys, and those that the template omits stay hidden.
        read = read_from_rows(code, {key for row in value if isinstance(row, dict) for key in row})
        value = [{k: row[k] for k in row if k in read} for row in value if isinstance(row, dict)]
    if turns := trace_turns(unpacked(value)) if is_trace else read_turns(value):
        return Column(name, value, as_text(turns), blocks_of(turns), is_trace)
    text = "" if is_trace else readable(value)
    return Column(name, value, text, [Block("text", "", text)] if text else [], is_trace)


def _transcripts_of(name: str, code: str) -> int:
    """How often the template passes the column, or some of its items, to `transcript`."""
    return len(re.findall(rf"\b{re.escape(name)}(?:\[[^]]*\])?\s*\|[^}}]*?\btranscript\b", code))


def _covers_template(column: Column, code: str) -> bool:
    """False if the judge may see more of the column than its layout shows, or no chat is in it."""
    if column.is_trace:  # which leaves out ids, settings and metadata
        return mentions(column.name, code) == _transcripts_of(column.name, code)
    return column.name != ROWS or any(block.kind != "text" for block in column.blocks)


def _would_leak(view: ItemView, columns: list[Column], uncut: str) -> bool:
    """A pattern may match a value only as it is written out, or beside the template's own words."""
    values = {column.name: column.value for column in columns}
    return rendered(view.judge.template, values) != uncut or any(
        view.redacted(column.text) != column.text for column in columns
    )
